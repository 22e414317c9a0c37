// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Extended polling: the calls from `ibv_start_poll` to `ibv_end_poll`.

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

/// Fills in the extended polling calls. `threaded` must say whether the CQ needs its lock.
pub(crate) fn extend<T: CompletionQueue>(
    cq: &mut sys::ibv_cq_ex,
    threaded: bool,
    ignore_overrun: bool,
) {
    macro_rules! readers {
        ($($reader:ident -> $type:ty = $read:expr;)*) => {$(
            unsafe extern "C" fn $reader<T: CompletionQueue>(cq: Header) -> $type {
                let read: fn(&Current) -> $type = $read;
                // SAFETY: The verbs contract: the calling thread is in the CQ's section.
                read(unsafe { &*CqObject::<T>::of(cq).current.get() })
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
    cq.next_poll = Some(if ignore_overrun {
        next_poll::<T, true>
    } else {
        next_poll::<T, false>
    });
    if threaded {
        cq.start_poll = Some(start_poll::<T, true>);
        cq.end_poll = Some(end_poll::<T, true>);
    } else {
        cq.start_poll = Some(start_poll::<T, false>);
        cq.end_poll = Some(end_poll::<T, false>);
    }
}

unsafe extern "C" fn start_poll<T: CompletionQueue, const THREADED: bool>(
    header: Header,
    asked: *mut sys::ibv_poll_cq_attr,
) -> c_int {
    // SAFETY: The verbs contract. A section of a lock that is not needed starts by itself.
    unsafe {
        let cq = CqObject::<T>::of(header);
        if (*asked).comp_mask != 0 {
            return libc::EINVAL;
        }
        if cq.watch.is_empty::<THREADED>() {
            return libc::ENOENT;
        }
        if !THREADED
            && cq.queue.held().next_sent::<true>(
                #[inline(always)]
                |sent| show(cq, sent),
            )
        {
            return 0;
        }
        start_slowly::<T>(header)
    }
}

#[inline(never)]
unsafe extern "C" fn start_slowly<T: CompletionQueue>(cq: Header) -> c_int {
    // SAFETY: The verbs contract, and this thread is in the section after `enter`. The program
    // ends it only after a success. A lock that is not needed can be left too.
    unsafe {
        CqObject::<T>::of(cq).queue.enter();
        let code = next_poll::<T, true>(cq);
        if code != 0 {
            end_poll::<T, true>(cq);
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
        &mut *cq.current.get()
    };
    (current.opcode, current.length) = (completion.opcode.number(), completion.length);
    current.qp = shown.qp.into();
    if details != Details::default() {
        current.details = details;
        current.qp |= DETAILED;
    }
}

/// Each kind of entry has a function of its own, which then has registers enough.
unsafe extern "C" fn next_poll<T: CompletionQueue, const IGNORE_OVERRUN: bool>(
    header: Header,
) -> c_int {
    // SAFETY: The verbs contract: the calling thread is in the CQ's section.
    unsafe {
        let cq = CqObject::<T>::of(header);
        if cq.queue.held().next_sent::<IGNORE_OVERRUN>(
            #[inline(always)]
            |sent| show(cq, sent),
        ) {
            return 0;
        }
        next_received::<T>(header)
    }
}

#[inline(never)]
unsafe extern "C" fn next_received<T: CompletionQueue>(header: Header) -> c_int {
    // SAFETY: The verbs contract: the calling thread is in the CQ's section.
    unsafe {
        let cq = CqObject::<T>::of(header);
        if cq.queue.held().next_received(
            #[inline(always)]
            |received| show(cq, received),
        ) {
            return 0;
        }
        next_slowly::<T>(header)
    }
}

#[inline(never)]
unsafe extern "C" fn next_slowly<T: CompletionQueue>(header: Header) -> c_int {
    // SAFETY: The verbs contract: the calling thread is in the CQ's section.
    unsafe {
        let cq = CqObject::<T>::of(header);
        let queue = cq.queue.held();
        let found = queue.next(
            #[inline(always)]
            |completion| show(cq, completion),
        );
        // Only this way leads past the ring's end.
        cq.watch.follow(queue);
        if found {
            0
        } else {
            libc::ENOENT
        }
    }
}

unsafe extern "C" fn end_poll<T: CompletionQueue, const THREADED: bool>(cq: Header) {
    // SAFETY: The verbs contract: the calling thread is in the CQ's section.
    unsafe {
        let cq = CqObject::<T>::of(cq);
        let queue = cq.queue.held();
        cq.watch.move_to(queue.watch().0);
        queue.report();
        if THREADED {
            cq.queue.leave();
        }
    }
}
