// SPDX-License-Identifier: GPL-2.0

//! QP1, which carries the connection manager's datagrams.
//!
//! Firmware has no datagram QPs. The driver builds each packet's headers, sends and receives
//! through qed's LL2 queues, and makes the completions itself. QP1 flushes nothing in the error
//! state, and cannot be reset once it has been used. The MAD layer, its only client, needs neither.

mod headers;

use crate::{
    ah,
    cq::{Berth, Cq, Datagrams, Source},
    device::{Device, Qedr},
    events::{Events, Subscription},
};
use headers::{Datagram, Headers};
use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
};
use qed::ll2::{self, Arrival, Buffer, Packet};
use rdma::{
    qp::{Attributes, Capacity, Init, Modify, Report, State},
    wr::{self, Posting, ReceiveList, SendList, Sge},
};

const MAX_DEPTH: u32 = 4096;
const MAX_SGES: usize = hsi::limits::MAX_SGES as usize;
/// The payload of every management datagram.
const MAD_BYTES: u16 = 256;

struct Queues {
    connection: ll2::Connection<Shared>,
    state: State,
    attributes: Attributes,
    sends: (Posting, Berth),
    receives: (Posting, Berth),
    /// Whether the driver flushes sends, and no longer gives them to qed.
    flushing: bool,
    events: Arc<Events>,
}

/// What qed's callbacks reach.
#[pin_data]
pub(crate) struct Shared {
    /// Held while posting, so that a request is in its journal before it can finish. `None` once
    /// the QP is being destroyed.
    #[pin]
    queues: SpinLockIrq<Option<Queues>>,
    /// The headers of each outstanding send.
    headers: qed::Ring,
}

impl Shared {
    /// Gives up on qed if it has sent nothing since the last call. The adapter only reads the
    /// buffers of a send, so a late one corrupts nothing.
    pub(crate) fn flush_if_stuck(&self) {
        if let Some(Queues {
            sends, flushing, ..
        }) = &mut *self.queues.lock()
        {
            sends.1.update(|source| *flushing = source.flush_if_stuck());
        }
    }
}

impl ll2::Handler for Shared {
    fn sent(&self) {
        if let Some(queues) = &*self.queues.lock() {
            let finish = |source: &Source| source.finish_datagram(Arrival::default());
            queues.sends.1.update(finish);
        }
    }

    /// A datagram of the wrong length gets no completion. The MAD layer never replaces a receive
    /// that has failed, and would take the rest of a short one from the buffer's old contents.
    fn received(&self, buffer: Buffer, arrival: Arrival) {
        let Some(queues) = &mut *self.queues.lock() else {
            return;
        };
        let (posting, berth) = &mut queues.receives;
        if arrival.truncated || arrival.length < MAD_BYTES {
            queues.events.counters.bad_datagrams.raise();
            // This datagram has just made room in qed's queue.
            if queues.connection.receive(buffer).is_ok() {
                return berth.update(|source| source.requeue_datagram(posting));
            }
        }
        berth.update(|source| source.finish_datagram(arrival));
    }
}

pub(crate) struct Gsi {
    _subscription: Subscription,
    shared: Arc<Shared>,
    function: qed::Function,
    pub(crate) capacity: Capacity,
}

fn buffer(sge: &Sge) -> Result<Buffer> {
    Ok(Buffer {
        address: sge.address,
        length: sge.length.try_into()?,
    })
}

/// qed says `EBUSY` for a full queue.
fn full(error: Error) -> Error {
    if error == EBUSY {
        ENOMEM
    } else {
        error
    }
}

impl Gsi {
    pub(crate) const NUMBER: u32 = 1;

    pub(crate) fn new(
        device: &Device,
        init: &Init<'_, Qedr>,
        send_cq: &Cq,
        receive_cq: &Cq,
    ) -> Result<Self> {
        let capacity = init.capacity;
        let depths = 1..=MAX_DEPTH;
        if !depths.contains(&capacity.sends)
            || !depths.contains(&capacity.receives)
            || capacity.send_sges as usize > MAX_SGES
            || capacity.receive_sges > 1
            || capacity.inline_bytes != 0
        {
            return Err(EINVAL);
        }
        let queue = |(posting, pending), cq: &Cq, arrivals: u32| -> Result<_> {
            let source = Source::Datagrams(Datagrams::new(pending, arrivals as usize)?);
            Ok((posting, Berth::new(&cq.shared, source)?))
        };
        let Capacity {
            sends, receives, ..
        } = capacity;
        let send_queue = queue(init.send_journal(sends)?, send_cq, 0)?;
        let receive_queue = queue(init.receive_journal(receives)?, receive_cq, receives)?;
        let pages = (sends as usize).div_ceil(qed::PAGE_SIZE / Headers::ROOM);
        let headers = qed::Ring::new(device.function.device(), pages)?;
        let shared = pin_init!(Shared {
            queues <- new_spinlock_irq!(None),
            headers,
        });
        let shared = Arc::pin_init(shared, GFP_KERNEL)?;
        let _subscription = Subscription::datagram_qp(&device.events, &shared)?;

        // Each send takes one of qed's descriptors for its headers, and one for each buffer.
        let pieces = sends.saturating_mul(capacity.send_sges.saturating_add(1));
        let function = device.function.clone();
        let connection =
            ll2::Connection::new(&function, receives as u16, pieces as u16, shared.clone())?;
        send_cq.shared.dedicate_to_software()?;
        receive_cq.shared.dedicate_to_software()?;
        *shared.queues.lock() = Some(Queues {
            connection,
            state: State::Reset,
            attributes: Attributes::default(),
            sends: send_queue,
            receives: receive_queue,
            flushing: false,
            events: device.events.clone(),
        });
        Ok(Self {
            _subscription,
            shared,
            function,
            capacity,
        })
    }

    fn with_queues<T>(&self, verb: impl FnOnce(&mut Queues) -> Result<T>) -> Result<T> {
        verb((*self.shared.queues.lock()).as_mut().ok_or(EINVAL)?)
    }

    pub(crate) fn modify(&self, modify: &Modify) -> Result {
        self.with_queues(|queues| {
            let next = modify.next_state(queues.state)?;
            if next == State::Reset && !matches!(queues.state, State::Reset | State::Init) {
                return Err(EOPNOTSUPP);
            }
            queues.state = next;
            queues.attributes.update(&modify.changes);
            Ok(())
        })
    }

    pub(crate) fn query(&self) -> Result<Report> {
        self.with_queues(|queues| {
            Ok(Report {
                state: queues.state,
                draining: false,
                signal_all: true,
                attributes: queues.attributes,
            })
        })
    }

    #[inline(never)]
    pub(crate) fn post_send(&self, requests: &mut SendList<'_, Qedr>) -> Result {
        self.with_queues(|queues| {
            if queues.state != State::ReadyToSend {
                return Err(EINVAL);
            }
            if queues.flushing {
                let result = requests.post(&mut queues.sends.0, |_, _| Ok(()));
                queues.sends.1.update(|_| ());
                return result;
            }
            let psn = queues.attributes.send_psn.get_or_insert(0);
            requests.post(&mut queues.sends.0, |ticket, request| {
                let slot = ticket.checked_rem(self.capacity.sends.into());
                let slot = slot.ok_or(EINVAL)? as usize;
                self.send(&queues.connection, slot, *psn, &request)?;
                *psn = psn.wrapping_add(1) & 0xff_ffff;
                Ok(())
            })
        })
    }

    fn send(
        &self,
        connection: &ll2::Connection<Shared>,
        slot: usize,
        psn: u32,
        request: &wr::Send<'_, Qedr>,
    ) -> Result {
        let (ah, destination_qp) = request.destination()?;
        let sges = request.sges()?;
        let mut payload = [Buffer::default(); MAX_SGES];
        let payload = payload.get_mut(..sges.len()).ok_or(EINVAL)?;
        let mut length = 0u16;
        for (piece, sge) in payload.iter_mut().zip(sges) {
            *piece = buffer(sge)?;
            length = length.checked_add(piece.length).ok_or(EINVAL)?;
        }

        let source_mac = self.function.netdev().address();
        let headers = Headers::new(&Datagram {
            address: &ah.0,
            source_mac,
            destination_qp,
            psn,
            solicited: request.is_solicited(),
            length,
        })?;
        let ring = &self.shared.headers;
        ring.write(slot, headers.words());
        let packet = Packet {
            headers: Buffer {
                address: ring.address::<{ Headers::WORDS }>(slot).ok_or(EINVAL)?,
                length: headers.length(),
            },
            payload,
            encapsulation: ah::encapsulation(&ah.0),
            loopback: ah.0.destination_mac == source_mac,
        };
        connection.send(packet).map_err(full)
    }

    #[inline(never)]
    pub(crate) fn post_receive(&self, requests: &mut ReceiveList<'_>) -> Result {
        self.with_queues(|queues| {
            if !matches!(queues.state, State::ReadyToReceive | State::ReadyToSend) {
                return Err(EINVAL);
            }
            requests.post(&mut queues.receives.0, |_, sges| match sges {
                [sge] => queues.connection.receive(buffer(sge)?).map_err(full),
                _ => Err(EINVAL),
            })
        })
    }
}

impl Drop for Gsi {
    /// Closes the connection, which holds `shared`. That is leaked if firmware does not stop, and
    /// must then keep nothing else alive.
    fn drop(&mut self) {
        let _dropped_after_the_lock = self.shared.queues.lock().take();
    }
}
