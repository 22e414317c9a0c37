// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An open device, and the queries on it.

use core::ffi::{c_int, c_void};
use core::mem::offset_of;

use crate::command::Creation;
use crate::error::{self, check};
use crate::object::{Blank, Object};
use crate::{cq, domain, mr, poll, post, qp, srq, DeviceFile, Provider, Result};

/// What `ibv_query_device` returns.
pub type DeviceAttributes = sys::ibv_device_attr;

/// The command that opens a context.
pub struct Open {
    header: *mut sys::verbs_context,
    file: DeviceFile,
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
            sys::ibv_cmd_get_context(self.header, a, b, c, d)
        })
    }

    /// The context's file.
    pub fn file(&self) -> DeviceFile {
        self.file
    }
}

fn header_of(context: *mut sys::ibv_context) -> *mut sys::verbs_context {
    context
        .wrapping_byte_sub(offset_of!(sys::verbs_context, context))
        .cast()
}

/// # Safety
///
/// `context` must be one that `P` opened, and stay open during `'a`.
pub(crate) unsafe fn provider<'a, P: Provider>(context: *mut sys::ibv_context) -> &'a P {
    // SAFETY: `open` made it as part of such an object.
    unsafe { Object::<sys::verbs_context, P>::of(header_of(context)) }
}

fn operations<P: Provider>() -> sys::verbs_context_ops {
    let mut operations = sys::verbs_context_ops {
        free_context: Some(close::<P>),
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
    // SAFETY: The verbs contract. The header is a new one, which `verbs_init_context` sets up and
    // `verbs_uninit_context` takes down. Either closes the file when it gives up.
    error::pointer(|| unsafe {
        let blank = Blank::<sys::verbs_context, P>::new().inspect_err(|_| _ = libc::close(file))?;
        let header = blank.header();
        check(sys::verbs_init_context(header, device, file, P::DRIVER_ID))?;
        let mut command = Open {
            header,
            file: DeviceFile(file),
            creation: Creation::default(),
        };
        let opened = P::open(&mut command);
        let provider = command
            .creation
            .settle(opened, || 0)
            .inspect_err(|_| sys::verbs_uninit_context(header))?;
        sys::verbs_set_ops(header, &operations::<P>());
        Ok(blank.finish(provider))
    })
}

unsafe extern "C" fn close<P: Provider>(context: *mut sys::ibv_context) {
    // SAFETY: The verbs contract: the context is ours, and is not used again.
    unsafe {
        sys::verbs_uninit_context(header_of(context));
        Object::<sys::verbs_context, P>::release(header_of(context));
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
