// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Polling: `ibv_poll_cq`, and the extended calls from `ibv_start_poll` to `ibv_end_poll`.

use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use hsi::{doorbell::Arm, Completion};

use crate::object::Object;
use crate::{Buffer, Control, Domain, Lock};

/// A completion, and the numbers of its QPs.
pub struct WorkCompletion {
    /// What the ring says.
    pub completion: Completion,
    /// For `wc.qp_num`.
    pub qp: u32,
    /// For `wc.src_qp`.
    pub source: u32,
}

impl WorkCompletion {
    #[inline(always)]
    fn into_c(self) -> sys::ibv_wc {
        let Self {
            completion,
            qp,
            source,
        } = self;
        sys::ibv_wc {
            wr_id: completion.id,
            status: completion.status as u32,
            opcode: completion.opcode.number(),
            vendor_err: completion.syndrome,
            byte_len: completion.length,
            __bindgen_anon_1: sys::ibv_wc__bindgen_ty_1 {
                imm_data: completion.data,
            },
            qp_num: qp,
            src_qp: source,
            wc_flags: completion.flags,
            pkey_index: 0,
            slid: 0,
            sl: 0,
            dlid_path_bits: 0,
        }
    }
}

/// The provider's part of a CQ. Its methods are called under the CQ's lock.
pub trait CompletionQueue: Send + 'static {
    /// Passes the next completion to `sink`, and returns whether there was one.
    fn next(&mut self, sink: impl FnOnce(WorkCompletion)) -> bool;

    /// Tells the adapter what has been consumed.
    fn report(&mut self);

    /// The ring's next entry, and the value that [`hsi::TOGGLE_BYTE`]'s lowest bit has once that
    /// entry is valid. Until then, polls return at once without the lock.
    fn watch(&self) -> (usize, bool);

    /// Asks for an event.
    fn arm(&mut self, arm: Arm);

    /// Notes that the program has fetched an event.
    fn notified(&mut self);
}

/// Lets any thread see that a CQ is empty, without the lock.
///
/// # Invariants
///
/// Without its lowest bit, `place` points into `ring` or to [`NEVER_EMPTY`]. That bit is the
/// toggle that is awaited. It changes only under the CQ's lock.
struct Watch {
    place: AtomicPtr<u8>,
    ring: Buffer<4>,
}

const _: () = assert!(hsi::TOGGLE_BYTE % 2 == 0 && hsi::TOGGLE_BYTE < size_of::<[u64; 4]>());

impl Watch {
    #[inline(always)]
    fn follow(&self, queue: &impl CompletionQueue) {
        let (index, toggle) = queue.watch();
        if let Some(entry) = self.ring.word(index, 0) {
            let place = entry
                .as_ptr()
                .cast::<u8>()
                .wrapping_add(hsi::TOGGLE_BYTE + usize::from(toggle));
            self.place.store(place, Relaxed);
        }
    }

    #[inline(always)]
    fn is_empty(&self) -> bool {
        let place = self.place.load(Relaxed);
        // SAFETY: By the invariant.
        let byte = unsafe { place.map_addr(|address| address & !1).read_volatile() };
        // Another thread may have polled a whole lap meanwhile, which makes that byte meaningless.
        (byte ^ place.addr() as u8) & 1 != 0 && self.still(place)
    }

    #[inline(always)]
    fn still(&self, place: *mut u8) -> bool {
        core::sync::atomic::fence(core::sync::atomic::Ordering::Acquire);
        self.place.load(Relaxed) == place
    }
}

pub(crate) struct CqData<T> {
    watch: Watch,
    queue: Lock<T>,
    /// The completion that extended polling is at. Only the thread in the section uses it.
    current: UnsafeCell<sys::ibv_wc>,
    _domain: Domain,
}

// SAFETY: `current` is covered by the lock, and the watch only reads its ring.
unsafe impl<T: Send> Sync for CqData<T> {}

pub(crate) type CqObject<T> = Object<sys::ibv_cq_ex, CqData<T>>;

/// What a [`Watch`] looks at if the provider gives it no valid place: an entry that is always there.
static NEVER_EMPTY: u16 = 0;

impl<T: CompletionQueue> CqData<T> {
    pub(crate) fn new(queue: T, ring: Buffer<4>, threaded: bool, domain: Domain) -> Self {
        let watch = Watch {
            place: AtomicPtr::new((&raw const NEVER_EMPTY).cast_mut().cast()),
            ring,
        };
        watch.follow(&queue);
        Self {
            watch,
            queue: Lock::new(queue, threaded),
            current: UnsafeCell::default(),
            _domain: domain,
        }
    }

    pub(crate) fn with<R>(&self, control: &mut Control, action: impl FnOnce(&mut T) -> R) -> R {
        self.queue.with(control, |queue| {
            let result = action(queue);
            self.watch.follow(queue);
            result
        })
    }

    #[inline(always)]
    fn finish(&self, queue: &mut T) {
        self.watch.follow(queue);
        queue.report();
    }
}

pub(crate) fn install<T: CompletionQueue>(operations: &mut sys::verbs_context_ops) {
    operations.poll_cq = Some(poll::<T>);
}

unsafe extern "C" fn poll<T: CompletionQueue>(
    cq: *mut sys::ibv_cq,
    budget: c_int,
    out: *mut sys::ibv_wc,
) -> c_int {
    // SAFETY: The verbs contract.
    unsafe {
        if CqObject::<T>::of(cq).watch.is_empty() {
            return 0;
        }
        poll_locked::<T>(cq, budget, out)
    }
}

/// Apart from `poll`, so that an empty poll saves no registers.
#[inline(never)]
unsafe extern "C" fn poll_locked<T: CompletionQueue>(
    cq: *mut sys::ibv_cq,
    budget: c_int,
    out: *mut sys::ibv_wc,
) -> c_int {
    // SAFETY: The verbs contract: `out` has room for `budget` completions.
    unsafe {
        let cq = CqObject::<T>::of(cq);
        cq.queue.locked(|queue| {
            let (mut done, mut out) = (0, out);
            while done < budget && queue.next(|completion| out.write(completion.into_c())) {
                (done, out) = (done + 1, out.add(1));
            }
            cq.finish(queue);
            done
        })
    }
}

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
    cq: *mut sys::ibv_cq_ex,
    asked: *mut sys::ibv_poll_cq_attr,
) -> c_int {
    // SAFETY: The verbs contract.
    unsafe {
        if (*asked).comp_mask != 0 {
            libc::EINVAL
        } else if CqObject::<T>::of(cq).watch.is_empty() {
            libc::ENOENT
        } else {
            start_locked::<T>(cq)
        }
    }
}

#[inline(never)]
unsafe extern "C" fn start_locked<T: CompletionQueue>(cq: *mut sys::ibv_cq_ex) -> c_int {
    // SAFETY: The verbs contract, and this thread is in the section after `enter`. The program
    // ends it only after a success.
    unsafe {
        CqObject::<T>::of(cq).queue.enter();
        let code = next_poll::<T>(cq);
        if code != 0 {
            end_poll::<T>(cq);
        }
        code
    }
}

#[inline(always)]
unsafe extern "C" fn next_poll<T: CompletionQueue>(header: *mut sys::ibv_cq_ex) -> c_int {
    // SAFETY: The verbs contract: the calling thread is in the CQ's section, which also covers
    // `current` and these two fields of the header.
    unsafe {
        let cq = CqObject::<T>::of(header);
        let found = cq.queue.held().next(|completion| {
            let (from, to) = (completion.into_c(), &mut *cq.current.get());
            ((*header).wr_id, (*header).status) = (from.wr_id, from.status);
            (to.opcode, to.vendor_err, to.byte_len) = (from.opcode, from.vendor_err, from.byte_len);
            (to.__bindgen_anon_1, to.wc_flags) = (from.__bindgen_anon_1, from.wc_flags);
            (to.qp_num, to.src_qp) = (from.qp_num, from.src_qp);
        });
        if found {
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
        cq.finish(cq.queue.held());
        cq.queue.leave();
    }
}
