// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Just enough of libibverbs and librdmacm to connect RC QPs on one port, in one thread.
//!
//! Each object keeps alive those that it was made from. The only memory that gets a key is a
//! [`Region`], which Rust sees as atomics, so no work request can break an invariant.

mod cm;
mod context;
mod cq;
mod memory;
mod qp;
mod srq;

pub use cm::{Connection, Listener};
pub use context::{Context, Event, EventKind};
pub use cq::{Completion, Cq, Status};
pub use memory::{Region, Span, Window};
pub use qp::{Operation, Path, Qp, State, Work};
pub use srq::Srq;

use std::{ffi::c_int, io, time::Duration};

const PORT: u8 = 1;

/// Tells live objects apart, and names one in an [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectId(usize);

/// For the verbs that return null and set `errno`.
fn made<T>(object: *mut T) -> io::Result<*mut T> {
    match object.is_null() {
        true => Err(io::Error::last_os_error()),
        false => Ok(object),
    }
}

/// For those that return an errno, or -1 and set it.
fn done(code: c_int) -> io::Result<()> {
    match code {
        0 => Ok(()),
        1.. => Err(io::Error::from_raw_os_error(code)),
        _ => Err(io::Error::last_os_error()),
    }
}

/// An entry of the provider's table.
fn offered<F>(operation: Option<F>) -> io::Result<F> {
    operation.ok_or(io::ErrorKind::Unsupported.into())
}

fn is_readable(fd: c_int, patience: Duration) -> bool {
    let mut entry = libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    };
    let milliseconds = patience.as_millis().try_into().unwrap_or(c_int::MAX);
    // SAFETY: There is one entry.
    unsafe { libc::poll(&mut entry, 1, milliseconds) > 0 }
}
