// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Extended polling: the calls from `ibv_start_poll` to `ibv_end_poll`.
//!
//! Between those the thread is in the CQ's *section*, which covers the current completion. The ring's
//! lock is taken only within each call, so that other verbs never wait for the program.

use core::ffi::c_int;

use super::{CompletionQueue, Completions, CqObject, WorkCompletion};
use crate::{context, Provider};

type Header = *mut sys::ibv_cq_ex;

/// The place of the current completion, until it is filled.
impl Completions for Option<&mut WorkCompletion> {
    #[inline]
    fn has_room(&self) -> bool {
        self.is_some()
    }

    #[inline]
    fn push(&mut self, completion: WorkCompletion) {
        if let Some(current) = self.take() {
            *current = completion;
        }
    }
}

/// Fills in the extended polling calls.
pub(crate) fn extend<P: Provider>(cq: &mut sys::ibv_cq_ex) {
    macro_rules! readers {
        ($($reader:ident -> $type:ty = $read:expr;)*) => {$(
            unsafe extern "C" fn $reader<T: CompletionQueue>(cq: Header) -> $type {
                let read: fn(&WorkCompletion) -> $type = $read;
                // SAFETY: By the verbs contract the calling thread is in the CQ's section.
                read(unsafe { CqObject::<T>::of(cq).current.held() })
            }
            cq.$reader = Some($reader::<P::Cq>);
        )*};
    }
    readers! {
        read_opcode -> u32 = |wc| wc.opcode;
        read_byte_len -> u32 = |wc| wc.byte_len;
        read_qp_num -> u32 = |wc| wc.qp_num;
        read_vendor_err -> u32 = |wc| wc.vendor_err;
        read_imm_data -> u32 = |wc| wc.imm_data;
        read_wc_flags -> u32 = |wc| wc.wc_flags;
        read_src_qp -> u32 = |wc| wc.src_qp;
        read_slid -> u32 = |_| 0;
        read_sl -> u8 = |_| 0;
        read_dlid_path_bits -> u8 = |_| 0;
    }
    cq.start_poll = Some(start_poll::<P>);
    cq.next_poll = Some(next_poll::<P::Cq>);
    cq.end_poll = Some(end_poll::<P::Cq>);
}

unsafe extern "C" fn start_poll<P: Provider>(
    header: Header,
    asked: *mut sys::ibv_poll_cq_attr,
) -> c_int {
    // SAFETY: By the verbs contract the CQ is a live one of `P`, whose context is open, and `asked` is
    // readable.
    unsafe {
        if (*asked).comp_mask != 0 {
            return libc::EINVAL;
        }
        let failed = context::has_failed::<P>((*header).context);
        match !failed && CqObject::<P::Cq>::of(header).next_cqe.is_empty::<P::Cq>() {
            true => libc::ENOENT,
            false => enter::<P::Cq>(header, failed),
        }
    }
}

/// Starts the section, and stays in it if there is a completion. It is apart from [`start_poll`] so
/// that an empty poll saves no registers.
#[inline(never)]
unsafe extern "C" fn enter<T: CompletionQueue>(header: Header, device_failed: bool) -> c_int {
    // SAFETY: `start_poll` passes a live CQ of ours, and after `enter` this thread is in its
    // section. By the verbs contract the program ends that only after a success.
    unsafe {
        let cq = CqObject::<T>::of(header);
        if device_failed {
            cq.with(T::flush_all);
        }
        if !cq.current.enter() {
            return libc::EBUSY;
        }
        let code = next_poll::<T>(header);
        if code != 0 {
            end_poll::<T>(header);
        }
        code
    }
}

unsafe extern "C" fn next_poll<T: CompletionQueue>(header: Header) -> c_int {
    // SAFETY: By the verbs contract the calling thread is in the CQ's section, which covers `current`
    // and these two fields of the header. This is a poll, which the program makes from outside the queue.
    unsafe {
        let cq = CqObject::<T>::of(header);
        let current = cq.current.held();
        let mut place = Some(&mut *current);
        cq.queue.polling(|queue| {
            queue.poll(&mut place);
            // A classic poll may come before the section ends.
            cq.next_cqe.suspend();
        });
        if place.is_some() {
            return libc::ENOENT;
        }
        ((*header).wr_id, (*header).status) = (current.wr_id, current.status);
        0
    }
}

unsafe extern "C" fn end_poll<T: CompletionQueue>(cq: Header) {
    // SAFETY: By the verbs contract the calling thread is in the CQ's section, which ends here. This is
    // part of a poll, which the program makes from outside the queue.
    unsafe {
        let cq = CqObject::<T>::of(cq);
        cq.queue.polling(|queue| {
            queue.report();
            cq.next_cqe.update(queue);
        });
        cq.current.leave();
    }
}
