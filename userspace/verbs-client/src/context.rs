// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An open device with one protection domain, and its events.

use crate::{done, is_readable, made, offered, ObjectId};
use std::{
    ffi::{CStr, OsStr},
    io,
    mem::MaybeUninit,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    rc::Rc,
    slice,
    time::Duration,
};

/// # Invariants
///
/// `raw` is an open context, and `pd` is null or a domain of it. This value owns both.
struct Open {
    raw: *mut sys::ibv_context,
    pd: *mut sys::ibv_pd,
}

impl Drop for Open {
    fn drop(&mut self) {
        // SAFETY: By the type invariant. Whatever was made from them has been dropped.
        unsafe {
            if !self.pd.is_null() {
                sys::ibv_dealloc_pd(self.pd);
            }
            sys::ibv_close_device(self.raw);
        }
    }
}

/// An `enum ibv_event_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventKind(u32);

#[allow(missing_docs)]
impl EventKind {
    pub const CQ_ERROR: Self = Self(sys::IBV_EVENT_CQ_ERR);
    pub const QP_FATAL: Self = Self(sys::IBV_EVENT_QP_FATAL);
    pub const QP_ACCESS_ERROR: Self = Self(sys::IBV_EVENT_QP_ACCESS_ERR);
    pub const ESTABLISHED: Self = Self(sys::IBV_EVENT_COMM_EST);
    pub const LAST_WQE: Self = Self(sys::IBV_EVENT_QP_LAST_WQE_REACHED);
    pub const SRQ_LIMIT: Self = Self(sys::IBV_EVENT_SRQ_LIMIT_REACHED);
}

/// An asynchronous event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// What happened.
    pub kind: EventKind,
    /// To what. It means nothing in an event of the port.
    pub object: ObjectId,
}

/// A counted reference to an open device.
#[derive(Clone)]
pub struct Context(Rc<Open>);

impl Context {
    /// Opens a device. The error is `NotFound` if libibverbs does not list it, and `Unsupported` if
    /// it is not one of qedr's: other providers may follow a request's addresses without its key.
    pub fn open(name: &str) -> io::Result<Self> {
        let mut count = 0;
        // SAFETY: The list has `count` live devices until it is freed. An open one outlives it.
        let raw = unsafe {
            let list = made(sys::ibv_get_device_list(&mut count))?;
            let mut devices = slice::from_raw_parts(list, count as usize).iter();
            let found = devices.find(|&&device| {
                CStr::from_ptr(sys::ibv_get_device_name(device)).to_bytes() == name.as_bytes()
            });
            let raw = found.map(|&device| made(sys::ibv_open_device(device)));
            sys::ibv_free_device_list(list);
            raw.ok_or(io::ErrorKind::NotFound)??
        };
        // INVARIANT: Both are new.
        let mut open = Open {
            raw,
            pd: std::ptr::null_mut(),
        };
        // SAFETY: The context is open.
        open.pd = made(unsafe { sys::ibv_alloc_pd(raw) })?;
        let context = Self(Rc::new(open));
        let library = context.provider()?;
        let is_qedr = library
            .file_name()
            .is_some_and(|name| name.as_bytes().starts_with(b"libqedr"));
        is_qedr
            .then_some(context)
            .ok_or(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn raw(&self) -> *mut sys::ibv_context {
        self.0.raw
    }

    pub(crate) fn pd(&self) -> *mut sys::ibv_pd {
        self.0.pd
    }

    pub(crate) fn operations(&self) -> sys::ibv_context_ops {
        // SAFETY: The context is open. A provider changes its table only while an event is read, and no
        // other thread has the context.
        unsafe { (*self.0.raw).ops }
    }

    /// Whether the device speaks iWARP, so that only rdma_cm can connect its QPs.
    pub fn is_iwarp(&self) -> bool {
        // SAFETY: An open context keeps its device.
        unsafe { (*(*self.0.raw).device).transport_type == sys::IBV_TRANSPORT_IWARP }
    }

    /// The library that libibverbs chose for the device.
    pub fn provider(&self) -> io::Result<PathBuf> {
        let function = offered(self.operations().poll_cq)? as *const libc::c_void;
        let mut info = MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: After a success `info` is set, and its name lasts while the library is loaded.
        let name = unsafe {
            if libc::dladdr(function, info.as_mut_ptr()) == 0 {
                return Err(io::ErrorKind::NotFound.into());
            }
            CStr::from_ptr(info.assume_init().dli_fname)
        };
        Ok(OsStr::from_bytes(name.to_bytes()).into())
    }

    /// Waits for the next event, and acknowledges it.
    pub fn event(&self, patience: Duration) -> io::Result<Option<Event>> {
        let mut event = sys::ibv_async_event::default();
        // SAFETY: The context is open. The union was zeroed, and any bits make an address.
        unsafe {
            if !is_readable((*self.0.raw).async_fd, patience) {
                return Ok(None);
            }
            done(sys::ibv_get_async_event(self.0.raw, &mut event))?;
            sys::ibv_ack_async_event(&mut event);
            Ok(Some(Event {
                kind: EventKind(event.event_type),
                object: ObjectId(event.element.qp.addr()),
            }))
        }
    }
}
