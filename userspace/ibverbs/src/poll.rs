// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Polling: what a provider's CQ offers, and `ibv_poll_cq`.

mod extended;
mod lock;

use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::slice::{self, IterMut};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

pub(crate) use self::extended::extend;
pub(crate) use self::lock::can_be_biased;
use self::lock::PollLock;
use crate::object::Object;
use crate::sync::atomic::{fence, AtomicPtr};
use crate::{Domain, Lock, Result, SharedBuffer};

/// A completion. The fields are those of `struct ibv_wc`.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct WorkCompletion {
    pub wr_id: u64,
    pub status: u32,
    pub opcode: u32,
    pub vendor_err: u32,
    pub byte_len: u32,
    pub imm_data: u32,
    pub qp_num: u32,
    pub src_qp: u32,
    pub wc_flags: u32,
}

/// Where a poll puts completions: the program's array, or the current one of an extended poll.
pub trait Completions {
    /// Whether it takes another.
    fn has_room(&self) -> bool;

    /// Adds one, if there is room.
    fn push(&mut self, completion: WorkCompletion);
}

impl Completions for IterMut<'_, MaybeUninit<sys::ibv_wc>> {
    #[inline]
    fn has_room(&self) -> bool {
        self.len() != 0
    }

    #[inline]
    fn push(&mut self, wc: WorkCompletion) {
        if let Some(place) = self.next() {
            place.write(sys::ibv_wc {
                wr_id: wc.wr_id,
                status: wc.status,
                opcode: wc.opcode,
                vendor_err: wc.vendor_err,
                byte_len: wc.byte_len,
                __bindgen_anon_1: sys::ibv_wc__bindgen_ty_1 {
                    imm_data: wc.imm_data,
                },
                qp_num: wc.qp_num,
                src_qp: wc.src_qp,
                wc_flags: wc.wc_flags,
                pkey_index: 0,
                slid: 0,
                sl: 0,
                dlid_path_bits: 0,
            });
        }
    }
}

/// The provider's part of a CQ. Its methods are called under the CQ's lock.
pub trait CompletionQueue: Send + 'static {
    /// The position, in a little-endian word of the ring, of the bit by which the adapter makes a CQE
    /// valid.
    const OWNER_BIT: u32;

    /// Fills `completions`, as far as it has any.
    fn poll(&mut self, completions: &mut impl Completions);

    /// Tells the adapter what [`poll`](Self::poll) has consumed.
    fn report(&mut self);

    /// The index of the word with the next CQE's owner bit, and the value that this has once the CQE is
    /// valid. Until then, polls return at once without the lock. `None` if every poll must ask.
    fn next_owner_word(&self) -> Option<(usize, bool)>;

    /// The device has gone. It is called before each poll from then on.
    fn flush_all(&mut self);

    /// Asks for an event. Returns whether that is due at once, for completions that the adapter does
    /// not know of.
    fn arm(&mut self, solicited_only: bool) -> bool;

    /// Notes that the program has fetched an event.
    fn notified(&mut self);

    /// Makes it hold at least `cqe` entries, and returns the number to report.
    fn resize(&mut self, cqe: u32) -> Result<u32>;
}

/// Lets any thread see that a CQ is empty, without the lock.
///
/// # Invariants
///
/// Without its lowest bit, `word` points into `ring` or to [`NEVER_EMPTY`]. That bit is the value of
/// the word's owner bit while the CQ is empty.
struct NextCqe {
    word: AtomicPtr<AtomicU64>,
    ring: SharedBuffer,
}

/// What a [`NextCqe`] looks at when the ring does not tell.
static NEVER_EMPTY: AtomicU64 = AtomicU64::new(u64::MAX);

impl NextCqe {
    /// What `word` has to be for the queue as it is.
    #[inline]
    fn locate(&self, queue: &impl CompletionQueue) -> *mut AtomicU64 {
        let next = queue
            .next_owner_word()
            .and_then(|(index, valid)| Some((self.ring.get(index)?, valid)));
        let (word, valid) = next.unwrap_or((&NEVER_EMPTY, true));
        core::ptr::from_ref(word)
            .cast_mut()
            .map_addr(|address| address | usize::from(!valid))
    }

    /// The caller holds the lock, so calls do not overlap.
    #[inline]
    fn update(&self, queue: &impl CompletionQueue) {
        self.word.store(self.locate(queue), Relaxed);
    }

    /// Makes every poll take the lock, which the caller holds, until the next [`update`](Self::update).
    #[inline]
    fn suspend(&self) {
        self.word
            .store((&raw const NEVER_EMPTY).cast_mut(), Relaxed);
    }

    #[inline]
    fn is_empty<T: CompletionQueue>(&self) -> bool {
        let word = self.word.load(Relaxed).map_addr(|address| address & !1);
        // SAFETY: By the invariant it points to an atomic that `self` keeps alive, or to a static one.
        let owner = (u64::from_le(unsafe { &*word }.load(Relaxed)) >> T::OWNER_BIT) as usize & 1;
        // If another thread has polled on meanwhile, that word means nothing.
        fence(Acquire);
        self.word.load(Relaxed).addr() == word.addr() | owner
    }
}

pub(crate) struct CqData<T> {
    next_cqe: NextCqe,
    queue: PollLock<T>,
    /// The completion that extended polling is at. Its section keeps extended polls apart, and
    /// nothing else waits for that.
    current: Lock<WorkCompletion>,
    _domain: Domain,
}

pub(crate) type CqObject<T> = Object<sys::ibv_cq_ex, CqData<T>>;

impl<T: CompletionQueue> CqData<T> {
    /// # Safety
    ///
    /// Unless `threaded`, [`can_be_biased`] must have said so, and the program must have promised
    /// that polls do not overlap.
    pub(crate) unsafe fn new(queue: T, ring: SharedBuffer, threaded: bool, domain: Domain) -> Self {
        let word = AtomicPtr::new((&raw const NEVER_EMPTY).cast_mut());
        let next_cqe = NextCqe { word, ring };
        next_cqe.update(&queue);
        Self {
            next_cqe,
            // SAFETY: The caller has checked both conditions of a biased lock.
            queue: unsafe { PollLock::new(queue, !threaded) },
            current: Lock::new(WorkCompletion::default(), threaded),
            _domain: domain,
        }
    }

    /// Runs `action` under the lock, from any thread.
    #[inline]
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        self.queue.with(|queue| {
            let result = action(queue);
            // Most verbs leave it as it is, and a store would take the cache line from the pollers.
            if self.next_cqe.word.load(Relaxed) != self.next_cqe.locate(queue) {
                self.next_cqe.update(queue);
            }
            result
        })
    }

    /// As [`with`](Self::with), for an `action` that neither consumes CQEs nor makes any due.
    #[inline]
    pub(crate) fn with_ring_unchanged<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        self.queue.with(action)
    }
}

pub(crate) fn install<T: CompletionQueue>(operations: &mut sys::verbs_context_ops) {
    operations.poll_cq = Some(poll_cq::<T>);
}

unsafe extern "C" fn poll_cq<T: CompletionQueue>(
    cq: *mut sys::ibv_cq,
    budget: c_int,
    out: *mut sys::ibv_wc,
) -> c_int {
    // SAFETY: By the verbs contract the CQ is a live one of ours, so a `CqObject<T>`, and `out`
    // has room for `budget` completions.
    unsafe {
        match CqObject::<T>::of(cq).next_cqe.is_empty::<T>() {
            true => 0,
            false => poll_locked::<T>(cq, budget, out),
        }
    }
}

/// `ibv_poll_cq` on a device that has gone.
pub(crate) unsafe extern "C" fn poll_after_failure<T: CompletionQueue>(
    cq: *mut sys::ibv_cq,
    budget: c_int,
    out: *mut sys::ibv_wc,
) -> c_int {
    // SAFETY: By the verbs contract the CQ is a live one of ours, so a `CqObject<T>`, and `out`
    // has room for `budget` completions.
    unsafe {
        CqObject::<T>::of(cq).with(T::flush_all);
        poll_locked::<T>(cq, budget, out)
    }
}

/// It is apart from [`poll_cq`] so that an empty poll saves no registers.
#[inline(never)]
unsafe extern "C" fn poll_locked<T: CompletionQueue>(
    cq: *mut sys::ibv_cq,
    budget: c_int,
    out: *mut sys::ibv_wc,
) -> c_int {
    if budget <= 0 {
        return 0;
    }
    // SAFETY: By the verbs contract the CQ is a live one of ours, `out` has room for `budget`
    // completions, and this is a poll, which the program makes from outside the queue.
    unsafe {
        let cq = CqObject::<T>::of(cq);
        let mut places =
            slice::from_raw_parts_mut(out.cast::<MaybeUninit<sys::ibv_wc>>(), budget as usize)
                .iter_mut();
        cq.queue.polling(|queue| {
            queue.poll(&mut places);
            queue.report();
            cq.next_cqe.update(queue);
        });
        budget - places.len() as c_int
    }
}
