// SPDX-License-Identifier: GPL-2.0

//! Memory that a program may map through its context.

use crate::{object::Object, Device, Driver};
use core::{marker::PhantomData, ops::Range, ptr::NonNull};
use kernel::{
    error::{from_result, to_result},
    page::{Page, PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    sync::Arc,
};
use kernel_ext::rundown::{Hold, Rundown};

/// What a [`Mapping`] maps.
///
/// # Examples
///
/// ```
/// # use rdma::mmap::Memory;
/// fn doorbell_page(bar: u64) -> Memory<'static> {
///     Memory::Uncached(bar..bar + 4096)
/// }
/// ```
pub enum Memory<'a> {
    /// Whole pages of one of the device's memory BARs, by physical address, write-combining.
    WriteCombining(Range<u64>),
    /// The same, uncached.
    Uncached(Range<u64>),
    /// A page, which the program keeps for as long as it has it mapped. A mere reference could be to
    /// one that holds Rust's values.
    Page(&'a Arc<Page>),
}

impl Memory<'_> {
    fn size(&self) -> u64 {
        match self {
            Self::WriteCombining(range) | Self::Uncached(range) => {
                range.end.saturating_sub(range.start)
            }
            Self::Page(_) => PAGE_SIZE as u64,
        }
    }
}

/// The owner of mappable memory. It is dropped when its [`Entry`] is gone and no program has its
/// I/O memory mapped any more, so it can own a resource that must not be handed on before then.
///
/// # Examples
///
/// ```
/// # use rdma::mmap::{Mapping, Memory};
/// struct Record(kernel::sync::Arc<kernel::page::Page>);
///
/// impl Mapping for Record {
///     fn memory(&self) -> Memory<'_> {
///         Memory::Page(&self.0)
///     }
/// }
/// ```
pub trait Mapping: Send + Sync {
    /// The memory.
    fn memory(&self) -> Memory<'_>;
}

type RawEntry<T> = Object<raw::rdma_user_mmap_entry, <T as Driver>::Mapping>;

/// The mappable memory of one context.
///
/// # Invariants
///
/// `context` is a context of `T` that is not freed before `entries` has been dropped.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{mmap::Entry, Caller, Driver};
/// fn offer<T: Driver>(caller: &Caller<'_, T>, mapping: T::Mapping) -> Result<Entry> {
///     caller.mappings.insert(mapping)
/// }
/// ```
///
/// It never passes for that of another driver:
///
/// ```compile_fail
/// # use rdma::mmap::Table;
/// fn coerce<'a>(table: Table<'a, for<'x> fn(&'x u8)>) -> Table<'a, fn(&'static u8)> {
///     table
/// }
/// ```
pub struct Table<'a, T> {
    context: *mut raw::ib_ucontext,
    entries: &'a Rundown,
    // Invariant, since a subtype can be another driver with other mappings.
    _driver: PhantomData<fn(T) -> T>,
}

impl<'a, T: Driver> Table<'a, T> {
    /// # Safety
    ///
    /// The arguments must meet the type invariant.
    pub(crate) unsafe fn new(context: *mut raw::ib_ucontext, entries: &'a Rundown) -> Self {
        // INVARIANT: By the safety requirement.
        Self {
            context,
            entries,
            _driver: PhantomData,
        }
    }

    /// Offers `mapping` to the program, under the lowest free key. The first key is 0.
    pub fn insert(&self, mapping: T::Mapping) -> Result<Entry> {
        let size = usize::try_from(mapping.memory().size())?;
        if size == 0 {
            return Err(EINVAL);
        }
        let entry = RawEntry::<T>::allocate(mapping)?;
        // SAFETY: The context is live by the type invariant, and the entry is new.
        let status = unsafe { raw::rdma_user_mmap_entry_insert(self.context, entry, size) };
        if let Err(error) = to_result(status) {
            // SAFETY: The core has not kept it.
            unsafe { RawEntry::<T>::free(entry) };
            return Err(error);
        }
        // INVARIANT: Inserting gave us a reference.
        Ok(Entry {
            entry: NonNull::new(entry).ok_or(ENOMEM)?,
            _context: self.entries.hold(),
        })
    }
}

/// Lets a program map some memory, until it is dropped. The context's destruction waits for that.
///
/// # Invariants
///
/// `entry` is inserted, we own its first reference, and `_context` keeps its context live.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{mmap::Entry, Udata};
/// fn tell_offset(udata: Udata<'_>, entry: &Entry) -> Result {
///     udata.respond(entry.key().to_ne_bytes())
/// }
/// ```
pub struct Entry {
    entry: NonNull<raw::rdma_user_mmap_entry>,
    _context: Hold,
}

impl Entry {
    /// The offset that the program passes to `mmap`.
    pub fn key(&self) -> u64 {
        // SAFETY: The entry is live by the type invariant, and this field no longer changes.
        (unsafe { (*self.entry.as_ptr()).start_pgoff } as u64) << PAGE_SHIFT
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { raw::rdma_user_mmap_entry_remove(self.entry.as_ptr()) };
    }
}

// SAFETY: Any thread may remove an entry, and a `Mapping` is `Send`.
unsafe impl Send for Entry {}

// SAFETY: A shared reference only reads a constant field.
unsafe impl Sync for Entry {}

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    ops.mmap = Some(mmap::<T>);
    ops.mmap_free = Some(free::<T>);
}

/// # Safety
///
/// Only the core may call this, as `T`'s `mmap`.
unsafe extern "C" fn mmap<T: Driver>(
    context: *mut raw::ib_ucontext,
    vma: *mut raw::vm_area_struct,
) -> c_int {
    // SAFETY: The core passes a live context and a new area. It checks the area's key and size.
    let entry = unsafe { raw::rdma_user_mmap_entry_get(context, vma) };
    if entry.is_null() {
        return EINVAL.to_errno();
    }
    // SAFETY: All entries of this device are from `Table::insert`, and we hold a reference.
    let mapping = unsafe { RawEntry::<T>::data(entry) };
    // SAFETY: The context is live, and so is its device.
    let device = unsafe { Device::<T>::from_raw((*context).device) };

    let memory = mapping.memory();
    let combine = matches!(memory, Memory::WriteCombining(_));
    let status = from_result(|| match memory {
        Memory::WriteCombining(Range { start, .. }) | Memory::Uncached(Range { start, .. }) => {
            // SAFETY: We hold a reference, and this field no longer changes.
            let size = (unsafe { (*entry).npages } as u64) << PAGE_SHIFT;
            if start % PAGE_SIZE as u64 != 0 || !device.has_io_memory(start, size) {
                return Err(EINVAL);
            }
            // SAFETY: The addresses are this device's I/O memory.
            Ok(unsafe { raw::qedr_rs_mmap_io(context, vma, start, entry, combine) })
        }
        Memory::Page(page) => {
            // SAFETY: The area is being set up, under the mmap lock.
            let start = unsafe { kernel::mm::virt::VmaRef::from_raw(vma) }.start();
            // SAFETY: As above. The area takes its own reference to the page.
            Ok(unsafe { raw::vm_insert_page(vma, start, page.as_ptr()) })
        }
    });
    // SAFETY: This is the reference from above, and `mapping` is not used again.
    unsafe { raw::rdma_user_mmap_entry_put(entry) };
    status
}

/// # Safety
///
/// Only the core may call this, as `T`'s `mmap_free`.
unsafe extern "C" fn free<T: Driver>(entry: *mut raw::rdma_user_mmap_entry) {
    // SAFETY: It is from `Table::insert`, and its last reference has gone.
    unsafe { RawEntry::<T>::free(entry) };
}
