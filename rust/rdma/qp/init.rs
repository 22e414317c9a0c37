// SPDX-License-Identifier: GPL-2.0

//! What a QP is created from.

use super::handler::EventHandler;
use crate::{
    cq,
    device::{MAX_COUNT, MAX_SGES},
    handle::Handle,
    pd::RawPd,
    srq,
    wr::{list::QueueId, shadow, Consumer, Producer, SrqQp},
    xrcd::RawXrcd,
    Driver,
};
use core::cell::Cell;
use kernel::prelude::*;

/// The size of a QP.
///
/// # Examples
///
/// ```
/// # use rdma::qp::Capacity;
/// fn round_up(asked: Capacity) -> Capacity {
///     Capacity { max_send_wr: asked.max_send_wr.max(16), ..asked }
/// }
/// ```
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)] // The fields are those of `struct ib_qp_cap`.
pub struct Capacity {
    pub max_send_wr: u32,
    pub max_send_sge: u32,
    pub max_inline_data: u32,
    pub max_recv_wr: u32,
    pub max_recv_sge: u32,
}

impl Capacity {
    /// Whether a kernel client that has `asked` can be given it. The core's `rdma_rw` divides by its SGEs.
    pub(super) fn suits(self, asked: &raw::ib_qp_cap) -> bool {
        (asked.max_send_wr..=MAX_COUNT).contains(&self.max_send_wr)
            && (asked.max_send_sge..=MAX_SGES).contains(&self.max_send_sge)
            && self.max_recv_sge <= MAX_SGES
            && self.max_recv_wr.max(self.max_inline_data) <= MAX_COUNT
    }

    pub(super) fn fill(self, to: &mut raw::ib_qp_cap) {
        to.max_send_wr = self.max_send_wr;
        to.max_send_sge = self.max_send_sge;
        to.max_inline_data = self.max_inline_data;
        to.max_recv_wr = self.max_recv_wr;
        to.max_recv_sge = self.max_recv_sge;
    }
}

/// The transport of a QP: any `enum ib_qp_type`. A driver refuses those that it does not know.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::qp::Type;
/// fn check(qp_type: Type) -> Result {
///     matches!(qp_type, Type::RC | Type::GSI).then_some(()).ok_or(EOPNOTSUPP)
/// }
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type(raw::ib_qp_type);

impl Type {
    /// QP1, which carries the connection manager's datagrams.
    pub const GSI: Self = Self(raw::IB_QPT_GSI);
    /// Reliable connection.
    pub const RC: Self = Self(raw::IB_QPT_RC);
    /// Unreliable connection.
    pub const UC: Self = Self(raw::IB_QPT_UC);
    /// Unreliable datagrams.
    pub const UD: Self = Self(raw::IB_QPT_UD);
    /// Ethernet frames.
    pub const RAW_PACKET: Self = Self(raw::IB_QPT_RAW_PACKET);
    /// The sending end of an XRC connection.
    pub const XRC_INI: Self = Self(raw::IB_QPT_XRC_INI);
    /// The receiving end of an XRC connection.
    pub const XRC_TGT: Self = Self(raw::IB_QPT_XRC_TGT);
    /// One that the driver's `udata` describes.
    pub const DRIVER: Self = Self(raw::IB_QPT_DRIVER);
}

/// How to create a QP. Which of the objects it has depends on its type.
///
/// # Invariants
///
/// `handle` leads to the QP that is being created, and `raw` has its send CQ, receive CQ and SRQ.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{qp::Init, wr::{Consumer, Producer}, Driver};
/// fn send_queue<T: Driver>(init: &Init<'_, T>) -> Result<(Producer<()>, Consumer<()>)> {
///     init.send_shadow(init.capacity.max_send_wr)
/// }
/// ```
pub struct Init<'a, T: Driver> {
    /// Its transport.
    pub qp_type: Type,
    /// The domain of its keys.
    pub pd: Option<&'a T::Pd>,
    /// Where its sends complete.
    pub send_cq: Option<&'a T::Cq>,
    /// Where its receives complete.
    pub recv_cq: Option<&'a T::Cq>,
    /// Where it takes its receives from, if it has no queue of its own.
    pub srq: Option<&'a T::Srq>,
    /// The domain of an XRC target.
    pub xrcd: Option<&'a T::Xrcd>,
    /// The port of QP1.
    pub port_num: u32,
    /// Its least size.
    pub capacity: Capacity,
    /// Whether every send completes, signaled or not.
    pub signal_all: bool,
    /// The way to its client.
    pub event_handler: EventHandler,
    handle: Handle<raw::ib_qp>,
    raw: (*mut raw::ib_cq, *mut raw::ib_cq, *mut raw::ib_srq),
    /// Whether the shadow rings of its send queue and its receive queue have been made.
    has_shadow: [Cell<bool>; 2],
    /// As `qp_type`, which the driver can change.
    is_gsi: bool,
}

impl<T: Driver> Init<'_, T> {
    /// # Safety
    ///
    /// `qp` must be a QP of `T` that is being created from `init`, and `handle` must lead to it. The
    /// result must not outlive that callback.
    pub(super) unsafe fn from_raw(
        qp: *mut raw::ib_qp,
        init: &raw::ib_qp_init_attr,
        handle: Handle<raw::ib_qp>,
        event_handler: EventHandler,
    ) -> Result<Self> {
        if init.create_flags != 0 || !init.rwq_ind_tbl.is_null() {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: Each object is null or one of this device, which the core holds during the call.
        let (pd, send_cq, recv_cq, srq, xrcd) = unsafe {
            (
                RawPd::<T>::optional((*qp).pd),
                cq::data::<T>(init.send_cq).ok(),
                cq::data::<T>(init.recv_cq).ok(),
                srq::data::<T>(init.srq),
                (init.qp_type == raw::IB_QPT_XRC_TGT).then(|| RawXrcd::<T>::optional(init.xrcd)),
            )
        };
        // INVARIANT: By the safety requirement.
        Ok(Self {
            qp_type: Type(init.qp_type),
            pd,
            send_cq,
            recv_cq,
            srq,
            xrcd: xrcd.flatten(),
            port_num: init.port_num,
            capacity: Capacity {
                max_send_wr: init.cap.max_send_wr,
                max_send_sge: init.cap.max_send_sge,
                max_inline_data: init.cap.max_inline_data,
                max_recv_wr: init.cap.max_recv_wr,
                max_recv_sge: init.cap.max_recv_sge,
            },
            signal_all: init.sq_sig_type == raw::IB_SIGNAL_ALL_WR,
            event_handler,
            handle,
            raw: (init.send_cq, init.recv_cq, init.srq),
            has_shadow: Default::default(),
            is_gsi: init.qp_type == raw::IB_QPT_GSI,
        })
    }

    /// The two ends of a shadow ring for up to `depth` of a kernel client's sends. A second call gives `EEXIST`.
    pub fn send_shadow<D: Copy + Default>(&self, depth: u32) -> Result<(Producer<D>, Consumer<D>)> {
        if self.has_shadow[0].replace(true) {
            return Err(EEXIST);
        }
        shadow::new(
            QueueId::sq(self.handle.peek()),
            self.handle.clone(),
            self.raw.0,
            depth,
            false,
        )
    }

    /// As [`Self::send_shadow`], for receives.
    pub fn recv_shadow<D: Copy + Default>(&self, depth: u32) -> Result<(Producer<D>, Consumer<D>)> {
        if self.has_shadow[1].replace(true) {
            return Err(EEXIST);
        }
        shadow::new(
            QueueId::rq(self.handle.peek()),
            self.handle.clone(),
            self.raw.1,
            depth,
            self.is_gsi,
        )
    }

    /// What completes the receives of a kernel client's QP that has an SRQ.
    pub fn srq_qp(&self) -> SrqQp {
        // INVARIANT: By our own.
        SrqQp {
            qp: self.handle.clone(),
            cq: self.raw.1.addr(),
            srq: self.raw.2.addr(),
        }
    }
}
