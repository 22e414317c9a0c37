// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An open device, and the queries on it.

use core::ffi::{c_int, c_void};
use core::ptr::{null_mut, NonNull};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use crate::command::Creation;
use crate::error::{self, check};
use crate::release::{self, Release};
use crate::{cq, domain, fatal, mr, poll, post, qp, srq, DeviceFile, Errno, Provider, Result};

/// What `ibv_query_device` returns.
pub type DeviceAttributes = sys::ibv_device_attr;

/// The `atomic_cap` of a device without atomic operations.
pub const ATOMIC_NONE: sys::ibv_atomic_cap = sys::IBV_ATOMIC_NONE;

/// The addresses of the open contexts. A provider can keep a handle of an object for longer.
static OPEN: Mutex<Vec<usize>> = Mutex::new(Vec::new());

fn open_contexts() -> impl core::ops::DerefMut<Target = Vec<usize>> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `command` if `context` is open, and keeps it so meanwhile.
pub(crate) fn if_open(context: *mut sys::ibv_context, command: impl FnOnce()) {
    let open = open_contexts();
    if open.contains(&context.addr()) {
        command();
    }
}

fn note_open(context: *mut sys::ibv_context) -> Result {
    let mut open = open_contexts();
    open.try_reserve(1)?;
    // With the check, `push` has no way to abort.
    error::require(open.len() < open.capacity(), Errno::NO_MEMORY)?;
    open.push(context.addr());
    Ok(())
}

/// The command that opens a context.
pub struct Open<'a> {
    header: *mut sys::verbs_context,
    file: c_int,
    is_iwarp: bool,
    creation: Creation,
    // Invariant, so that the commands of two calls cannot be exchanged.
    _call: core::marker::PhantomData<fn(&'a ()) -> &'a ()>,
}

impl Open<'_> {
    /// Has the kernel create the context.
    pub fn execute<const N: usize, const M: usize, R: From<[u8; M]>>(
        &mut self,
        request: impl Into<[u8; N]>,
    ) -> Result<R> {
        // SAFETY: `open` makes this command only with a header that libibverbs has initialized, and
        // frees that only after the command. `execute` passes buffers of the sizes that it gives.
        self.creation.execute(request, |a, b, c, d| unsafe {
            release::get_context(self.header, (a, b), (c, d))
        })
    }

    /// Whether the device speaks iWARP.
    pub fn is_iwarp(&self) -> bool {
        self.is_iwarp
    }

    /// The context's file.
    pub fn file(&self) -> DeviceFile<'_> {
        // SAFETY: libibverbs has given `open` the file of this context, and closes it only after
        // the command, which the result borrows, is gone.
        unsafe { DeviceFile::new(self.file) }
    }
}

/// The end of what libibverbs allocates with `calloc`. That starts with a `verbs_context`, whose
/// size depends on the release, and whose last member is the header.
#[repr(C)]
struct Context<P> {
    header: sys::ibv_context,
    /// Whether the program has read `IBV_EVENT_DEVICE_FATAL`.
    failed: AtomicBool,
    provider: P,
}

fn container<P>(context: *mut sys::ibv_context) -> *mut Context<P> {
    context.cast()
}

/// # Safety
///
/// `context` must be one that `P` opened, and stay open during `'a`.
pub(crate) unsafe fn provider<'a, P: Provider>(context: *mut sys::ibv_context) -> &'a P {
    // SAFETY: The caller promises an open context of `P`. `open` allocated that inside a
    // `Context<P>` and wrote the provider, which only `close` drops.
    unsafe { &(*container(context)).provider }
}

/// Whether the program has read `IBV_EVENT_DEVICE_FATAL`.
///
/// # Safety
///
/// As for [`provider`].
#[inline]
pub(crate) unsafe fn has_failed<P: Provider>(context: *mut sys::ibv_context) -> bool {
    // SAFETY: The caller promises an open context of `P`. `open` allocated that inside a zeroed
    // `Context<P>`, and zero is a valid flag.
    unsafe { (*container::<P>(context)).failed.load(Relaxed) }
}

fn operations<P: Provider>() -> sys::verbs_context_ops {
    let mut operations = sys::verbs_context_ops {
        free_context: Some(close::<P>),
        async_event: Some(event::<P>),
        query_device_ex: Some(query_device::<P>),
        query_port: Some(query_port),
        ..Default::default()
    };
    domain::install(&mut operations);
    mr::install(&mut operations);
    cq::install::<P>(&mut operations);
    poll::install::<P::Cq>(&mut operations);
    qp::install::<P>(&mut operations);
    srq::install::<P>(&mut operations);
    post::install::<P>(&mut operations);
    operations
}

/// Takes over `file`, and closes it on failure.
pub(crate) unsafe extern "C" fn open<P: Provider>(
    device: *mut sys::ibv_device,
    file: c_int,
    _private: *mut c_void,
) -> *mut sys::verbs_context {
    const { assert!(align_of::<Context<P>>() == align_of::<sys::verbs_context>()) };
    let offset = Release::loader().context_offset();
    let bytes = offset.wrapping_add(size_of::<Context<P>>());
    // SAFETY: libibverbs passes a live device and its open file. It allocates `bytes` with `calloc`,
    // which has room for a `Context<P>` at `offset`, aligned by the assertion. No other thread has
    // that memory before we return.
    error::pointer(|| unsafe {
        let header =
            sys::_verbs_init_and_alloc_context(device, file, bytes, null_mut(), P::DRIVER_ID);
        let header = NonNull::new(header.cast::<sys::verbs_context>())
            .ok_or_else(Errno::last)?
            .as_ptr();
        let context = header.byte_add(offset).cast::<Context<P>>();
        let mut command = Open {
            _call: core::marker::PhantomData,
            header,
            file,
            is_iwarp: (*device).transport_type == sys::IBV_TRANSPORT_IWARP,
            creation: Creation::default(),
        };
        let opened = P::open(&mut command);
        let provider = command
            .creation
            .complete(opened, || 0)
            .and_then(|provider| note_open(context.cast()).and(Ok(provider)))
            .inspect_err(|_| free(context))?;
        (&raw mut (*context).provider).write(provider);
        release::set_operations(header, operations::<P>());
        Ok(header)
    })
}

/// # Safety
///
/// `context` must come from `open`, hold no provider, and not be used afterwards.
unsafe fn free<P>(context: *mut Context<P>) {
    // SAFETY: The caller promises a context from `open`, so libibverbs has initialized it in memory
    // from `calloc`, and that nothing uses it afterwards.
    unsafe {
        let start = context.byte_sub(Release::loader().context_offset());
        sys::verbs_uninit_context(start.cast());
        libc::free(start.cast());
    }
}

unsafe extern "C" fn close<P: Provider>(context: *mut sys::ibv_context) {
    open_contexts().retain(|&open| open != context.addr());
    let context = container::<P>(context);
    // SAFETY: libibverbs calls this once, for a context that `open` returned and so has a provider.
    // By the verbs contract no call uses it from then on.
    unsafe {
        (&raw mut (*context).provider).drop_in_place();
        free(context);
    }
}

/// Sees each asynchronous event before the program does.
unsafe extern "C" fn event<P: Provider>(
    context: *mut sys::ibv_context,
    event: *mut sys::ibv_async_event,
) {
    // SAFETY: libibverbs passes a context that it got from `open::<P>` and has not closed, and the
    // event that it has just read.
    unsafe {
        if (*event).event_type == sys::IBV_EVENT_DEVICE_FATAL {
            (*container::<P>(context)).failed.store(true, Relaxed);
            fatal::replace_data_path::<P>(context);
        }
    }
}

pub(crate) unsafe extern "C" fn query_device<P: Provider>(
    context: *mut sys::ibv_context,
    input: *const sys::ibv_query_device_ex_input,
    attributes: *mut sys::ibv_device_attr_ex,
    bytes: usize,
) -> c_int {
    // SAFETY: By the verbs contract the context is an open one of `P`, `input` is null or readable,
    // and `attributes` has `bytes` of room. The command fails unless that covers `orig_attr`, which
    // it then initializes.
    error::code(|| unsafe {
        let mut response = sys::ib_uverbs_ex_query_device_resp::default();
        let mut size = size_of_val(&response);
        check(sys::ibv_cmd_query_device_any(
            context,
            input,
            attributes,
            bytes,
            &mut response,
            &mut size,
        ))?;
        provider::<P>(context).describe(&mut (*attributes).orig_attr, response.base.fw_ver);
        // Programs take it for a C string.
        let [.., last] = &mut (*attributes).orig_attr.fw_ver;
        *last = 0;
        Ok(())
    })
}

unsafe extern "C" fn query_port(
    context: *mut sys::ibv_context,
    port: u8,
    attributes: *mut sys::ibv_port_attr,
) -> c_int {
    let mut request = sys::ibv_query_port::default();
    let bytes = size_of_val(&request);
    // SAFETY: By the verbs contract the context is open and `attributes` is writable. `request` is
    // a local of `bytes`.
    unsafe { sys::ibv_cmd_query_port(context, port, attributes, &mut request, bytes) }
}
