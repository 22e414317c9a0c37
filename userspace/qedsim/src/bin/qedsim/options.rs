// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The command line.

use crate::wire::Attachment;
use lexopt::{prelude::*, Error, Parser};
use qedsim::Config;
use std::{ffi::OsString, fmt::Display, path::PathBuf, str::FromStr, time::Duration};

pub const HELP: &str = "\
usage: qedsim --socket PATH --mac MAC [OPTIONS]

Serves an emulated QLogic FastLinQ adapter to one vfio-user client, and exits when that disconnects.

The adapter:
  --socket PATH             where to listen for the client
  --mac MAC                 the Ethernet address, such as 02:00:00:00:02:01
  --atomics                 start with PCIe AtomicOps allowed
  --iwarp                   run iWARP in place of RoCE
  --no-rdma                 report that RDMA is off
  --link-down               start with the cable unplugged

The wire, a Unix socket with the framing of QEMU's -netdev stream:
  --wire-listen PATH        wait for the other end; until it comes, frames vanish
  --wire-connect PATH       connect to the other end
  --loss PERCENT            lose frames that this adapter sends
  --duplicate PERCENT       send them twice
  --reorder PERCENT         let later frames overtake them
  --delay MICROSECONDS      delay them all
  --seed N                  decides which frames are hit (default 0)

Behaviours that the firmware interface leaves open:
  --cq-overflow-slack N     a CQ overflows N entries before it has max_cqes
  --cq-overflow-write       the entry that overflows is written
  --cq-overflow-repeat      every lost entry raises the event
  --cq-overflow-recover     the CQ works again once it has room
  --cq-overflow-fails-qps   firmware fails the QPs that use the CQ
  --cq-overflow-only-qps    it does that, and sends no event for the CQ
  --last-wqe                send LAST_WQE_REACHED when a QP on an SRQ fails
  --comm-est                send COMM_EST when a QP in RTR gets its first packet
  --merge-flushes           write one entry for all work requests that are flushed together
  --read-needs-remote-write  on iWARP, the buffers of a read need remote write access
  --peer-timeout MILLISECONDS
                            how long an iWARP peer may keep the adapter waiting (default 8000)
  --rtr-delay MILLISECONDS  how long the adapter takes to send an RTR (default 0)

Watching and steering:
  --trace FILE              commands, doorbells, WQEs, CQEs and events, one a line
  --pcap FILE               all frames: sent, received and looped back
  --stats FILE              counters, at exit and on the order `stats`
  --control FILE            obey the lines that are appended to FILE:
      link up | link down | loss PERCENT | stats | mark TEXT
      command fail NAME | command lose NAME | command spare NAME | command late NAME MILLISECONDS
      event CODE HANDLE | event CODE qp NUMBER [STATUS] | event repeat | event late MILLISECONDS
      notification repeat | notification late MILLISECONDS
      cqe status N | cqe type N | doorbells drop | crash

The exit status is 1 after a protocol violation or a bad order, and 2 if the command line or the host failed.
";

#[derive(Default)]
pub struct Options {
    pub socket: PathBuf,
    pub wire: Attachment,
    pub trace: Option<PathBuf>,
    pub pcap: Option<PathBuf>,
    pub stats: Option<PathBuf>,
    pub control: Option<PathBuf>,
    pub config: Config,
}

fn mac(text: &str) -> Result<[u8; 6], &'static str> {
    let byte = |part: &str| {
        u8::from_str_radix(part, 16)
            .ok()
            .filter(|_| part.len() == 2 && !part.starts_with('+'))
    };
    let bytes: Option<Vec<_>> = text.split(':').map(byte).collect();
    let mac = bytes.and_then(|bytes| <[u8; 6]>::try_from(bytes).ok());
    mac.filter(|mac| mac[0] & 1 == 0 && *mac != [0; 6])
        .ok_or("not a unicast Ethernet address")
}

fn probability(text: &str) -> Result<f64, &'static str> {
    let percent = text
        .parse()
        .ok()
        .filter(|percent| (0.0..=100.0).contains(percent));
    percent
        .map(|percent: f64| percent / 100.0)
        .ok_or("not a percentage from 0 to 100")
}

/// The value of `option`, as a file's name.
fn path(args: &mut Parser, option: &str) -> Result<PathBuf, Error> {
    let value = args.value()?;
    // Otherwise a forgotten value would swallow the next option.
    if value.is_empty() || value.as_encoded_bytes().starts_with(b"--") {
        return Err(format!("{option} needs a path, not {value:?}").into());
    }
    Ok(value.into())
}

fn value<T, E: Display>(
    args: &mut Parser,
    option: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, Error> {
    let value = args.value()?;
    parse(&value.to_string_lossy()).map_err(|error| format!("{option} {value:?}: {error}").into())
}

/// `max` is the largest `T`.
fn number<T: FromStr + Display>(args: &mut Parser, option: &str, max: T) -> Result<T, Error> {
    value(args, option, |text| {
        text.parse()
            .map_err(|_| format!("not a whole number from 0 to {max}"))
    })
}

fn milliseconds(args: &mut Parser, option: &str) -> Result<Duration, Error> {
    number(args, option, u32::MAX).map(|count| Duration::from_millis(count.into()))
}

impl Options {
    /// `None` if the user wants help.
    pub fn parse(args: impl IntoIterator<Item = OsString>) -> Result<Option<Self>, Error> {
        let mut this = Self::default();
        let config = &mut this.config;
        let args = &mut Parser::from_args(args);
        while let Some(arg) = args.next()? {
            let (wire, overflow) = (&mut config.impairments, &mut config.cq_overflow);
            match arg {
                Short('h') | Long("help") => return Ok(None),
                Long("socket") => this.socket = path(args, "--socket")?,
                Long("mac") => config.mac = value(args, "--mac", mac)?,
                Long("atomics") => config.atomics = true,
                Long("iwarp") => config.iwarp = true,
                Long("no-rdma") => config.no_rdma = true,
                Long("link-down") => config.link_down = true,
                Long("wire-listen" | "wire-connect") if this.wire != Attachment::None => {
                    return Err(
                        "--wire-listen, --wire-connect: the adapter has only one wire".into(),
                    );
                }
                Long("wire-listen") => this.wire = Attachment::Listen(path(args, "--wire-listen")?),
                Long("wire-connect") => {
                    this.wire = Attachment::Connect(path(args, "--wire-connect")?)
                }
                Long("loss") => wire.loss = value(args, "--loss", probability)?,
                Long("duplicate") => wire.duplicate = value(args, "--duplicate", probability)?,
                Long("reorder") => wire.reorder = value(args, "--reorder", probability)?,
                Long("delay") => {
                    wire.delay = Duration::from_micros(number(args, "--delay", u32::MAX)?.into());
                }
                Long("seed") => wire.seed = number(args, "--seed", u64::MAX)?,
                Long("cq-overflow-slack") => {
                    overflow.slack = number(args, "--cq-overflow-slack", u32::MAX)?
                }
                Long("cq-overflow-write") => overflow.write = true,
                Long("cq-overflow-repeat") => overflow.repeat = true,
                Long("cq-overflow-recover") => overflow.recover = true,
                Long("cq-overflow-fails-qps") => overflow.fails_qps = true,
                Long("cq-overflow-only-qps") => overflow.only_qps = true,
                Long("last-wqe") => config.last_wqe = true,
                Long("comm-est") => config.comm_est = true,
                Long("merge-flushes") => config.merge_flushes = true,
                Long("read-needs-remote-write") => config.read_needs_remote_write = true,
                Long("peer-timeout") => {
                    config.peer_timeout = Some(milliseconds(args, "--peer-timeout")?)
                }
                Long("rtr-delay") => config.rtr_delay = Some(milliseconds(args, "--rtr-delay")?),
                Long("trace") => this.trace = Some(path(args, "--trace")?),
                Long("pcap") => this.pcap = Some(path(args, "--pcap")?),
                Long("stats") => this.stats = Some(path(args, "--stats")?),
                Long("control") => this.control = Some(path(args, "--control")?),
                _ => return Err(arg.unexpected()),
            }
        }
        if this.socket.as_os_str().is_empty() || config.mac == [0; 6] {
            return Err("--socket and --mac are required".into());
        }
        (config.trace, config.capture) = (this.trace.is_some(), this.pcap.is_some());
        Ok(Some(this))
    }
}
