// SPDX-License-Identifier: GPL-2.0

//! What a QP is created from.

use super::{EventHandler, Handle};
use crate::{
    cq,
    pd::RawPd,
    srq,
    wr::{self, Pending, Posting, Receiver},
    xrcd::RawXrcd,
    Driver,
};
use kernel::prelude::*;

/// The size of a QP.
#[derive(Clone, Copy, Default)]
pub struct Capacity {
    /// How many sends can be outstanding.
    pub sends: u32,
    /// How many buffers each can have.
    pub send_sges: u32,
    /// How many bytes each can have inline.
    pub inline_bytes: u32,
    /// How many receives can be outstanding.
    pub receives: u32,
    /// How many buffers each can have.
    pub receive_sges: u32,
}

impl Capacity {
    pub(super) fn fill(self, to: &mut raw::ib_qp_cap) {
        to.max_send_wr = self.sends;
        to.max_send_sge = self.send_sges;
        to.max_inline_data = self.inline_bytes;
        to.max_recv_wr = self.receives;
        to.max_recv_sge = self.receive_sges;
    }
}

/// The transport of a QP, with the objects that it needs.
#[allow(missing_docs)]
pub enum Kind<'a, T: Driver> {
    /// Reliable connection.
    Rc {
        pd: &'a T::Pd,
        send_cq: &'a T::Cq,
        receive_cq: &'a T::Cq,
        srq: Option<&'a T::Srq>,
    },
    /// The sending end of an XRC connection.
    XrcSender { pd: &'a T::Pd, send_cq: &'a T::Cq },
    /// The receiving end of an XRC connection.
    XrcTarget(&'a T::Xrcd),
    /// QP1, which carries the connection manager's datagrams.
    Gsi {
        send_cq: &'a T::Cq,
        receive_cq: &'a T::Cq,
    },
}

/// How to create a QP.
pub struct Init<'a, T: Driver> {
    /// Its transport.
    pub kind: Kind<'a, T>,
    /// Its least size.
    pub capacity: Capacity,
    /// Whether every send completes, signalled or not.
    pub signal_all: bool,
    /// The way to its client.
    pub event_handler: EventHandler,
    handle: Handle,
    send_cq: *mut raw::ib_cq,
    receive_cq: *mut raw::ib_cq,
    srq: *mut raw::ib_srq,
}

impl<T: Driver> Init<'_, T> {
    /// # Safety
    ///
    /// `qp` must be a QP of `T` that is being created from `init`, and the result must not outlive
    /// that callback.
    pub(super) unsafe fn from_raw(
        qp: *mut raw::ib_qp,
        init: &raw::ib_qp_init_attr,
        handle: Handle,
        event_handler: EventHandler,
    ) -> Result<Self> {
        if init.create_flags != 0 || !init.rwq_ind_tbl.is_null() {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: Each object is null or one of this device, which the core holds during the call.
        let (pd, send_cq, receive_cq, srq) = unsafe {
            (
                RawPd::<T>::optional((*qp).pd).ok_or(EINVAL),
                cq::data::<T>(init.send_cq),
                cq::data::<T>(init.recv_cq),
                srq::data::<T>(init.srq),
            )
        };
        let kind = match init.qp_type {
            raw::IB_QPT_RC => Kind::Rc {
                pd: pd?,
                send_cq: send_cq?,
                receive_cq: receive_cq?,
                srq,
            },
            raw::IB_QPT_XRC_INI => Kind::XrcSender {
                pd: pd?,
                send_cq: send_cq?,
            },
            raw::IB_QPT_XRC_TGT => {
                // SAFETY: As above.
                Kind::XrcTarget(unsafe { RawXrcd::<T>::optional(init.xrcd) }.ok_or(EINVAL)?)
            }
            raw::IB_QPT_GSI if srq.is_none() => Kind::Gsi {
                send_cq: send_cq?,
                receive_cq: receive_cq?,
            },
            _ => return Err(EOPNOTSUPP),
        };
        Ok(Self {
            kind,
            capacity: Capacity {
                sends: init.cap.max_send_wr,
                send_sges: init.cap.max_send_sge,
                inline_bytes: init.cap.max_inline_data,
                receives: init.cap.max_recv_wr,
                receive_sges: init.cap.max_recv_sge,
            },
            signal_all: init.sq_sig_type == raw::IB_SIGNAL_ALL_WR,
            event_handler,
            handle,
            send_cq: init.send_cq,
            receive_cq: init.recv_cq,
            srq: init.srq,
        })
    }

    fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// The two ends of a record of up to `depth` of a kernel client's sends.
    pub fn send_journal(&self, depth: u32) -> Result<(Posting, Pending)> {
        let queue = wr::send_queue(self.handle.peek());
        wr::journal(queue, self.handle(), self.send_cq, depth)
    }

    /// The two ends of a record of up to `depth` of a kernel client's receives.
    pub fn receive_journal(&self, depth: u32) -> Result<(Posting, Pending)> {
        let queue = wr::receive_queue(self.handle.peek());
        wr::journal(queue, self.handle(), self.receive_cq, depth)
    }

    /// What completes the receives of a kernel client's QP that has an SRQ.
    pub fn receiver(&self) -> Receiver {
        // INVARIANT: All three are from this QP's creation.
        Receiver {
            qp: self.handle(),
            srq: self.srq.addr(),
            cq: self.receive_cq.addr(),
        }
    }
}
