// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A CQ, from the program's side and from firmware's.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::Release};

use crate::{created, kernel, Bed};

/// A work completion.
pub type Wc = sys::ibv_wc;

/// A completion queue. Dropping does not destroy it.
pub struct Cq {
    pub(crate) raw: *mut sys::ibv_cq,
    icid: u16,
    ring: &'static [[AtomicU64; 4]],
    produced: AtomicUsize,
}

// SAFETY: Verbs are thread-safe, but for those that the caller of `Bed::new` has promised to keep apart.
unsafe impl Sync for Cq {}
// SAFETY: Any thread may call verbs.
unsafe impl Send for Cq {}

impl Bed {
    /// Creates a CQ. With `flags`, which are `IBV_CREATE_CQ_ATTR_*`, it is an extended one.
    pub fn cq(&self, cqe: u32, flags: Option<u32>) -> Result<Cq, c_int> {
        let icid = self.next_icid();
        let null = std::ptr::null_mut::<u8>();
        // SAFETY: The context is open. The provider's ring is what it told the kernel, and stays.
        unsafe {
            let raw = created(match flags {
                None => sys::ibv_create_cq(self.context, cqe as c_int, null.cast(), null.cast(), 0),
                Some(flags) => {
                    let comp_mask = sys::IBV_CQ_INIT_ATTR_MASK_FLAGS;
                    let mut attributes = sys::ibv_cq_init_attr_ex {
                        cqe,
                        comp_mask,
                        flags,
                        ..Default::default()
                    };
                    self.extended().create_cq_ex.unwrap()(self.context, &mut attributes).cast()
                }
            })?;
            let request = kernel::LAST_CQ.get();
            let ring =
                std::slice::from_raw_parts(request.addr as *const _, request.len as usize / 32);
            Ok(Cq {
                raw,
                icid,
                ring,
                produced: AtomicUsize::new(0),
            })
        }
    }

    /// The doorbell that the kernel would repeat for that CQ.
    pub fn cq_record(&self, cq: &Cq) -> u64 {
        self.record(cq.icid)
    }
}

impl Cq {
    /// Writes the next entry as firmware does, adding the toggle.
    pub fn write(&self, mut entry: [u64; 4]) {
        let produced = self.produced.fetch_add(1, Relaxed);
        entry[3] |= u64::from(produced / self.ring.len() % 2 == 0) << 48;
        self.ring[produced % self.ring.len()]
            .iter()
            .zip(entry)
            .for_each(|(word, value)| word.store(value, Release));
    }

    /// `ibv_poll_cq`.
    #[inline(always)]
    pub fn poll(&self, out: &mut [Wc]) -> usize {
        // SAFETY: The CQ is alive, every provider has this operation, and `out` has that length.
        unsafe {
            (*(*self.raw).context).ops.poll_cq.unwrap_unchecked()(
                self.raw,
                out.len() as c_int,
                out.as_mut_ptr(),
            ) as usize
        }
    }

    /// Polls up to `budget` completions of an extended CQ, and passes on each id and status.
    #[inline(always)]
    pub fn poll_extended(&self, budget: usize, mut sink: impl FnMut(u64, u32)) -> usize {
        let cq = self.raw.cast::<sys::ibv_cq_ex>();
        // SAFETY: The CQ is an extended one by the contract of `Bed::new`, and these calls are in the documented order.
        unsafe {
            if (*cq).start_poll.unwrap_unchecked()(cq, &mut Default::default()) != 0 {
                return 0;
            }
            let mut done = 0;
            loop {
                sink((*cq).wr_id, (*cq).status);
                done += 1;
                if done == budget || (*cq).next_poll.unwrap_unchecked()(cq) != 0 {
                    break;
                }
            }
            (*cq).end_poll.unwrap_unchecked()(cq);
            done
        }
    }

    /// What `ibv_poll_cq` and `ibv_start_poll` return for an extended CQ that has no completion.
    pub fn poll_codes(&self) -> [c_int; 2] {
        let cq = self.raw.cast::<sys::ibv_cq_ex>();
        // SAFETY: The CQ is an extended one by the contract of `Bed::new`.
        let started = unsafe { (*cq).start_poll.unwrap()(cq, &mut Default::default()) };
        [self.poll(&mut [Wc::default()]) as c_int, started]
    }

    /// `ibv_destroy_cq`.
    pub fn destroy(self) {
        // SAFETY: The CQ is alive, and is not used again.
        assert_eq!(unsafe { sys::ibv_destroy_cq(self.raw) }, 0);
    }

    /// `ibv_req_notify_cq`.
    #[inline(always)]
    pub fn arm(&self, solicited_only: bool) {
        // SAFETY: The CQ is alive.
        let code = unsafe {
            (*(*self.raw).context).ops.req_notify_cq.unwrap()(self.raw, solicited_only.into())
        };
        assert_eq!(code, 0);
    }
}
