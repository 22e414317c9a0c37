// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An SRQ, with the stand-ins for its kernel commands.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::{null_mut, NonNull};

use crate::{created, kernel, Bed, Cq, Receives};

/// A shared receive queue.
pub struct Srq {
    pub(crate) raw: *mut sys::ibv_srq,
    number: u16,
}

thread_local! {
    /// The number for the next SRQ.
    static NEXT_NUMBER: Cell<u16> = const { Cell::new(0) };
}

#[no_mangle]
unsafe extern "C" fn ibv_cmd_create_srq(pd: *mut sys::ibv_pd, srq: *mut sys::ibv_srq) -> c_int {
    // SAFETY: The provider passes its SRQ, and a domain that `ibv_alloc_pd` has filled in.
    unsafe { (*srq).context = (*pd).context };
    0
}

#[no_mangle]
unsafe extern "C" fn ibv_cmd_create_srq_ex(
    context: *mut sys::ibv_context,
    srq: *mut sys::ibv_srq,
    _: *mut sys::ibv_srq_init_attr_ex,
    _: *mut sys::ibv_create_xsrq,
    _: usize,
    response: *mut sys::ib_uverbs_create_srq_resp,
) -> c_int {
    // SAFETY: A qedr provider passes its SRQ, and a response whose own part starts with the number.
    unsafe {
        (*srq).context = context;
        kernel::driver_part(response).write(NEXT_NUMBER.get().to_ne_bytes());
    }
    0
}

#[no_mangle]
unsafe extern "C" fn ibv_cmd_destroy_srq(srq: *mut sys::ibv_srq) -> c_int {
    // SAFETY: `Srq::destroy` has put that there.
    unsafe { (*(*srq).srq_context.cast::<&mut dyn FnMut()>())() };
    0
}

impl Bed {
    /// Creates an XRC SRQ of depth one and number zero that completes into `cq`.
    pub fn xrc_srq(&self, cq: &Cq) -> Srq {
        self.create_srq(1, sys::IBV_SRQT_XRC, cq.raw, 0)
    }

    /// Creates an XRC SRQ with a number of its own.
    pub fn numbered_xrc_srq(&self, cq: &Cq, depth: u32) -> Srq {
        self.create_srq(depth, sys::IBV_SRQT_XRC, cq.raw, self.next_icid())
    }

    /// Creates a basic SRQ.
    pub fn srq(&self, depth: u32) -> Srq {
        self.create_srq(depth, sys::IBV_SRQT_BASIC, null_mut(), 0)
    }

    fn create_srq(&self, max_wr: u32, srq_type: u32, cq: *mut sys::ibv_cq, number: u16) -> Srq {
        NEXT_NUMBER.set(number);
        let mut attributes = sys::ibv_srq_init_attr_ex {
            attr: sys::ibv_srq_attr {
                max_wr,
                max_sge: 1,
                srq_limit: 0,
            },
            comp_mask: sys::IBV_SRQ_INIT_ATTR_TM - 1,
            srq_type,
            pd: self.pd,
            xrcd: NonNull::dangling().as_ptr(),
            cq,
            ..Default::default()
        };
        // SAFETY: The objects are alive, but for the XRC domain, which only the command would read.
        let srq = unsafe { self.extended().create_srq_ex.unwrap()(self.context, &mut attributes) };
        Srq {
            raw: created(srq).unwrap(),
            number,
        }
    }
}

impl Srq {
    /// Posts a receive, and returns the CQE that completes it on an XRC SRQ.
    #[inline(always)]
    pub fn receive(&self, receives: &mut Receives) -> Result<[u64; 4], c_int> {
        // SAFETY: The SRQ is alive, and the list owns its parts.
        let code = unsafe {
            (*(*self.raw).context).ops.post_srq_recv.unwrap()(
                self.raw,
                receives.list.as_mut_ptr(),
                &mut null_mut(),
            )
        };
        (code == 0).then_some(self.received(0)).ok_or(code)
    }

    /// The CQE that completes the receive `id` of an XRC SRQ.
    pub fn received(&self, id: u64) -> [u64; 4] {
        [id, 0, 0, (3 << 49) | (u64::from(self.number) << 32)]
    }

    /// Destroys it. `meanwhile` runs once the kernel has freed its number.
    pub fn destroy(self, mut meanwhile: &mut dyn FnMut()) {
        // SAFETY: The SRQ is alive, and is not used again.
        let code = unsafe {
            (*self.raw).srq_context = (&raw mut meanwhile).cast();
            sys::ibv_destroy_srq(self.raw)
        };
        assert_eq!(code, 0);
    }
}
