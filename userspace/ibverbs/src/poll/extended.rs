// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Extended polling: the calls from `ibv_start_poll` to `ibv_end_poll`.

use core::ffi::c_int;

use super::{CompletionQueue, CqObject, WorkCompletion};

/// Fills in the extended polling calls.
pub(crate) fn extend<T: CompletionQueue>(cq: &mut sys::ibv_cq_ex) {
    macro_rules! readers {
        ($($reader:ident -> $type:ty = $($field:ident).+;)*) => {$(
            unsafe extern "C" fn $reader<T: CompletionQueue>(cq: *mut sys::ibv_cq_ex) -> $type {
                // SAFETY: The verbs contract: the calling thread is in the CQ's section.
                unsafe { (*CqObject::<T>::of(cq).current.get()).$($field).+.into() }
            }
            cq.$reader = Some($reader::<T>);
        )*};
    }
    readers! {
        read_opcode -> u32 = opcode;
        read_vendor_err -> u32 = vendor_err;
        read_byte_len -> u32 = byte_len;
        read_imm_data -> u32 = __bindgen_anon_1.imm_data;
        read_qp_num -> u32 = qp_num;
        read_src_qp -> u32 = src_qp;
        read_wc_flags -> u32 = wc_flags;
        read_slid -> u32 = slid;
        read_sl -> u8 = sl;
        read_dlid_path_bits -> u8 = dlid_path_bits;
    }
    cq.start_poll = Some(start_poll::<T>);
    cq.next_poll = Some(next_poll::<T>);
    cq.end_poll = Some(end_poll::<T>);
}

unsafe extern "C" fn start_poll<T: CompletionQueue>(
    header: *mut sys::ibv_cq_ex,
    asked: *mut sys::ibv_poll_cq_attr,
) -> c_int {
    // SAFETY: The verbs contract. A section of a lock that is not needed starts by itself.
    unsafe {
        let cq = CqObject::<T>::of(header);
        if (*asked).comp_mask == 0 {
            if cq.watch.is_empty() {
                return libc::ENOENT;
            }
            if cq.queue.is_unneeded()
                && cq
                    .queue
                    .held()
                    .next_quickly(|completion| show(cq, completion))
            {
                return 0;
            }
        }
        start_slowly::<T>(header, asked)
    }
}

#[inline(never)]
unsafe extern "C" fn start_slowly<T: CompletionQueue>(
    cq: *mut sys::ibv_cq_ex,
    asked: *mut sys::ibv_poll_cq_attr,
) -> c_int {
    // SAFETY: The verbs contract, and this thread is in the section after `enter`. The program
    // ends it only after a success.
    unsafe {
        if (*asked).comp_mask != 0 {
            return libc::EINVAL;
        }
        CqObject::<T>::of(cq).queue.enter();
        let code = next_poll::<T>(cq);
        if code != 0 {
            end_poll::<T>(cq);
        }
        code
    }
}

/// Makes a completion the current one.
///
/// # Safety
///
/// The calling thread must be in the CQ's section, which also covers `current` and these two fields
/// of the header.
#[inline(always)]
unsafe fn show<T>(cq: &CqObject<T>, completion: WorkCompletion) {
    // SAFETY: The caller's promise.
    unsafe {
        let (from, to) = (completion.into_c(), &mut *cq.current.get());
        ((*cq.header()).wr_id, (*cq.header()).status) = (from.wr_id, from.status);
        (to.opcode, to.vendor_err, to.byte_len) = (from.opcode, from.vendor_err, from.byte_len);
        (to.__bindgen_anon_1, to.wc_flags) = (from.__bindgen_anon_1, from.wc_flags);
        (to.qp_num, to.src_qp) = (from.qp_num, from.src_qp);
    }
}

unsafe extern "C" fn next_poll<T: CompletionQueue>(header: *mut sys::ibv_cq_ex) -> c_int {
    // SAFETY: The verbs contract: the calling thread is in the CQ's section.
    unsafe {
        let cq = CqObject::<T>::of(header);
        if cq
            .queue
            .held()
            .next_quickly(|completion| show(cq, completion))
        {
            return 0;
        }
        next_slowly::<T>(header)
    }
}

#[inline(never)]
unsafe extern "C" fn next_slowly<T: CompletionQueue>(header: *mut sys::ibv_cq_ex) -> c_int {
    // SAFETY: The verbs contract: the calling thread is in the CQ's section.
    unsafe {
        let cq = CqObject::<T>::of(header);
        if cq.queue.held().next(
            #[inline(always)]
            |completion| show(cq, completion),
        ) {
            0
        } else {
            libc::ENOENT
        }
    }
}

unsafe extern "C" fn end_poll<T: CompletionQueue>(cq: *mut sys::ibv_cq_ex) {
    // SAFETY: The verbs contract: the calling thread is in the CQ's section.
    unsafe {
        let cq = CqObject::<T>::of(cq);
        let queue = cq.queue.held();
        cq.watch.follow(queue);
        queue.report();
        cq.queue.leave();
    }
}
