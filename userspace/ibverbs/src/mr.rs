// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Memory regions and windows. The kernel does all the work.

use core::ffi::{c_int, c_void};
use std::sync::{Mutex, PoisonError};

use crate::command::plain;
use crate::error::{self, check};
use crate::object::{Object, UninitObject};
use crate::{Domain, Result};

/// An object that keeps its domain alive. A region can move to another.
type InDomain<H> = Object<H, Mutex<Domain>>;

pub(crate) fn install(operations: &mut sys::verbs_context_ops) {
    operations.reg_mr = Some(reg_mr);
    operations.reg_dmabuf_mr = Some(reg_dmabuf_mr);
    operations.rereg_mr = Some(rereg_mr);
    operations.dereg_mr = Some(dereg_mr);
    operations.alloc_mw = Some(alloc_mw);
    operations.dealloc_mw = Some(dealloc_mw);
}

/// Makes an object in `pd`, whose header `create` fills.
///
/// # Safety
///
/// `pd` must be a live one of this provider.
unsafe fn create<H: Default + Copy, C>(
    pd: *mut sys::ibv_pd,
    create: impl FnOnce(*mut H) -> Result,
) -> *mut C {
    error::pointer(|| {
        let uninit = UninitObject::<H, Mutex<Domain>>::new()?;
        create(uninit.header())?;
        // SAFETY: The caller promises that `pd` is a live one of this provider.
        Ok(uninit.finish(Mutex::new(unsafe { Domain::of(pd) })))
    })
}

unsafe extern "C" fn reg_mr(
    pd: *mut sys::ibv_pd,
    start: *mut c_void,
    bytes: usize,
    iova: u64,
    access: c_int,
) -> *mut sys::ibv_mr {
    // SAFETY: By the verbs contract the PD is a live one of ours. `create` passes a header that it
    // keeps allocated and to itself, and `plain` buffers of the sizes that it gives. Only the
    // kernel follows `start`, and it checks the range.
    unsafe {
        create(pd, |mr| {
            plain(|a, b, c, d| sys::ibv_cmd_reg_mr(pd, start, bytes, iova, access, mr, a, b, c, d))
        })
    }
}

unsafe extern "C" fn reg_dmabuf_mr(
    pd: *mut sys::ibv_pd,
    offset: u64,
    bytes: usize,
    iova: u64,
    file: c_int,
    access: c_int,
) -> *mut sys::ibv_mr {
    let no_attributes = core::ptr::null_mut();
    // SAFETY: By the verbs contract the PD is a live one of ours. `create` passes a header that it
    // keeps allocated and to itself. libibverbs takes null for no driver attributes.
    unsafe {
        create(pd, |mr| {
            check(sys::ibv_cmd_reg_dmabuf_mr(
                pd,
                offset,
                bytes,
                iova,
                file,
                access,
                mr,
                no_attributes,
            ))
        })
    }
}

unsafe extern "C" fn rereg_mr(
    mr: *mut sys::verbs_mr,
    flags: c_int,
    pd: *mut sys::ibv_pd,
    start: *mut c_void,
    bytes: usize,
    access: c_int,
) -> c_int {
    let (flags, iova) = (flags as u32, start.addr() as u64);
    // SAFETY: By the verbs contract the region is a live one of ours, and so is the PD if the flags name
    // it. `plain` passes buffers of the sizes that it gives. Only the kernel follows `start`.
    error::code(|| unsafe {
        plain(|a, b, c, d| {
            sys::ibv_cmd_rereg_mr(mr, flags, start, bytes, iova, access, pd, a, b, c, d)
        })?;
        if flags & sys::IBV_REREG_MR_CHANGE_PD != 0 {
            let domain = InDomain::<sys::verbs_mr>::of(mr).lock();
            *domain.unwrap_or_else(PoisonError::into_inner) = Domain::of(pd);
        }
        Ok(())
    })
}

unsafe extern "C" fn dereg_mr(mr: *mut sys::verbs_mr) -> c_int {
    // SAFETY: By the verbs contract the region is a live one of ours, and the program does not use
    // it after a successful destroy, so its reference is ours to release.
    error::code(|| unsafe {
        check(sys::ibv_cmd_dereg_mr(mr)).map(|()| InDomain::<sys::verbs_mr>::release(mr))
    })
}

unsafe extern "C" fn alloc_mw(pd: *mut sys::ibv_pd, kind: sys::ibv_mw_type) -> *mut sys::ibv_mw {
    // SAFETY: By the verbs contract the PD is a live one of ours. `create` passes a header that it
    // keeps allocated and to itself, and `plain` buffers of the sizes that it gives.
    unsafe {
        create(pd, |mw| {
            ensure!(
                kind != sys::IBV_MW_TYPE_1,
                UNSUPPORTED,
                "memory windows are of type 2, not 1"
            );
            ensure!(
                kind == sys::IBV_MW_TYPE_2,
                INVALID,
                "there is no memory window of type {kind}"
            );
            plain(|a, b, c, d| sys::ibv_cmd_alloc_mw(pd, kind, mw, a, b, c, d))
        })
    }
}

unsafe extern "C" fn dealloc_mw(mw: *mut sys::ibv_mw) -> c_int {
    // SAFETY: By the verbs contract the window is a live one of ours, and the program does not use
    // it after a successful destroy, so its reference is ours to release.
    error::code(|| unsafe {
        check(sys::ibv_cmd_dealloc_mw(mw)).map(|()| InDomain::<sys::ibv_mw>::release(mw))
    })
}
