// SPDX-License-Identifier: GPL-2.0

//! The tracepoints, which `include/qedr_rs_trace.h` declares.

use crate::{
    event::{Event, QpEvent},
    iwarp::event::ConnectionEvent,
    qp_attr::State,
};
use core::ptr;
use kernel::{device::Device, prelude::*};

/// `Device` is a transparent wrapper.
#[inline]
fn raw_device(device: &Device) -> *const raw::device {
    ptr::from_ref(device).cast()
}

#[inline]
pub(crate) fn command(device: &Device, command: &CStr, object: u32, status: c_int) {
    // SAFETY: The pointers are from references, and the tracepoint copies what it keeps.
    unsafe {
        raw::qedr_rs_trace_command(raw_device(device), command.as_char_ptr(), object, status)
    };
}

pub(crate) fn qp_state(device: &Device, qp: u32, from: State, to: State) {
    let [from, to] = [from, to].map(|state| match state {
        State::Reset => c"RESET",
        State::Init => c"INIT",
        State::Rtr => c"RTR",
        State::Rts => c"RTS",
        State::Sqd => c"SQD",
        State::Error => c"ERR",
    });
    // SAFETY: The pointers are from references, and the tracepoint copies what it keeps.
    unsafe {
        raw::qedr_rs_trace_qp_state(raw_device(device), qp, from.as_char_ptr(), to.as_char_ptr())
    };
}

pub(crate) fn event(device: &Device, event: Event) {
    let (name, handle) = match event {
        Event::CqOverflow(handle) => (c"cq_overflow", handle),
        Event::CqError(handle) => (c"cq_error", handle),
        Event::Qp(handle, QpEvent::CommEst) => (c"qp_established", handle),
        Event::Qp(handle, QpEvent::SqDrained) => (c"qp_drained", handle),
        Event::Qp(handle, QpEvent::LastWqeReached) => (c"qp_last_wqe", handle),
        Event::Qp(handle, QpEvent::InvalidRequest) => (c"qp_invalid_request", handle),
        Event::Qp(handle, QpEvent::AccessError) => (c"qp_access_error", handle),
        Event::Qp(handle, QpEvent::Catastrophic) => (c"qp_catastrophic", handle),
        Event::SrqLimit(id) => (c"srq_limit", id.0.into()),
        Event::SrqEmpty(id) => (c"srq_empty", id.0.into()),
        Event::Unknown(code) => (c"unknown", code.into()),
    };
    named_event(device, name, handle);
}

pub(crate) fn connection(device: &Device, handle: u64, event: &ConnectionEvent<'_>) {
    let name = match event {
        ConnectionEvent::Established(_) => c"qp_established",
        ConnectionEvent::Failed(..) => c"qp_not_established",
        ConnectionEvent::Disconnected(_) => c"qp_disconnected",
        ConnectionEvent::CqOverflow => c"qp_cq_overflow",
        ConnectionEvent::Closed(_) => c"qp_closed",
    };
    named_event(device, name, handle);
}

fn named_event(device: &Device, name: &CStr, handle: u64) {
    // SAFETY: The pointers are from references, and the tracepoint copies what it keeps.
    unsafe { raw::qedr_rs_trace_event(raw_device(device), name.as_char_ptr(), handle) };
}
