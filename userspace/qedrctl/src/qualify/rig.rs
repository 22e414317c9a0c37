// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Looped-back QPs, and the words in which probes are written.

use std::{
    cell::RefCell,
    io,
    net::IpAddr,
    thread,
    time::{Duration, Instant},
};
use verbs_client::{
    Completion, Connection, Context, Cq, Event, EventKind, Listener, ObjectId, Operation, Path, Qp,
    Region, Span, Srq, State, Status, Work,
};

/// How long something that must come is waited for.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// How long something that must not come is.
pub(super) const QUIET: Duration = Duration::from_millis(200);
pub(super) const BUFFER: u32 = 4096;

/// Why a probe has no result.
pub(super) enum Stop {
    /// Firmware did something else.
    Differs(String),
    Skipped(String),
    /// A verb failed.
    Failed(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) type Outcome<T = ()> = Result<T, Stop>;

pub(super) fn require(holds: bool, otherwise: &str) -> Outcome {
    holds
        .then_some(())
        .ok_or_else(|| Stop::Differs(otherwise.into()))
}

pub(super) struct Target {
    pub(super) device: String,
    pub(super) address: String,
    pub(super) gid_index: u8,
    pub(super) ip: IpAddr,
}

/// Each probe has a context of its own, and so sees only its own events.
pub(super) struct Rig<'a> {
    pub(super) context: Context,
    pub(super) target: &'a Target,
    /// Those that rdma_cm has made.
    pub(super) connections: RefCell<Vec<Connection>>,
}

/// What is left out gets a default.
#[derive(Default)]
pub(super) struct Parts<'a> {
    pub(super) depth: Option<u32>,
    pub(super) receives: Option<&'a Cq>,
    pub(super) srq: Option<&'a Srq>,
}

pub(super) struct End {
    pub(super) qp: Qp,
    pub(super) sends: Cq,
    pub(super) receives: Cq,
    pub(super) memory: Region,
    is_iwarp: bool,
}

impl<'a> Rig<'a> {
    pub(super) fn new(target: &'a Target) -> Outcome<Self> {
        let context = Context::open(&target.device)?;
        Ok(Self {
            context,
            target,
            connections: RefCell::default(),
        })
    }

    pub(super) fn path_to(&self, end: &End) -> Path {
        Path {
            gid_index: self.target.gid_index,
            peer: end.qp.number(),
            timeout: 18,
            retries: 7,
        }
    }

    pub(super) fn end(&self, parts: Parts<'_>) -> Outcome<End> {
        let roomy = || Cq::new(&self.context, 8000);
        let (sends, receives) = (roomy()?, parts.receives.cloned().map_or_else(roomy, Ok)?);
        let cqs = [sends.clone(), receives.clone()];
        Ok(End {
            qp: Qp::new(
                &self.context,
                cqs,
                parts.srq.cloned(),
                parts.depth.unwrap_or(64),
            )?,
            sends,
            receives,
            memory: Region::new(&self.context, BUFFER as usize)?,
            is_iwarp: self.context.is_iwarp(),
        })
    }

    pub(super) fn join(&self, a: &End, b: &End) -> Outcome {
        if self.context.is_iwarp() {
            let connection = Listener::bind(self.target.ip)?.connect(&a.qp, &b.qp, PATIENCE)?;
            self.connections.borrow_mut().push(connection);
            return Ok(());
        }
        a.qp.connect(self.path_to(b))?;
        Ok(b.qp.connect(self.path_to(a))?)
    }

    /// Two connected ends. The second is made of `parts`, and the first is as deep.
    pub(super) fn pair(&self, parts: Parts<'_>) -> Outcome<(End, End)> {
        let depth = parts.depth;
        let (a, b) = (
            self.end(Parts {
                depth,
                ..Parts::default()
            })?,
            self.end(parts)?,
        );
        self.join(&a, &b)?;
        Ok((a, b))
    }

    /// A pair whose second end receives into the smallest CQ, and can overflow it.
    pub(super) fn pair_on_small_cq(&self) -> Outcome<(End, End)> {
        let cq = Cq::new(&self.context, 1)?;
        self.pair(Parts {
            depth: Some(2 * cq.capacity()),
            receives: Some(&cq),
            srq: None,
        })
    }

    pub(super) fn pair_on(&self, srq: &Srq) -> Outcome<(End, End)> {
        self.pair(Parts {
            srq: Some(srq),
            ..Parts::default()
        })
    }

    /// Takes events until this one comes, and says whether it did.
    pub(super) fn sees(
        &self,
        kind: EventKind,
        object: ObjectId,
        patience: Duration,
    ) -> Outcome<bool> {
        while let Some(event) = self.context.event(patience)? {
            if event == (Event { kind, object }) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl End {
    pub(super) fn post(&self, id: u64, operation: Operation<'_>, length: u32) -> Outcome {
        let buffer = self.memory.span(0, length);
        Ok(self.qp.send(Work {
            id,
            operation,
            buffer,
            solicited: false,
        })?)
    }

    /// Posts a request, and waits for it to end with `status`.
    pub(super) fn run(&self, operation: Operation<'_>, length: u32, status: Status) -> Outcome {
        self.post(0, operation, length)?;
        expect(&self.sends, 0, status)?;
        match status {
            Status::SUCCESS => self.settle(),
            _ => Ok(()),
        }
    }

    /// On iWARP, only the answer to a read shows that what was sent before has been placed.
    fn settle(&self) -> Outcome {
        if self.is_iwarp {
            self.post(0, Operation::Read(Span::default()), 0)?;
            expect(&self.sends, 0, Status::SUCCESS)?;
        }
        Ok(())
    }

    /// Posts a write that the other end must refuse. On iWARP that only ends the connection.
    pub(super) fn write_in_vain(&self, to: Span, length: u32) -> Outcome {
        if !self.is_iwarp {
            return self.run(Operation::Write(to), length, Status::REMOTE_ACCESS);
        }
        self.post(0, Operation::Write(to), length)?;
        require(
            next(&self.sends, PATIENCE)?.is_some(),
            "the write did not end",
        )?;
        let start = Instant::now();
        while self.qp.state()? != State::ERROR {
            require(start.elapsed() < PATIENCE, "the write was not refused")?;
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Posts one list.
    pub(super) fn receive(&self, ids: impl IntoIterator<Item = u64>) -> Outcome {
        Ok(self
            .qp
            .receive(ids.into_iter().map(|id| (id, self.memory.span(0, BUFFER))))?)
    }

    /// Sends short messages, and waits until the other end has taken them.
    pub(super) fn deliver(&self, count: u64) -> Outcome {
        (0..count).try_for_each(|id| self.post(id, Operation::Send, 8))?;
        expect_all(&self.sends, 0..count, Status::SUCCESS)?;
        self.settle()
    }
}

pub(super) fn next(cq: &Cq, patience: Duration) -> Outcome<Option<Completion>> {
    let start = Instant::now();
    loop {
        let is_over = start.elapsed() >= patience;
        match cq.poll()? {
            None if !is_over => thread::sleep(Duration::from_micros(200)),
            found => return Ok(found),
        }
    }
}

pub(super) fn expect(cq: &Cq, id: u64, status: Status) -> Outcome<Completion> {
    match next(cq, PATIENCE)? {
        Some(found) if (found.id, found.status) == (id, status) => Ok(found),
        found => Err(Stop::Differs(format!(
            "request {id} should end with {status:?}, but the CQ gave {found:?}"
        ))),
    }
}

pub(super) fn expect_all(cq: &Cq, ids: impl IntoIterator<Item = u64>, status: Status) -> Outcome {
    ids.into_iter()
        .try_for_each(|id| expect(cq, id, status).map(drop))
}

pub(super) fn expect_none(cq: &Cq) -> Outcome {
    require(next(cq, QUIET)?.is_none(), "a CQ has an entry too many")
}
