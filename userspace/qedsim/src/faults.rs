// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Faults that a test orders while the adapter runs.

use crate::{
    chip::slow_path::Command,
    formats::{chip::Protocol, commands::RdmaCommand, iwarp::IwarpCommand, Hex},
};
use std::{collections::VecDeque, str::FromStr, time::Duration};

/// A fault, parsed from a line such as `command fail register_mr`. The manual lists them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault(pub(crate) Kind);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Command(Codes, Fate),
    Event { code: u8, handle: Hex },
    QpEvent { code: u8, qp: u32, status: u8 },
    RepeatEvent,
    LateEvent(Duration),
    RepeatNotification,
    LateNotification(Duration),
    CqeStatus(u8),
    CqeType(u8),
    CqeLength(u32),
    DropDoorbells,
    Loss(f64),
    Crash,
    SlowCrash(Duration),
}

/// The codes of a command's name, in the protocols that have it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Codes {
    roce: Option<u8>,
    iwarp: Option<u8>,
}

impl Codes {
    pub fn under(self, protocol: Protocol) -> Option<u8> {
        match protocol {
            Protocol::Iwarp => self.iwarp,
            _ => self.roce,
        }
    }
}

/// What becomes of a command, in place of being executed at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    /// Nothing, so that the next order is for the command after it.
    Spared,
    Failed,
    /// A deregistration finds its region in use.
    Busy,
    Late(Duration),
    Lost,
}

fn number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let parsed = text
        .strip_prefix("0x")
        .map_or(text.parse(), |hex| u64::from_str_radix(hex, 16));
    parsed.ok()?.try_into().ok()
}

fn milliseconds(text: &str) -> Option<Duration> {
    number::<u32>(text).map(|count| Duration::from_millis(count.into()))
}

fn code_of<T: TryFrom<u8> + ToString>(name: &str) -> Option<u8> {
    (0..=u8::MAX).find(|&code| T::try_from(code).is_ok_and(|command| command.to_string() == name))
}

fn command(name: &str, fate: Fate) -> Option<Kind> {
    let roce = code_of::<RdmaCommand>(name);
    let common = roce.filter(|&code| code < IwarpCommand::TcpOffload as u8);
    let iwarp = code_of::<IwarpCommand>(name).or(common);
    roce.or(iwarp)?;
    Some(Kind::Command(Codes { roce, iwarp }, fate))
}

fn parse(words: &[&str]) -> Option<Kind> {
    Some(match *words {
        ["command", "spare", name] => command(name, Fate::Spared)?,
        ["command", "fail", name] => command(name, Fate::Failed)?,
        ["command", "busy", name @ "deregister_mr"] => command(name, Fate::Busy)?,
        ["command", "lose", name] => command(name, Fate::Lost)?,
        ["command", "late", name, time] => command(name, Fate::Late(milliseconds(time)?))?,
        ["event", "repeat"] => Kind::RepeatEvent,
        ["event", "late", time] => Kind::LateEvent(milliseconds(time)?),
        ["event", code, "qp", qp] => Kind::QpEvent {
            code: number(code)?,
            qp: number(qp)?,
            status: 0,
        },
        ["event", code, "qp", qp, status] => Kind::QpEvent {
            code: number(code)?,
            qp: number(qp)?,
            status: number(status)?,
        },
        ["event", code, handle] => Kind::Event {
            code: number(code)?,
            handle: Hex(number(handle)?),
        },
        ["notification", "repeat"] => Kind::RepeatNotification,
        ["notification", "late", time] => Kind::LateNotification(milliseconds(time)?),
        ["cqe", "status", status] => Kind::CqeStatus(number(status)?),
        ["cqe", "type", kind] => Kind::CqeType(number(kind).filter(|&kind| kind < 4)?),
        ["cqe", "length", length] => Kind::CqeLength(number(length)?),
        ["doorbells", "drop"] => Kind::DropDoorbells,
        ["loss", percent] => Kind::Loss(
            percent
                .parse()
                .ok()
                .filter(|it: &f64| (0.0..=100.0).contains(it))?
                / 100.0,
        ),
        ["crash"] => Kind::Crash,
        ["crash", time] => Kind::SlowCrash(milliseconds(time)?),
        _ => return None,
    })
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        let words: Vec<_> = line.split_whitespace().collect();
        parse(&words)
            .map(Self)
            .ok_or(format!("unknown order '{line}'"))
    }
}

/// Something that a fault can put off or repeat.
#[derive(Clone, Copy)]
pub(crate) enum Deed {
    Command(Command),
    Event { code: u8, handle: Hex, status: u8 },
    Notification { vector: usize, handle: Hex },
    Halt,
}

/// The faults of events, or of notifications.
#[derive(Default)]
pub(crate) struct Stream {
    pub last: Option<Deed>,
    /// The next one is this late.
    pub lateness: Option<Duration>,
}

/// The faults that wait for their moment, and what they have put off.
#[derive(Default)]
pub(crate) struct Faults {
    pub commands: VecDeque<(u8, Fate)>,
    /// Firmware and driver may disagree about which objects exist, through no fault of the driver.
    pub out_of_step: bool,
    pub events: Stream,
    pub notifications: Stream,
    pub cqe_status: Option<u8>,
    pub cqe_type: Option<u8>,
    pub cqe_length: Option<u32>,
    /// The next RDMA doorbell overflows the doorbell queue.
    pub overflow: bool,
    /// No region can be deregistered until the management CPU has drained the adapter's buffers.
    pub needs_drain: bool,
    /// qed has been told to recover, but firmware is still at work.
    pub crashing: bool,
    /// Firmware does nothing until the driver loads it again.
    pub crashed: bool,
    put_off: Vec<(Duration, Deed)>,
}

impl Faults {
    pub fn fate_of(&mut self, code: u8) -> Option<Fate> {
        let place = self
            .commands
            .iter()
            .position(|&(command, _)| command == code)?;
        let (_, fate) = self.commands.remove(place)?;
        self.out_of_step |= fate != Fate::Spared;
        Some(fate)
    }

    /// Notes an event or a notification, and says whether it happens now.
    pub fn on_time(&mut self, now: Duration, deed: Deed) -> bool {
        let is_event = matches!(deed, Deed::Event { .. });
        let stream = if is_event {
            &mut self.events
        } else {
            &mut self.notifications
        };
        stream.last = Some(deed);
        let lateness = stream.lateness.take();
        lateness
            .map(|lateness| self.put_off(now + lateness, deed))
            .is_none()
    }

    pub fn put_off(&mut self, until: Duration, deed: Deed) {
        self.put_off.push((until, deed));
    }

    pub fn take_due(&mut self, now: Duration) -> Option<Deed> {
        let place = self.put_off.iter().position(|&(due, _)| due <= now)?;
        Some(self.put_off.remove(place).1)
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.put_off.iter().map(|&(due, _)| due).min()
    }
}
