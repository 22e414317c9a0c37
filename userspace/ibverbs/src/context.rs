// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An open device, and the queries on it.

use core::ffi::{c_int, c_void};
use core::mem::offset_of;
use core::ptr::NonNull;

use crate::command::Creation;
use crate::error::{self, check};
use crate::fatal::Health;
use crate::{cq, domain, mr, poll, post, qp, srq, DeviceFile, Errno, Provider, Result};

/// What `ibv_query_device` returns.
pub type DeviceAttributes = sys::ibv_device_attr;

/// The command that opens a context.
pub struct Open {
    header: *mut sys::verbs_context,
    file: c_int,
    creation: Creation,
}

impl Open {
    /// Has the kernel create the context.
    pub fn execute<const N: usize, const M: usize, R: From<[u8; M]>>(
        &mut self,
        request: impl Into<[u8; N]>,
    ) -> Result<R> {
        // SAFETY: The header is initialized, and `execute` passes buffers of the sizes that it says.
        self.creation.execute(request, |a, b, c, d| unsafe {
            sys::get_context(self.header, a, b, c, d)
        })
    }

    /// The context's file.
    pub fn file(&self) -> DeviceFile<'_> {
        // SAFETY: The file is open for as long as the command lives.
        unsafe { DeviceFile::new(self.file) }
    }
}

/// libibverbs allocates this with `calloc`, and sets up the header.
#[repr(C)]
struct Context<P> {
    header: sys::verbs_context,
    provider: P,
    health: Health,
}

fn container<P>(context: *mut sys::ibv_context) -> *mut Context<P> {
    context
        .wrapping_byte_sub(offset_of!(sys::verbs_context, context))
        .cast()
}

/// # Safety
///
/// `context` must be one that `P` opened, and stay open during `'a`.
pub(crate) unsafe fn provider<'a, P: Provider>(context: *mut sys::ibv_context) -> &'a P {
    // SAFETY: `open` made it as part of a `Context<P>`, and wrote the provider.
    unsafe { &(*container(context)).provider }
}

/// # Safety
///
/// As for [`provider`].
pub(crate) unsafe fn health<'a, P: Provider>(context: *mut sys::ibv_context) -> &'a Health {
    // SAFETY: `open` made it as part of a `Context<P>`, and wrote the health.
    unsafe { &(*container::<P>(context)).health }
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
    const { assert!(align_of::<Context<P>>() <= align_of::<libc::max_align_t>()) };
    let (bytes, header_offset) = (size_of::<Context<P>>(), core::ptr::null_mut());
    // SAFETY: The verbs contract. The allocation is ours alone, and large enough and aligned for a
    // `Context<P>`.
    error::pointer(|| unsafe {
        let context =
            sys::_verbs_init_and_alloc_context(device, file, bytes, header_offset, P::DRIVER_ID);
        let context = NonNull::new(context.cast::<Context<P>>())
            .ok_or_else(Errno::last)?
            .as_ptr();
        let header = &raw mut (*context).header;
        let mut command = Open {
            header,
            file,
            creation: Creation::default(),
        };
        let opened = Health::new().and_then(|health| Ok((P::open(&mut command)?, health)));
        let (provider, health) = command
            .creation
            .settle(opened, || 0)
            .inspect_err(|_| free(context))?;
        (&raw mut (*context).provider).write(provider);
        (&raw mut (*context).health).write(health);
        sys::verbs_set_ops(header, &operations::<P>());
        Ok(context)
    })
}

/// # Safety
///
/// `context` must come from `open`, hold no provider, and not be used afterwards.
unsafe fn free<P>(context: *mut Context<P>) {
    // SAFETY: The caller's promise.
    unsafe {
        sys::verbs_uninit_context(&raw mut (*context).header);
        libc::free(context.cast());
    }
}

unsafe extern "C" fn close<P: Provider>(context: *mut sys::ibv_context) {
    let context = container::<P>(context);
    // SAFETY: The verbs contract: the context is ours, and is not used again.
    unsafe {
        (&raw mut (*context).provider).drop_in_place();
        (&raw mut (*context).health).drop_in_place();
        free(context);
    }
}

/// Sees each asynchronous event before the program does.
unsafe extern "C" fn event<P: Provider>(
    context: *mut sys::ibv_context,
    event: *mut sys::ibv_async_event,
) {
    // SAFETY: The verbs contract.
    unsafe {
        if (*event).event_type == sys::IBV_EVENT_DEVICE_FATAL {
            health::<P>(context).fail::<P>(context);
        }
    }
}

pub(crate) unsafe extern "C" fn query_device<P: Provider>(
    context: *mut sys::ibv_context,
    input: *const sys::ibv_query_device_ex_input,
    attributes: *mut sys::ibv_device_attr_ex,
    bytes: usize,
) -> c_int {
    // SAFETY: The verbs contract. The command fails unless there is room for `orig_attr`, which it
    // then initializes.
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
    // SAFETY: The verbs contract, and the request has that size.
    unsafe { sys::ibv_cmd_query_port(context, port, attributes, &mut request, bytes) }
}
