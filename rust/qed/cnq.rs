// SPDX-License-Identifier: GPL-2.0

//! Completion notification queues, where firmware puts the handle of an armed CQ that has a new
//! entry. Each has a status block and an MSI-X vector.

use crate::{dev::QedDev, event::Callbacks, ops::Qed, pbl::PAGE_SIZE, ring::Ring};
use core::ptr;
use kernel::{
    dma::Coherent,
    error::to_result,
    prelude::*,
    str::CString,
    sync::{
        atomic::{Atomic, Relaxed},
        barrier::{dma_mb, Read},
        Arc,
    },
    types::Opaque,
};

const ENTRIES: usize = 0x4000;
const PAGES: u8 = (ENTRIES * size_of::<u64>() / PAGE_SIZE) as u8;

/// What firmware writes.
pub(crate) struct CnqMemory {
    ring: Ring,
    /// A `status_block`, which starts with an array of 16-bit producer counts.
    status: Coherent<[u16; size_of::<raw::status_block>() / 2]>,
}

/// # Invariants
///
/// `qed` is valid, and knows `sb_info` as the status block `sb_id`, which lies in `memory`.
pub(crate) struct Cnq {
    qed: Qed,
    vector: u8,
    sb_id: u16,
    sb_info: KBox<Opaque<raw::qed_sb_info>>,
    memory: Arc<CnqMemory>,
    consumed: Atomic<u32>,
    listener: Arc<dyn Callbacks>,
}

impl Cnq {
    /// # Safety
    ///
    /// The result must be dropped before `dev` is.
    pub(crate) unsafe fn new(
        dev: &QedDev,
        vector: u8,
        listener: Arc<dyn Callbacks>,
    ) -> Result<Self> {
        let qed = dev.qed;
        let memory = CnqMemory {
            ring: Ring::new(dev.device(), PAGES.into())?,
            status: Coherent::zeroed(dev.device(), GFP_KERNEL)?,
        };
        let memory = Arc::new(memory, GFP_KERNEL)?;
        let sb_info = KBox::new(Opaque::new(raw::qed_sb_info::default()), GFP_KERNEL)?;

        // SAFETY: `qed` is valid by the invariant of `dev`.
        let first = unsafe { call!(qed.rdma, rdma_get_start_sb(qed.device)) };
        let sb_id = u16::try_from(first)?.saturating_add(vector.into());
        let block = memory.status.as_mut_ptr().cast();
        let address = memory.status.dma_address();
        let kind = raw::QED_SB_TYPE_CNQ;
        // SAFETY: As above. `sb_info` and the block are on the heap, and `drop` releases them
        // first.
        let status = unsafe {
            call!(
                qed.common,
                sb_init(qed.device, sb_info.get(), block, address, sb_id, kind)
            )
        };
        to_result(status as c_int)?;

        // INVARIANT: By `sb_init` and the safety requirement.
        Ok(Self {
            qed,
            vector,
            sb_id,
            sb_info,
            memory,
            consumed: Atomic::new(0),
            listener,
        })
    }

    pub(crate) fn params(&self) -> raw::qed_rdma_cnq_params {
        raw::qed_rdma_cnq_params {
            num_pbl_pages: PAGES,
            pbl_ptr: self.memory.ring.as_ref().address(),
        }
    }

    pub(crate) fn memory(&self) -> Arc<CnqMemory> {
        self.memory.clone()
    }

    /// # Safety
    ///
    /// Calls must not overlap, and `rdma_init` must have succeeded.
    unsafe fn service(&self) {
        const INDEX: usize = raw::QED_ROCE_PROTOCOL_INDEX as usize;

        // SAFETY: `sb_info` is set up by the type invariant, and only this function uses it.
        unsafe {
            raw::qedr_rs_sb_ack(self.sb_info.get(), raw::IGU_INT_DISABLE, 0);
            raw::qedr_rs_sb_update_sb_idx(self.sb_info.get());
        }
        dma_mb(Read);
        // SAFETY: The place is inside the live block, and any bits are a valid `u16`.
        let produced =
            unsafe { (&raw const (*self.memory.status.as_ptr())[INDEX]).read_volatile() };
        let produced = u16::from_le(produced);
        dma_mb(Read);

        // The counts have 16 bits, which bounds the loop whatever firmware says.
        let mut consumed = self.consumed.load(Relaxed) as u16;
        while consumed != produced {
            if let Some(handle) = self
                .memory
                .ring
                .read::<1>(usize::from(consumed) % ENTRIES, 0)
            {
                self.listener.completion(self.vector, handle);
            }
            consumed = consumed.wrapping_add(1);
        }
        self.consumed.store(consumed.into(), Relaxed);

        let Qed { rdma, context, .. } = self.qed;
        // SAFETY: `qed` and `sb_info` are valid by the type invariant, and the queue zones were set
        // up by `rdma_init`.
        unsafe {
            call!(rdma, rdma_cnq_prod_update(context, self.vector, consumed));
            raw::qedr_rs_sb_ack(self.sb_info.get(), raw::IGU_INT_ENABLE, 1);
        }
    }
}

impl Drop for Cnq {
    fn drop(&mut self) {
        let Qed { common, device, .. } = self.qed;
        let (sb_info, kind) = (self.sb_info.get(), raw::QED_SB_TYPE_CNQ);
        // SAFETY: qed knows this block by the type invariant.
        unsafe { call!(common, sb_release(device, sb_info, self.sb_id, kind)) };
    }
}

// SAFETY: `sb_info` may be released by any thread.
unsafe impl Send for Cnq {}

// SAFETY: Only `service` touches `sb_info` through `&self`, and its calls do not overlap.
unsafe impl Sync for Cnq {}

/// # Invariants
///
/// `irq` has been requested with [`Interrupt::handle`], `_name` and the address of `queue`.
pub(crate) struct Interrupt {
    irq: u32,
    queue: Arc<Cnq>,
    _name: CString,
}

impl Interrupt {
    /// Connects each of the queues of a started `dev` to its vector.
    pub(crate) fn request_all(dev: &QedDev, queues: &[Arc<Cnq>]) -> Result<KVec<Self>> {
        let Qed {
            rdma,
            common,
            device,
            ..
        } = dev.qed;
        let mut table = raw::qed_int_info::default();
        let count = queues.len().try_into()?;
        // SAFETY: `device` is valid by the invariant of `dev`.
        let engine = unsafe {
            to_result(call!(rdma, rdma_set_rdma_int(device, count)))?;
            to_result(call!(rdma, rdma_get_rdma_int(device, &mut table)))?;
            call!(common, get_affin_hwfn_idx(device))
        };
        // An adapter with two engines interleaves their vectors.
        let engines = dev.num_hwfns;

        let mut interrupts = KVec::with_capacity(queues.len(), GFP_KERNEL)?;
        for queue in queues {
            if queue.vector >= table.msix_cnt || engine >= engines {
                return Err(ENOSPC);
            }
            let index = usize::from(queue.vector) * usize::from(engines) + usize::from(engine);
            // SAFETY: qed's table has `msix_cnt` entries for each engine.
            let irq = unsafe { (*table.msix.add(index)).vector };
            let function = dev.device().name();
            let name = CString::try_from_fmt(fmt!("qedr{}@pci:{}", queue.vector, function))?;
            interrupts.push(Self::request(irq, name, queue.clone())?, GFP_KERNEL)?;
        }
        Ok(interrupts)
    }

    fn request(irq: u32, name: CString, queue: Arc<Cnq>) -> Result<Self> {
        let data = Arc::as_ptr(&queue).cast_mut().cast();
        // SAFETY: The name and the queue are on the heap, and `drop` frees the IRQ before them.
        to_result(unsafe {
            raw::request_threaded_irq(irq, Some(Self::handle), None, 0, name.as_char_ptr(), data)
        })?;
        // INVARIANT: Requested just now.
        Ok(Self {
            irq,
            queue,
            _name: name,
        })
    }

    /// # Safety
    ///
    /// Only the IRQ core may call this, with the data that `request` gave it.
    unsafe extern "C" fn handle(_irq: c_int, queue: *mut c_void) -> raw::irqreturn_t {
        // SAFETY: The queue outlives the IRQ. It has this one handler, which the core does not
        // re-enter, and which was requested after `rdma_init`.
        unsafe { (*queue.cast::<Cnq>()).service() };
        raw::irqreturn::IRQ_HANDLED
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        let data = ptr::from_ref::<Cnq>(&self.queue).cast_mut().cast();
        // SAFETY: The IRQ was requested with this data by the type invariant.
        unsafe { raw::free_irq(self.irq, data) };
    }
}
