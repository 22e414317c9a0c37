// SPDX-License-Identifier: GPL-2.0

//! What firmware and qede report without being asked.
//!
//! C header: [`include/linux/qed/roce_common.h`](srctree/include/linux/qed/roce_common.h)

use crate::id::SrqId;
use kernel::prelude::*;

/// A change of an adapter's network interface.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NetdevEvent {
    /// The link went up or down.
    Link,
    /// The interface has a new Ethernet address.
    Address,
}

/// What happened to a QP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QpEvent {
    /// The first packet has arrived.
    CommEst,
    /// The send queue has drained.
    SqDrained,
    /// The QP has failed, and takes nothing more from its SRQ.
    LastWqeReached,
    /// The QP has failed on a malformed request.
    InvalidRequest,
    /// The QP has failed on a request that it may not serve.
    AccessError,
    /// The QP has failed for another reason.
    Catastrophic,
}

/// An asynchronous event. The numbers are the handles that were given at creation.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// A CQ had no room for an entry.
    CqOverflow(u64),
    /// A CQ has failed for another reason.
    CqError(u64),
    /// An event of a QP.
    Qp(u64, QpEvent),
    /// An SRQ has fallen below its limit.
    SrqLimit(SrqId),
    /// An SRQ has run out of buffers.
    SrqEmpty(SrqId),
    /// An event with a code that this crate does not know.
    Unknown(u8),
}

/// Receives what an adapter reports.
pub trait Callbacks: Send + Sync {
    /// The armed CQ with `handle` has a new entry. Called in the hard interrupt of `vector`.
    fn completion(&self, vector: u8, handle: u64);

    /// Called with interrupts off, one event at a time.
    fn event(&self, event: Event);

    /// Firmware has not confirmed that it is done with an `object`, whose memory is therefore
    /// kept out of use for good.
    fn leaked(&self, object: &'static str, error: Error);
}

/// Decodes the arguments of qed's `affiliated_event` callback.
///
/// # Safety
///
/// `argument` must point to a `u16` if `code` is one of the two SRQ events, and to a `regpair`
/// otherwise.
pub(crate) unsafe fn decode(code: u8, argument: *mut c_void) -> Event {
    // SAFETY: Called only for the SRQ events below.
    let srq = || SrqId(unsafe { argument.cast::<u16>().read() });
    // SAFETY: Called only for the other events. A `regpair` is a little-endian 64-bit number,
    // aligned as its halves are.
    let handle = || u64::from_le(unsafe { argument.cast::<u64>().read_unaligned() });
    let qp = |event| Event::Qp(handle(), event);

    match code.into() {
        raw::ROCE_ASYNC_EVENT_SRQ_LIMIT => Event::SrqLimit(srq()),
        raw::ROCE_ASYNC_EVENT_SRQ_EMPTY => Event::SrqEmpty(srq()),
        raw::ROCE_ASYNC_EVENT_CQ_OVERFLOW_ERR => Event::CqOverflow(handle()),
        raw::ROCE_ASYNC_EVENT_CQ_ERR | raw::ROCE_ASYNC_EVENT_XRC_SRQ_CATASTROPHIC_ERR => {
            Event::CqError(handle())
        }
        raw::ROCE_ASYNC_EVENT_COMM_EST => qp(QpEvent::CommEst),
        raw::ROCE_ASYNC_EVENT_SQ_DRAINED => qp(QpEvent::SqDrained),
        raw::ROCE_ASYNC_EVENT_LAST_WQE_REACHED => qp(QpEvent::LastWqeReached),
        raw::ROCE_ASYNC_EVENT_LOCAL_INVALID_REQUEST_ERR => qp(QpEvent::InvalidRequest),
        raw::ROCE_ASYNC_EVENT_LOCAL_ACCESS_ERR
        | raw::ROCE_ASYNC_EVENT_XRC_DOMAIN_ERR
        | raw::ROCE_ASYNC_EVENT_INVALID_XRCETH_ERR => qp(QpEvent::AccessError),
        raw::ROCE_ASYNC_EVENT_QP_CATASTROPHIC_ERR
        | raw::ROCE_ASYNC_EVENT_LOCAL_CATASTROPHIC_ERR => qp(QpEvent::Catastrophic),
        _ => Event::Unknown(code),
    }
}
