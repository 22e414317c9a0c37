// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Polling: what a provider's CQ offers, and `ibv_poll_cq`.

mod extended;
mod lock;

use core::cell::Cell;
use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use hsi::{doorbell::Arm, Completion};

pub(crate) use self::extended::{extend, start_poll_after_failure};
pub(crate) use self::lock::can_be_biased;
use self::lock::PollLock;
use crate::fatal::Listing;
use crate::object::Object;
use crate::sync::atomic::{fence, AtomicPtr};
use crate::{Buffer, Domain, Lock, Result};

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

    /// As [`next`](Self::next) for a send, if that is quickly done and leaves the toggle as it is.
    /// Otherwise it does nothing.
    fn next_sent(&mut self, sink: impl FnOnce(WorkCompletion)) -> bool;

    /// The same for a receive.
    fn next_received(&mut self, sink: impl FnOnce(WorkCompletion)) -> bool;

    /// Tells the adapter what [`next`](Self::next) has consumed.
    fn report(&mut self);

    /// Passes up to `budget` completions to `sink` with their ordinals, tells the adapter, and
    /// returns their number.
    fn poll(&mut self, budget: usize, sink: impl FnMut(usize, WorkCompletion)) -> usize;

    /// Polls one completion if that is quickly done, and leaves the toggle as it is. Returns the
    /// ring's next entry.
    fn poll_quickly(&mut self, sink: impl FnOnce(WorkCompletion)) -> Option<usize>;

    /// The ring's next entry, and the value that [`hsi::TOGGLE_BYTE`]'s lowest bit has once that
    /// entry is valid. Until then, polls return at once without the lock.
    fn watch(&self) -> (usize, bool);

    /// Whether it may have completions that are not in the ring, so that every poll must ask it.
    fn is_flushing(&self) -> bool;

    /// The device has gone. After the ring's entries, flush all that is outstanding.
    fn flush_all(&mut self);

    /// Asks for an event. Returns whether that is due at once, for completions that the adapter does
    /// not know of.
    fn arm(&mut self, arm: Arm) -> bool;

    /// Notes that the program has fetched an event.
    fn notified(&mut self);

    /// Makes it hold at least `cqe` entries, and returns the number to report.
    fn resize(&mut self, cqe: u32) -> Result<u32>;
}

/// Lets any thread see that a CQ is empty, without the lock.
///
/// # Invariants
///
/// Without its lowest bit, `place` points into `ring` or to [`NEVER_EMPTY`]. That bit is the
/// toggle of an entry that is not valid yet. `lap` is what `place` is for the ring's first entry,
/// and `followed` is at most the ring's length. All change only under the CQ's lock.
struct Watch {
    place: AtomicPtr<u8>,
    lap: Cell<*mut u8>,
    /// The entries that `place` moves over: none while it stays at [`NEVER_EMPTY`].
    followed: Cell<usize>,
    ring: Buffer<4>,
}

// SAFETY: The pointers lead into the ring, which is `Send`.
unsafe impl Send for Watch {}

const _: () = assert!(hsi::TOGGLE_BYTE % 2 == 0 && hsi::TOGGLE_BYTE < size_of::<[u64; 4]>());

impl Watch {
    /// The caller holds the lock.
    #[inline(always)]
    fn follow(&self, queue: &impl CompletionQueue) {
        let (index, toggle) = queue.watch();
        if queue.is_flushing() {
            self.followed.set(0);
            self.place.store(never_empty(), Relaxed);
        } else if let Some(first) = self.ring.word(0, 0) {
            self.followed.set(self.ring.entries());
            self.lap.set(
                first
                    .as_ptr()
                    .cast::<u8>()
                    .wrapping_add(hsi::TOGGLE_BYTE + usize::from(!toggle)),
            );
            self.move_to(index);
        }
    }

    /// The caller holds the lock.
    #[inline(always)]
    fn move_to(&self, index: usize) {
        if index < self.followed.get() {
            self.place.store(
                self.lap.get().wrapping_add(index * size_of::<[u64; 4]>()),
                Relaxed,
            );
        }
    }

    #[inline(always)]
    fn is_empty<const THREADED: bool>(&self) -> bool {
        let place = self.place.load(Relaxed);
        let flags = place.map_addr(|address| address & !1);
        // SAFETY: By the invariant.
        let toggle = unsafe { flags.read_volatile() } & 1;
        if !THREADED {
            return toggle == place.addr() as u8 & 1;
        }
        // If another thread has polled on meanwhile, that byte means nothing.
        fence(Acquire);
        self.place.load(Relaxed).addr() == flags.addr() | usize::from(toggle)
    }
}

pub(crate) struct CqData<T> {
    watch: Watch,
    queue: PollLock<T>,
    /// The completion that extended polling is at. Its section keeps extended polls apart, and
    /// nothing else waits for that.
    current: Lock<extended::Current>,
    _listing: Option<Listing>,
    _domain: Domain,
}

// SAFETY: The watch's cells are covered by the queue's lock, and its ring is only read.
unsafe impl<T: Send> Sync for CqData<T> {}

pub(crate) type CqObject<T> = Object<sys::ibv_cq_ex, CqData<T>>;

/// What a [`Watch`] looks at when the ring does not tell: an entry that is always there.
static NEVER_EMPTY: u16 = u16::MAX;

fn never_empty() -> *mut u8 {
    (&raw const NEVER_EMPTY).cast_mut().cast()
}

impl<T: CompletionQueue> CqData<T> {
    /// # Safety
    ///
    /// Unless `threaded`, [`can_be_biased`] must have said so, and the program must have promised
    /// that polls do not overlap.
    pub(crate) unsafe fn new(
        queue: T,
        ring: Buffer<4>,
        threaded: bool,
        listing: Option<Listing>,
        domain: Domain,
    ) -> Self {
        let watch = Watch {
            place: AtomicPtr::new(never_empty()),
            lap: Cell::new(core::ptr::null_mut()),
            followed: Cell::new(0),
            ring,
        };
        watch.follow(&queue);
        Self {
            watch,
            // SAFETY: The caller's promise.
            queue: unsafe { PollLock::new(queue, !threaded) },
            current: Lock::new(extended::Current::default(), threaded),
            _listing: listing,
            _domain: domain,
        }
    }

    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        self.queue.with(|queue| {
            let result = action(queue);
            self.watch.follow(queue);
            result
        })
    }
}

pub(crate) fn install<T: CompletionQueue>(operations: &mut sys::verbs_context_ops) {
    operations.poll_cq = Some(poll::<T>);
}

/// The short cases come first, and the rest are tail calls, so that they need no stack frame.
unsafe extern "C" fn poll<T: CompletionQueue>(
    header: *mut sys::ibv_cq,
    budget: c_int,
    out: *mut sys::ibv_wc,
) -> c_int {
    // SAFETY: The verbs contract: `out` has room for `budget` completions. The queue is used only
    // between acquiring and releasing its lock.
    unsafe {
        let cq = CqObject::<T>::of(header);
        if cq.watch.is_empty::<true>() {
            return 0;
        }
        if budget != 1 || !cq.queue.try_acquire() {
            return lock_and_poll::<T>(header, budget, out);
        }
        let Some(next) = cq
            .queue
            .held()
            .poll_quickly(|completion| out.write(completion.into_c()))
        else {
            return poll_and_unlock::<T>(header, 1, out);
        };
        cq.watch.move_to(next);
        cq.queue.release();
        1
    }
}

/// `ibv_poll_cq` on a device that has gone.
pub(crate) unsafe extern "C" fn poll_after_failure<T: CompletionQueue>(
    cq: *mut sys::ibv_cq,
    budget: c_int,
    out: *mut sys::ibv_wc,
) -> c_int {
    // SAFETY: The verbs contract: these are the program's arguments of `ibv_poll_cq`.
    unsafe {
        CqObject::<T>::of(cq).with(T::flush_all);
        poll::<T>(cq, budget, out)
    }
}

#[inline(never)]
unsafe extern "C" fn lock_and_poll<T: CompletionQueue>(
    cq: *mut sys::ibv_cq,
    budget: c_int,
    out: *mut sys::ibv_wc,
) -> c_int {
    // SAFETY: The verbs contract.
    unsafe {
        CqObject::<T>::of(cq).queue.acquire();
        poll_and_unlock::<T>(cq, budget, out)
    }
}

#[inline(never)]
unsafe extern "C" fn poll_and_unlock<T: CompletionQueue>(
    cq: *mut sys::ibv_cq,
    budget: c_int,
    out: *mut sys::ibv_wc,
) -> c_int {
    // SAFETY: The verbs contract: `out` has room for `budget` completions. The caller has the lock.
    unsafe {
        let cq = CqObject::<T>::of(cq);
        let places: &mut [MaybeUninit<sys::ibv_wc>] = if budget > 0 {
            core::slice::from_raw_parts_mut(out.cast(), budget as usize)
        } else {
            &mut []
        };
        let queue = cq.queue.held();
        let done = queue.poll(
            places.len(),
            #[inline(always)]
            |index, completion| {
                _ = places
                    .get_mut(index)
                    .map(|place| place.write(completion.into_c()))
            },
        );
        cq.watch.follow(queue);
        cq.queue.release();
        done.min(places.len()) as c_int
    }
}
