// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Extended polling: the calls from `ibv_start_poll` to `ibv_end_poll`.
//!
//! Between those the thread is in the CQ's *section*, which covers the current completion. The ring's
//! lock is taken only within each call, so that other verbs never wait for the program.

use core::ffi::c_int;

use super::{CompletionQueue, CqObject, WorkCompletion};

type Header = *mut sys::ibv_cq_ex;

/// The completion that extended polling is at, besides the id and the status in the header.
#[derive(Default)]
pub(super) struct Current {
    opcode: u32,
    length: u32,
    /// The QP's number, and above it [`DETAILED`].
    qp: u64,
    details: Details,
}

/// Says that the details are this completion's. Most have none, and are spared writing them.
const DETAILED: u64 = 1 << 32;

#[derive(Clone, Copy, Default, PartialEq)]
struct Details {
    syndrome: u32,
    data: u32,
    flags: u32,
    source: u32,
}

impl Current {
    fn details(&self) -> Details {
        if self.qp & DETAILED != 0 {
            self.details
        } else {
            Details::default()
        }
    }
}

/// Fills in the extended polling calls. `threaded` must be what [`CqData::new`](super::CqData::new)
/// gets.
pub(crate) fn extend<T: CompletionQueue>(cq: &mut sys::ibv_cq_ex, threaded: bool) {
    macro_rules! readers {
        ($($reader:ident -> $type:ty = $read:expr;)*) => {$(
            unsafe extern "C" fn $reader<T: CompletionQueue>(cq: Header) -> $type {
                let read: fn(&Current) -> $type = $read;
                // SAFETY: The verbs contract: the calling thread is in the CQ's section.
                read(unsafe { CqObject::<T>::of(cq).current.held() })
            }
            cq.$reader = Some($reader::<T>);
        )*};
    }
    readers! {
        read_opcode -> u32 = |current| current.opcode;
        read_byte_len -> u32 = |current| current.length;
        read_qp_num -> u32 = |current| current.qp as u32;
        read_vendor_err -> u32 = |current| current.details().syndrome;
        read_imm_data -> u32 = |current| current.details().data;
        read_wc_flags -> u32 = |current| current.details().flags;
        read_src_qp -> u32 = |current| current.details().source;
        read_slid -> u32 = |_| 0;
        read_sl -> u8 = |_| 0;
        read_dlid_path_bits -> u8 = |_| 0;
    }
    if threaded {
        cq.start_poll = Some(start_poll::<T, false>);
        cq.next_poll = Some(next_poll::<T, false>);
        cq.end_poll = Some(end_poll::<T, false>);
    } else {
        cq.start_poll = Some(start_poll::<T, true>);
        cq.next_poll = Some(next_poll::<T, true>);
        cq.end_poll = Some(end_poll::<T, true>);
    }
}

unsafe extern "C" fn start_poll<T: CompletionQueue, const BIASED: bool>(
    header: Header,
    asked: *mut sys::ibv_poll_cq_attr,
) -> c_int {
    // SAFETY: The verbs contract. The section of a CQ with one poller starts by itself.
    unsafe {
        let cq = CqObject::<T>::of(header);
        if (*asked).comp_mask != 0 {
            return libc::EINVAL;
        }
        let empty = match BIASED {
            true => cq.watch.is_empty::<false>(),
            false => cq.watch.is_empty::<true>(),
        };
        match empty {
            true => libc::ENOENT,
            false => enter::<T, BIASED>(header),
        }
    }
}

/// `ibv_start_poll` on a device that has gone.
pub(crate) unsafe extern "C" fn start_poll_after_failure<T: CompletionQueue>(
    header: Header,
    _: *mut sys::ibv_poll_cq_attr,
) -> c_int {
    // SAFETY: The verbs contract: the CQ is an extended one, so `extend` has set these calls.
    unsafe {
        let cq = CqObject::<T>::of(header);
        cq.with(T::flush_all);
        match cq.queue.is_biased() {
            true => enter::<T, true>(header),
            false => enter::<T, false>(header),
        }
    }
}

/// Starts the section, and stays in it if there is a completion.
#[inline(never)]
unsafe extern "C" fn enter<T: CompletionQueue, const BIASED: bool>(header: Header) -> c_int {
    // SAFETY: The verbs contract, and this thread is in the section after `enter`. The program
    // ends it only after a success.
    unsafe {
        let current = &CqObject::<T>::of(header).current;
        if !BIASED {
            if current.is_in_section() {
                return libc::EBUSY;
            }
            current.enter();
        }
        let code = next_poll::<T, BIASED>(header);
        if code != 0 {
            end_poll::<T, BIASED>(header);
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
unsafe fn show<T>(cq: &CqObject<T>, shown: WorkCompletion) {
    let completion = shown.completion;
    let details = Details {
        syndrome: completion.syndrome,
        data: completion.data,
        flags: completion.flags,
        source: shown.source,
    };
    // SAFETY: The caller's promise.
    let current = unsafe {
        (*cq.header()).wr_id = completion.id;
        (*cq.header()).status = completion.status as u32;
        cq.current.held()
    };
    (current.opcode, current.length) = (completion.opcode.number(), completion.length);
    current.qp = shown.qp.into();
    if details != Details::default() {
        current.details = details;
        current.qp |= DETAILED;
    }
}

/// Each kind of entry has a function of its own, which then has registers enough.
unsafe extern "C" fn next_poll<T: CompletionQueue, const BIASED: bool>(header: Header) -> c_int {
    // SAFETY: The verbs contract: the calling thread is in the CQ's section. The queue is used only
    // under its lock, which each callee but the first takes over.
    unsafe {
        let cq = CqObject::<T>::of(header);
        if !cq.queue.try_acquire_as::<BIASED>() {
            return lock_and_next::<T>(header);
        }
        if cq.queue.held().next_sent(
            #[inline(always)]
            |sent| show(cq, sent),
        ) {
            cq.queue.release_as::<BIASED>();
            return 0;
        }
        next_received::<T>(header)
    }
}

#[cold]
unsafe extern "C" fn lock_and_next<T: CompletionQueue>(header: Header) -> c_int {
    // SAFETY: The verbs contract: the calling thread is in the CQ's section. It then has the lock.
    unsafe {
        CqObject::<T>::of(header).queue.acquire();
        next_slowly::<T>(header)
    }
}

#[inline(never)]
unsafe extern "C" fn next_received<T: CompletionQueue>(header: Header) -> c_int {
    // SAFETY: The calling thread is in the CQ's section, and holds its lock.
    unsafe {
        let cq = CqObject::<T>::of(header);
        if cq.queue.held().next_received(
            #[inline(always)]
            |received| show(cq, received),
        ) {
            cq.queue.release();
            return 0;
        }
        next_slowly::<T>(header)
    }
}

#[inline(never)]
unsafe extern "C" fn next_slowly<T: CompletionQueue>(header: Header) -> c_int {
    // SAFETY: The calling thread is in the CQ's section, and holds its lock.
    unsafe {
        let cq = CqObject::<T>::of(header);
        let queue = cq.queue.held();
        let found = queue.next(
            #[inline(always)]
            |completion| show(cq, completion),
        );
        // Only this way leads past the ring's end.
        cq.watch.follow(queue);
        cq.queue.release();
        if found {
            0
        } else {
            libc::ENOENT
        }
    }
}

unsafe extern "C" fn end_poll<T: CompletionQueue, const BIASED: bool>(cq: Header) {
    // SAFETY: The verbs contract: the calling thread is in the CQ's section, which ends here. The
    // queue is used only under its lock.
    unsafe {
        let cq = CqObject::<T>::of(cq);
        if !cq.queue.try_acquire_as::<BIASED>() {
            cq.queue.acquire();
        }
        let queue = cq.queue.held();
        cq.watch.move_to(queue.watch().0);
        queue.report();
        cq.queue.release_as::<BIASED>();
        if !BIASED {
            cq.current.leave();
        }
    }
}
