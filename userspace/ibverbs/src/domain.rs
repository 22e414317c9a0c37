// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Protection, parent, thread and XRC domains.

use core::ffi::{c_int, c_void};
use core::ptr::NonNull;

use crate::command::{exchange, plain};
use crate::error::{self, check};
use crate::object::{Object, UninitObject};
use crate::{page_bytes, Arc, Errno, Result};

type Pd = Object<sys::ibv_pd, Option<Parent>>;
type Td = Object<sys::ibv_td, ()>;
type Xrcd = Object<sys::verbs_xrcd, ()>;

/// `IBV_ALLOCATOR_USE_DEFAULT`.
const USE_DEFAULT: usize = usize::MAX;

/// Room for a driver's answer on a new PD, commonly its number. The provider is not given it.
const PD_RESPONSE_BYTES: usize = 8;

/// What a parent domain adds to a PD. The kernel does not know of it.
struct Parent {
    _pd: Arc<Pd>,
    td: Option<Arc<Td>>,
    /// The program's attributes, with no callbacks or context unless it asked for them.
    attributes: sys::ibv_parent_domain_init_attr,
}

// SAFETY: This crate never follows the pointers in the attributes. It only passes them to the
// program's callbacks, which by the verbs contract may be called from any thread.
unsafe impl Send for Parent {}
// SAFETY: A `Parent` is never changed after `alloc_parent`, and its pointers are used as for
// `Send`.
unsafe impl Sync for Parent {}

/// The protection or parent domain that an object is created in, if any. It cannot be deallocated
/// while this exists.
#[derive(Clone, Default)]
pub struct Domain(Option<Arc<Pd>>);

impl Domain {
    /// # Safety
    ///
    /// `pd` must be null, or a live one of this provider.
    pub(crate) unsafe fn of(pd: *mut sys::ibv_pd) -> Self {
        // SAFETY: The caller promises null or a live PD of ours, and `alloc_pd` and `alloc_parent`
        // both make a `Pd`.
        Self(unsafe { Pd::share(pd) })
    }

    fn parent(&self) -> Option<&Parent> {
        self.0.as_ref()?.as_ref()
    }

    /// Whether its objects need locks, which they do not in a thread domain.
    pub(crate) fn is_threaded(&self) -> bool {
        self.parent().is_none_or(|parent| parent.td.is_none())
    }

    /// Zeroed pages from the program's allocator, unless it has none or leaves these to us.
    pub(crate) fn allocate(&self, bytes: usize, resource: u64) -> Result<Option<CustomMemory>> {
        let (Some(pd), Some(Parent { attributes, .. })) = (&self.0, self.parent()) else {
            return Ok(None);
        };
        let Some(allocate) = attributes.alloc else {
            return Ok(None);
        };
        // SAFETY: By the verbs contract the callback and its context are valid until the parent
        // domain is deallocated, which `dealloc_pd` refuses while `self` refers to it.
        let start = unsafe {
            allocate(
                pd.header(),
                attributes.pd_context,
                bytes,
                page_bytes(),
                resource,
            )
        };
        if start as usize == USE_DEFAULT {
            return Ok(None);
        }
        let custom = CustomMemory {
            start: NonNull::new(start).ok_or(Errno::NO_MEMORY)?,
            resource,
            domain: self.clone(),
        };
        ensure!(
            (start as usize).checked_rem(page_bytes()) == Some(0),
            INVALID,
            "the parent domain's allocator gave {start:p}, which is not aligned to {} bytes",
            page_bytes()
        );
        // SAFETY: By the verbs contract the program's allocator has returned `bytes` of writable
        // memory that nothing else uses until we free it.
        unsafe { custom.start().write_bytes(0, bytes) };
        Ok(Some(custom))
    }
}

/// Memory from the program's allocator, which gets it back on drop.
pub(crate) struct CustomMemory {
    start: NonNull<c_void>,
    resource: u64,
    domain: Domain,
}

impl CustomMemory {
    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start.cast()
    }
}

impl Drop for CustomMemory {
    fn drop(&mut self) {
        if let (Some(pd), Some(Parent { attributes, .. })) = (&self.domain.0, self.domain.parent())
        {
            if let Some(free) = attributes.free {
                // SAFETY: `allocate` got this memory from the same domain, which `self` keeps alive
                // with its callbacks. The `Pages` that owned `self` was the only way to the memory.
                unsafe {
                    free(
                        pd.header(),
                        attributes.pd_context,
                        self.start.as_ptr(),
                        self.resource,
                    )
                }
            }
        }
    }
}

pub(crate) fn install(operations: &mut sys::verbs_context_ops) {
    operations.alloc_pd = Some(alloc_pd);
    operations.alloc_parent_domain = Some(alloc_parent);
    operations.dealloc_pd = Some(dealloc_pd);
    operations.alloc_td = Some(alloc_td);
    operations.dealloc_td = Some(dealloc_td);
    operations.open_xrcd = Some(open_xrcd);
    operations.close_xrcd = Some(close_xrcd);
}

unsafe extern "C" fn alloc_pd(context: *mut sys::ibv_context) -> *mut sys::ibv_pd {
    error::pointer(|| {
        let uninit = UninitObject::<sys::ibv_pd, Option<Parent>>::new()?;
        let _: [u8; PD_RESPONSE_BYTES] = exchange([], |a, b, c, d| {
            // SAFETY: By the verbs contract the context is open. `uninit` keeps the header allocated
            // and to itself. `exchange` passes buffers of the sizes that it gives.
            unsafe { sys::ibv_cmd_alloc_pd(context, uninit.header(), a, b, c, d) }
        })?;
        Ok(uninit.finish(None))
    })
}

unsafe extern "C" fn alloc_parent(
    context: *mut sys::ibv_context,
    asked: *mut sys::ibv_parent_domain_init_attr,
) -> *mut sys::ibv_pd {
    const ALLOCATORS: u32 = sys::IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
    const CONTEXT: u32 = sys::IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
    // SAFETY: By the verbs contract `asked` is readable, and its PD and thread domain are null or
    // live ones of ours. An older program's struct ends at the mask, so later fields are read only
    // if that names them. No other thread has the new header.
    error::pointer(|| unsafe {
        let mask = (*asked).comp_mask;
        ensure!(
            mask & !(ALLOCATORS | CONTEXT) == 0,
            INVALID,
            "a parent domain's comp_mask may have {:#x}, not {mask:#x}",
            ALLOCATORS | CONTEXT
        );
        let mut attributes = sys::ibv_parent_domain_init_attr::default();
        if mask & ALLOCATORS != 0 {
            (attributes.alloc, attributes.free) = ((*asked).alloc, (*asked).free);
            ensure!(
                attributes.alloc.is_some() && attributes.free.is_some(),
                INVALID,
                "a parent domain's allocator needs both alloc and free"
            );
        }
        if mask & CONTEXT != 0 {
            attributes.pd_context = (*asked).pd_context;
        }
        let pd = Pd::share((*asked).pd).ok_or(Errno::INVALID)?;
        ensure!(
            (*pd.header()).context == context,
            INVALID,
            "a parent domain's pd is of another context"
        );
        let uninit = UninitObject::new()?;
        *uninit.header() = *pd.header();
        Ok(uninit.finish(Some(Parent {
            _pd: pd,
            td: Td::share((*asked).td),
            attributes,
        })))
    })
}

unsafe extern "C" fn dealloc_pd(pd: *mut sys::ibv_pd) -> c_int {
    // SAFETY: By the verbs contract the PD is a live one of ours, and the program does not use it
    // after a successful destroy, so its reference is ours to release.
    error::code(|| unsafe {
        Pd::check_unused(pd)?;
        if Pd::of(pd).is_none() {
            check(sys::ibv_cmd_dealloc_pd(pd))?;
        }
        Pd::release(pd);
        Ok(())
    })
}

unsafe extern "C" fn alloc_td(
    context: *mut sys::ibv_context,
    asked: *mut sys::ibv_td_init_attr,
) -> *mut sys::ibv_td {
    // SAFETY: By the verbs contract `asked` is readable. `uninit` keeps the header allocated and to
    // itself.
    error::pointer(|| unsafe {
        let mask = (*asked).comp_mask;
        ensure!(
            mask == 0,
            INVALID,
            "a thread domain's comp_mask must be 0, not {mask:#x}"
        );
        let uninit = UninitObject::<sys::ibv_td, ()>::new()?;
        (*uninit.header()).context = context;
        Ok(uninit.finish(()))
    })
}

unsafe extern "C" fn dealloc_td(td: *mut sys::ibv_td) -> c_int {
    // SAFETY: By the verbs contract the thread domain is a live one of ours, and the program does
    // not use it after a successful destroy, so its reference is ours to release.
    error::code(|| unsafe { Td::check_unused(td).map(|()| Td::release(td)) })
}

unsafe extern "C" fn open_xrcd(
    context: *mut sys::ibv_context,
    asked: *mut sys::ibv_xrcd_init_attr,
) -> *mut sys::ibv_xrcd {
    error::pointer(|| {
        let uninit = UninitObject::<sys::verbs_xrcd, ()>::new()?;
        let bytes = size_of::<sys::verbs_xrcd>() as c_int;
        // SAFETY: By the verbs contract the context is open and `asked` is readable. `uninit` keeps
        // a header of `bytes` allocated and to itself. `plain` passes buffers of the sizes that it
        // gives.
        plain(|a, b, c, d| unsafe {
            sys::ibv_cmd_open_xrcd(context, uninit.header(), bytes, asked, a, b, c, d)
        })?;
        Ok(uninit.finish(()))
    })
}

unsafe extern "C" fn close_xrcd(xrcd: *mut sys::ibv_xrcd) -> c_int {
    // SAFETY: By the verbs contract the XRC domain is a live one of ours, and the program does not
    // use it after a successful destroy, so its reference is ours to release.
    error::code(|| unsafe {
        check(sys::ibv_cmd_close_xrcd(xrcd.cast())).map(|()| Xrcd::release(xrcd))
    })
}
