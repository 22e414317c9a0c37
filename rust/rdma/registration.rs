// SPDX-License-Identifier: GPL-2.0

//! Adding a device to the RDMA core, and removing it.

use crate::{
    ah, counter, cq,
    device::{self, RawDevice},
    mmap, mr, mw, pd, port, qp, srq, sysfs, ucontext, xrcd, Driver,
};
use core::{marker::PhantomData, mem, ptr, ptr::NonNull};
use kernel::{
    device::{Bound, Device},
    error::to_result,
    prelude::*,
    str::CString,
    sync::{aref::ARef, Arc},
};
use kernel_ext::net;

/// The one port of a device.
pub(crate) const PORT: u32 = 1;

struct Vtable<T>(PhantomData<T>);

impl<T: Driver> Vtable<T> {
    const OPS: &'static raw::ib_device_ops = &{
        // SAFETY: Zeros are null pointers, absent callbacks and zero sizes.
        let mut ops: raw::ib_device_ops = unsafe { mem::zeroed() };
        device::install::<T>(&mut ops);
        sysfs::install::<T>(&mut ops);
        port::install::<T>(&mut ops);
        counter::install::<T>(&mut ops);
        ucontext::install::<T>(&mut ops);
        mmap::install::<T>(&mut ops);
        pd::install::<T>(&mut ops);
        xrcd::install::<T>(&mut ops);
        mr::install::<T>(&mut ops);
        mw::install::<T>(&mut ops);
        cq::install::<T>(&mut ops);
        srq::install::<T>(&mut ops);
        qp::install::<T>(&mut ops);
        ah::install::<T>(&mut ops);
        ops
    };
}

/// # Invariants
///
/// The pointer is from `ib_alloc_device`, and ours to free.
struct Allocation(NonNull<raw::ib_device>);

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: By the type invariant. It is not registered, or no longer.
        unsafe { raw::ib_dealloc_device(self.0.as_ptr()) };
    }
}

/// A device that clients and programs can use.
///
/// Dropping it sleeps until all of the device's objects have been destroyed. It takes no RTNL lock
/// itself, and does not wait for programs. Drop it before its parent is unbound: like a DMA
/// allocation, it keeps the parent in memory but cannot keep it working.
///
/// # Invariants
///
/// `device` is a registered [`RawDevice<T>`] that points to `data`.
pub struct Registration<T: Driver> {
    // Dropped in this order.
    device: Allocation,
    data: Arc<T>,
    _parent: ARef<Device>,
}

impl<T: Driver> Registration<T> {
    /// Registers a device that does its DMA as `parent` and whose port is `netdev`.
    ///
    /// Clients start using it before this returns.
    pub fn new(parent: &Device<Bound>, netdev: &net::Device, data: Arc<T>) -> Result<Self> {
        Self::register(parent, true, netdev, data)
    }

    /// As [`Self::new`], for a device that does no DMA. Clients give it virtual addresses.
    pub fn in_software(parent: &Device<Bound>, netdev: &net::Device, data: Arc<T>) -> Result<Self> {
        if !cfg!(CONFIG_INFINIBAND_VIRT_DMA) {
            return Err(EOPNOTSUPP);
        }
        Self::register(parent, false, netdev, data)
    }

    fn register(
        parent: &Device<Bound>,
        does_dma: bool,
        netdev: &net::Device,
        data: Arc<T>,
    ) -> Result<Self> {
        let attributes = data.attributes();
        if T::NAME.contains('%') || attributes.completion_vectors == 0 {
            return Err(EINVAL);
        }
        let name = CString::try_from_fmt(fmt!("{}%d", T::NAME))?;
        let mut description = [0; raw::IB_DEVICE_NODE_DESC_MAX as usize];
        for (to, from) in description.iter_mut().zip(T::DESCRIPTION.bytes()) {
            *to = from;
        }
        let raw_parent = ptr::from_ref(parent).cast::<raw::device>().cast_mut();

        // SAFETY: The size is at least that of an `ib_device`.
        let device = unsafe { raw::qedr_rs_ib_alloc_device(RawDevice::<T>::SIZE) };
        // INVARIANT: It is new.
        let allocation = Allocation(NonNull::new(device).ok_or(ENOMEM)?);
        // SAFETY: Nobody else has the device yet. `Device` is a transparent wrapper, and `Self`
        // keeps the parent and the data until the device is unregistered. The core takes its own
        // reference to `netdev`, and `name` is a format with one `%d`.
        unsafe {
            RawDevice::<T>::init(device, Ok(Arc::as_ptr(&data)));
            (*device).node_type = raw::RDMA_NODE_IB_CA as u8;
            (*device).node_guid = u64::from_ne_bytes(attributes.guid);
            (*device).uverbs_cmd_mask |= 1 << raw::IB_USER_VERBS_CMD_REQ_NOTIFY_CQ;
            (*device).node_desc = description;
            (*device).phys_port_cnt = PORT;
            (*device).num_comp_vectors = attributes.completion_vectors.into();
            (*device).local_dma_lkey = attributes.local_dma_lkey.unwrap_or(0);
            (*raw::qedr_rs_ib_device_dev(device)).parent = raw_parent;
            raw::ib_set_device_ops(device, Vtable::<T>::OPS);
            to_result(raw::ib_device_set_netdev(device, netdev.as_raw(), PORT))?;
            let mut dma = ptr::null_mut();
            if does_dma {
                raw::dma_set_max_seg_size(raw_parent, u32::MAX);
                dma = raw_parent;
            }
            to_result(raw::ib_register_device(device, name.as_char_ptr(), dma))?;
        }
        // INVARIANT: Registered just now.
        Ok(Self {
            device: allocation,
            data,
            _parent: ARef::from(&**parent),
        })
    }

    /// The driver's data.
    pub fn data(&self) -> &T {
        &self.data
    }

    /// Tells clients that the port has gone up or down, unless they know. It sleeps.
    pub fn link_changed(&self, netdev: &net::Device) {
        // SAFETY: The device is registered by the type invariant. The core ignores an interface
        // that is not the device's.
        unsafe { raw::ib_dispatch_port_state_event(self.device.0.as_ptr(), netdev.as_raw()) };
    }
}

impl<T: Driver> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: The device is registered by the type invariant.
        unsafe { raw::ib_unregister_device(self.device.0.as_ptr()) };
    }
}

// SAFETY: Any thread may unregister a device, and `T` is `Send` and `Sync`.
unsafe impl<T: Driver> Send for Registration<T> {}

// SAFETY: The core locks what `link_changed` touches, and `T` is `Sync`.
unsafe impl<T: Driver> Sync for Registration<T> {}
