// SPDX-License-Identifier: GPL-2.0

//! QP1, which carries the connection manager's datagrams.
//!
//! Firmware has no datagram QPs. The driver builds each packet's headers, sends and receives
//! through qed's LL2 queues, and makes the completions itself. QP1 flushes nothing in the error
//! state, and cannot be reset once it has been used. The MAD layer, its only client, needs neither.

mod headers;

use crate::{
    ah,
    datapath::{cq::GsiAttachment, datagrams::Datagrams},
    device::{Device, Qedr},
    removal::Waiter,
    services::Services,
    table::Subscription,
};
pub(crate) use headers::QP_NUMBER;
use headers::{Datagram, Headers};
use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
};
use qed::ll2::{self, Buffer, Packet, RxCompletion};
use rdma::{
    qp::{Attributes, Capacity, Init, Modify, Report, State},
    wr::{Operation, Producer, RecvList, SendList, SendWr, Sge},
};

const MAX_DEPTH: u32 = 4096;
const MAX_SGES: usize = hsi::limits::MAX_SGES as usize;
/// The payload of every management datagram.
const MAD_BYTES: u16 = 256;

struct Queues {
    connection: ll2::Connection<GsiState>,
    state: State,
    attributes: Attributes,
    sends: (Producer<()>, GsiAttachment),
    receives: (Producer<()>, GsiAttachment),
    /// Whether the driver flushes sends, and no longer gives them to qed.
    flushing: bool,
    services: Arc<Services>,
}

/// What qed's callbacks reach.
#[pin_data]
struct GsiState {
    /// Held while posting, so that a request is in its shadow ring before it can finish. `None` once
    /// the QP is being destroyed.
    #[pin]
    queues: SpinLockIrq<Option<Queues>>,
    /// The headers of each outstanding send.
    headers: qed::Ring,
}

impl Waiter for GsiState {
    /// Gives up on qed if it has sent nothing since the last call. The adapter only reads the
    /// buffers of a send, so a late one corrupts nothing.
    fn firmware_is_late(self: Arc<Self>) {
        if let Some(Queues {
            sends, flushing, ..
        }) = &mut *self.queues.lock()
        {
            sends.1.update(|queue| *flushing = queue.flush_if_stuck());
        }
    }

    /// A client that closes a connection waits for its last datagram to be sent.
    fn firmware_is_dead(self: Arc<Self>) -> bool {
        self.firmware_is_late();
        false
    }
}

impl ll2::Handler for GsiState {
    fn sent(&self) {
        if let Some(queues) = &*self.queues.lock() {
            queues
                .sends
                .1
                .update(|queue| queue.finish(RxCompletion::default()));
        }
    }

    /// A datagram of the wrong length gets no completion. The MAD layer never replaces a receive
    /// that has failed, and would take the rest of a short one from the buffer's old contents.
    fn received(&self, buffer: Buffer, arrival: RxCompletion) {
        let Some(queues) = &mut *self.queues.lock() else {
            return;
        };
        let (producer, cq) = &mut queues.receives;
        if arrival.truncated || arrival.length < MAD_BYTES {
            queues.services.counters.bad_datagrams.increment();
            // This datagram has just made room in qed's queue.
            if queues.connection.receive(buffer).is_ok() {
                return cq.update(|queue| queue.requeue(producer));
            }
        }
        cq.update(|queue| queue.finish(arrival));
    }
}

pub(crate) struct Gsi {
    _subscription: Subscription<dyn Waiter>,
    /// A power of two, so that a wrapping count of sends picks them in turn.
    header_slots: u32,
    state: Arc<GsiState>,
    pub(crate) capacity: Capacity,
}

fn buffer(sge: &Sge) -> Result<Buffer> {
    Ok(Buffer {
        address: sge.addr,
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
    pub(crate) fn new(device: &Device, init: &Init<'_, Qedr>) -> Result<Self> {
        let (send_cq, receive_cq) = init.send_cq.zip(init.recv_cq).ok_or(EINVAL)?;
        let capacity = init.capacity;
        let depths = 1..=MAX_DEPTH;
        if !depths.contains(&capacity.max_send_wr)
            || !depths.contains(&capacity.max_recv_wr)
            || capacity.max_send_sge as usize > MAX_SGES
            || capacity.max_recv_sge > 1
            || capacity.max_inline_data != 0
        {
            return Err(EINVAL);
        }
        let queue = |(producer, consumer), cq, arrivals| -> Result<_> {
            Ok((
                producer,
                GsiAttachment::new(cq, Datagrams::new(consumer, arrivals)?)?,
            ))
        };
        let (sends, receives) = (capacity.max_send_wr, capacity.max_recv_wr);
        let send_queue = queue(init.send_shadow(sends)?, send_cq.kernel()?, 0)?;
        let receive_queue = queue(init.recv_shadow(receives)?, receive_cq.kernel()?, receives)?;
        let header_slots = sends.checked_next_power_of_two().ok_or(EINVAL)?;
        let pages = (header_slots as usize).div_ceil(qed::PAGE_SIZE / Headers::ROOM);
        let headers = qed::Ring::new(device.function.device(), pages)?;
        let state = pin_init!(GsiState {
            queues <- new_spinlock_irq!(None),
            headers,
        });
        let state = Arc::pin_init(state, GFP_KERNEL)?;
        let _subscription = device.watchdog.subscribe(state.clone())?;

        // Each send takes one of qed's descriptors for its headers, and one for each buffer.
        let pieces = sends.saturating_mul(capacity.max_send_sge.saturating_add(1));
        let connection = ll2::Connection::new(
            &device.function,
            receives as u16,
            pieces as u16,
            state.clone(),
        )?;
        send_cq.dedicate_to_software()?;
        receive_cq.dedicate_to_software()?;
        *state.queues.lock() = Some(Queues {
            connection,
            state: State::Reset,
            attributes: Attributes::default(),
            sends: send_queue,
            receives: receive_queue,
            flushing: false,
            services: device.services.clone(),
        });
        Ok(Self {
            _subscription,
            header_slots,
            state,
            capacity,
        })
    }

    fn with_queues<T>(&self, verb: impl FnOnce(&mut Queues) -> Result<T>) -> Result<T> {
        verb((*self.state.queues.lock()).as_mut().ok_or(EINVAL)?)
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
            if queues.state != State::Rts {
                return Err(EINVAL);
            }
            if queues.flushing {
                let result = requests.post(&mut queues.sends.0, |_, _| Ok(()));
                queues.sends.1.update(|_| ());
                return result;
            }
            let psn = queues.attributes.sq_psn.get_or_insert(0);
            requests.post(&mut queues.sends.0, |shadow, request| {
                let slot = shadow.posted().checked_rem(self.header_slots);
                let slot = slot.ok_or(EINVAL)? as usize;
                self.send(&queues.connection, slot, *psn, &request)?;
                *psn = psn.wrapping_add(1) & 0xff_ffff;
                Ok(())
            })
        })
    }

    fn send(
        &self,
        connection: &ll2::Connection<GsiState>,
        slot: usize,
        psn: u32,
        request: &SendWr<'_, Qedr>,
    ) -> Result {
        let (Operation::Send, (ah, dest_qp_num, _)) =
            (request.operation()?, request.destination()?)
        else {
            return Err(EINVAL);
        };
        let sges = request.sges()?;
        let mut payload = [Buffer::default(); MAX_SGES];
        let payload = payload.get_mut(..sges.len()).ok_or(EINVAL)?;
        let mut length = 0u16;
        for (piece, sge) in payload.iter_mut().zip(sges) {
            *piece = buffer(sge)?;
            length = length.checked_add(piece.length).ok_or(EINVAL)?;
        }

        let headers = Headers::new(&Datagram {
            address: &ah.0,
            dest_qp_num,
            psn,
            solicited: request.is_solicited(),
            length,
        })?;
        let ring = &self.state.headers;
        ring.write(slot, headers.words());
        let packet = Packet {
            headers: Buffer {
                address: ring.address::<{ Headers::WORDS }>(slot).ok_or(EINVAL)?,
                length: headers.length(),
            },
            payload,
            encapsulation: ah::encapsulation(&ah.0),
            loopback: ah.0.destination_mac == ah.0.source_mac,
        };
        connection.send(packet).map_err(full)
    }

    #[inline(never)]
    pub(crate) fn post_recv(&self, requests: &mut RecvList<'_>) -> Result {
        self.with_queues(|queues| {
            if !matches!(queues.state, State::Rtr | State::Rts) {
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
    /// Closes the connection, which holds `state`. That is leaked if firmware does not stop, and
    /// must then keep nothing else alive.
    fn drop(&mut self) {
        let _dropped_after_the_lock = self.state.queues.lock().take();
    }
}
