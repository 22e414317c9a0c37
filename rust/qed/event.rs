// SPDX-License-Identifier: GPL-2.0

//! What firmware and qede report without being asked.
//!
//! C header: [`include/linux/qed/roce_common.h`](srctree/include/linux/qed/roce_common.h)

use crate::{
    id::SrqId,
    iwarp::event::{ConnectionEvent, Request},
};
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

    /// Called in qed's tasklet, one event at a time. Interrupts may be off.
    fn event(&self, event: Event);

    /// On iWARP, a peer asks for a connection, or with `None` has asked in a way that cannot be passed
    /// on. Returns whether an answer will come. If not, the request waits for
    /// [`Function::reject_overdue`](crate::Function::reject_overdue). Called as [`Self::event`] is.
    fn request(&self, _request: Option<&Request<'_>>) -> bool {
        false
    }

    /// On iWARP, news of the connection of the QP with `handle`. Called as [`Self::event`] is.
    fn connection(&self, _handle: u64, _event: ConnectionEvent<'_>) {}

    /// Firmware has not confirmed that it is done with an `object`, whose memory is therefore
    /// kept out of use for good.
    fn leaked(&self, object: &'static str, error: Error);
}

/// As [`decode_roce`], for iWARP. Its codes are qed's own, and a QP's events go to its endpoint. It
/// counts SRQs from 0 here, although their ids start at `first_srq_id`.
///
/// # Safety
///
/// `argument` must point to a `u16` if `code` is one of the two SRQ events, and to a `regpair` if it is
/// a CQ's overflow.
pub(crate) unsafe fn decode_iwarp(code: u8, argument: *mut c_void, first_srq_id: u16) -> Event {
    let same = match code.into() {
        raw::QED_IWARP_EVENT_SRQ_LIMIT => raw::ROCE_ASYNC_EVENT_SRQ_LIMIT,
        raw::QED_IWARP_EVENT_SRQ_EMPTY => raw::ROCE_ASYNC_EVENT_SRQ_EMPTY,
        raw::QED_IWARP_EVENT_CQ_OVERFLOW => raw::ROCE_ASYNC_EVENT_CQ_OVERFLOW_ERR,
        _ => return Event::Unknown(code),
    };
    // SAFETY: By the safety requirement, each has the argument of its counterpart.
    match unsafe { decode_roce(same as u8, argument) } {
        Event::SrqLimit(SrqId(index)) => Event::SrqLimit(SrqId(index.wrapping_add(first_srq_id))),
        Event::SrqEmpty(SrqId(index)) => Event::SrqEmpty(SrqId(index.wrapping_add(first_srq_id))),
        other => other,
    }
}

/// Decodes the arguments of qed's `affiliated_event` callback.
///
/// # Safety
///
/// `argument` must point to a `u16` if `code` is one of the two SRQ events, and to a `regpair`
/// otherwise.
pub(crate) unsafe fn decode_roce(code: u8, argument: *mut c_void) -> Event {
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
