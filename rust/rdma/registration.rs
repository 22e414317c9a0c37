// SPDX-License-Identifier: GPL-2.0

//! Adding a device to the RDMA core, and removing it.

use crate::{
    ah, counter, cq,
    device::{self, Attributes, Private, RawDevice},
    iw, mr, mw, pd,
    port::{self, Protocol},
    qp, srq, sysfs, traffic, ucontext,
    umem::DmaGate,
    xrcd, Driver,
};
use core::{marker::PhantomData, mem, ptr, ptr::NonNull};
use kernel::{
    device::{Bound, Device},
    devres::Devres,
    error::to_result,
    prelude::*,
    str::CString,
    sync::{new_mutex, Arc},
};
use kernel_ext::net;

/// The callbacks that the given `install` functions set.
macro_rules! ops {
    ($($install:expr),*) => {
        &{
            // SAFETY: Zeros are null pointers, absent callbacks and zero sizes.
            let mut ops: raw::ib_device_ops = unsafe { mem::zeroed() };
            $($install(&mut ops);)*
            ops
        }
    };
}

struct Vtables<T>(PhantomData<T>);

impl<T: Driver> Vtables<T> {
    const COMMON: &'static raw::ib_device_ops = ops!(
        device::install::<T>,
        sysfs::install::<T>,
        port::install::<T>,
        counter::install::<T>,
        traffic::install::<T>,
        ucontext::install::<T>,
        pd::install::<T>,
        mr::install::<T>,
        cq::install::<T>,
        qp::install::<T>
    );
    const ROCE: &'static raw::ib_device_ops = ops!(port::install_roce::<T>, ah::install::<T>);
    const IWARP: &'static raw::ib_device_ops = ops!(port::install_iwarp, iw::install::<T>);
    const SRQ: &'static raw::ib_device_ops = ops!(srq::install::<T>);
    const XRC: &'static raw::ib_device_ops = ops!(xrcd::install::<T>);
    const MW: &'static raw::ib_device_ops = ops!(mw::install::<T>);

    /// Those of one device.
    fn select(attributes: &Attributes) -> impl Iterator<Item = &'static raw::ib_device_ops> {
        let protocol = match attributes.protocol {
            Protocol::Roce | Protocol::RoceV2 => Self::ROCE,
            Protocol::Iwarp => Self::IWARP,
        };
        let optional = [
            (attributes.max_srq != 0).then_some(Self::SRQ),
            attributes.xrc.then_some(Self::XRC),
            (attributes.max_mw != 0).then_some(Self::MW),
        ];
        Iterator::chain(
            [Self::COMMON, protocol].into_iter(),
            optional.into_iter().flatten(),
        )
    }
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

/// # Invariants
///
/// `device` is a registered [`RawDevice<T>`] that points to `private`.
struct Registered<T> {
    // Dropped in this order.
    device: Allocation,
    private: Arc<Private<T>>,
}

impl<T> Drop for Registered<T> {
    fn drop(&mut self) {
        // SAFETY: The device is registered by the type invariant.
        unsafe { raw::ib_unregister_device(self.device.0.as_ptr()) };
        self.private.dma_gate.close();
    }
}

// SAFETY: Any thread may unregister a device, and `T` is `Send` and `Sync`.
unsafe impl<T: Driver> Send for Registered<T> {}

// SAFETY: The core locks what `Registration::link_changed` touches, and `T` is `Sync`.
unsafe impl<T: Driver> Sync for Registered<T> {}

/// A device that clients and programs can use, until this is dropped or the device's parent is
/// unbound, whichever comes first.
///
/// Either sleeps until all of the device's objects have been destroyed. It takes no RTNL lock itself,
/// and does not wait for programs.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use kernel::{device::{Bound, Device}, sync::Arc};
/// # use rdma::{Driver, Registration};
/// fn probe<T: Driver>(parent: &Device<Bound>, data: T) -> Result<Registration<T>> {
///     Registration::new(parent, Arc::new(data, GFP_KERNEL)?)
/// }
/// ```
pub struct Registration<T: Driver>(Devres<Registered<T>>);

impl<T: Driver> Registration<T> {
    /// Registers a device that does its DMA as `parent`.
    ///
    /// Clients start using it before this returns.
    pub fn new(parent: &Device<Bound>, data: Arc<T>) -> Result<Self> {
        Self::register(parent, true, data)
    }

    /// As [`Self::new`], for a device that does no DMA. Clients give it virtual addresses.
    pub fn in_software(parent: &Device<Bound>, data: Arc<T>) -> Result<Self> {
        if !cfg!(CONFIG_INFINIBAND_VIRT_DMA) {
            return Err(EOPNOTSUPP);
        }
        Self::register(parent, false, data)
    }

    fn register(parent: &Device<Bound>, does_dma: bool, data: Arc<T>) -> Result<Self> {
        let attributes = data.attributes();
        let mut ports = KVec::new();
        data.netdevs()
            .try_for_each(|netdev| ports.push(netdev, GFP_KERNEL))?;
        let port_count = u8::try_from(ports.len())?;
        if T::NAME.contains('%') || !attributes.is_in_range() || port_count == 0 {
            return Err(EINVAL);
        }
        let is_iwarp = attributes.protocol == Protocol::Iwarp;
        // `iw_cm` knows nothing of ports.
        if is_iwarp && (port_count != 1 || !iw::is_implemented::<T>()) {
            return Err(EINVAL);
        }
        let name = CString::try_from_fmt(fmt!("{}%d", T::NAME))?;
        let mut description = [0; raw::IB_DEVICE_NODE_DESC_MAX as usize];
        for (to, from) in description.iter_mut().zip(T::DESCRIPTION.bytes()) {
            *to = from;
        }
        let raw_parent = ptr::from_ref(parent).cast::<raw::device>().cast_mut();
        let (driver, dma_gate) = (data.clone(), DmaGate::new()?);
        let private = pin_init!(Private {
            driver,
            details_lock <- new_mutex!(()),
            dma_gate,
            attributes,
            iw_qps <- iw::Qps::new(),
        });
        let private = Arc::pin_init(private, GFP_KERNEL)?;

        // SAFETY: The size is at least that of an `ib_device`.
        let device = unsafe { raw::qedr_rs_ib_alloc_device(RawDevice::<T>::SIZE) };
        // INVARIANT: It is new.
        let allocation = Allocation(NonNull::new(device).ok_or(ENOMEM)?);
        // SAFETY: Nobody else has the device yet. `Device` is a transparent wrapper. Devres unregisters
        // the device before the parent is unbound, and `private` is dropped after that. It shares the
        // data that lends the interfaces, which so stays borrowed. `name` is a format with one `%d`.
        unsafe {
            RawDevice::<T>::init(device, Ok(Arc::as_ptr(&private)));
            (*device).node_type = attributes.protocol.node_type();
            (*device).node_guid = u64::from_ne_bytes(attributes.guid);
            if <T::Cq as cq::Operations<T>>::HAS_ARM_FOR_PROGRAM {
                (*device).uverbs_cmd_mask |= 1 << raw::IB_USER_VERBS_CMD_REQ_NOTIFY_CQ;
            }
            (*device).node_desc = description;
            (*device).phys_port_cnt = port_count.into();
            (*device).num_comp_vectors = attributes.num_comp_vectors.into();
            (*device).local_dma_lkey = attributes.local_dma_lkey.unwrap_or(0);
            (*raw::qedr_rs_ib_device_dev(device)).parent = raw_parent;
            Vtables::<T>::select(&attributes).for_each(|ops| raw::ib_set_device_ops(device, ops));
            for (port_num, netdev) in (1..=port_count.into()).zip(ports) {
                to_result(raw::ib_device_set_netdev(device, netdev.as_raw(), port_num))?;
                (*device).iw_ifname = netdev.name();
            }
            let mut dma = ptr::null_mut();
            if does_dma {
                raw::qedr_rs_dma_allow_any_segment(raw_parent);
                dma = raw_parent;
            }
            to_result(raw::ib_register_device(device, name.as_char_ptr(), dma))
                .inspect_err(|_| private.dma_gate.close())?;
        }
        // INVARIANT: Registered just now.
        let registered = Registered {
            device: allocation,
            private,
        };
        Devres::new(parent, registered).map(Self)
    }

    /// Tells clients that the port of `netdev` has gone up or down, unless they know. It sleeps.
    pub fn link_changed(&self, parent: &Device<Bound>, netdev: &net::Device) {
        if let Ok(Registered { device, .. }) = self.0.access(parent) {
            // SAFETY: The device is registered by the type invariant. The core ignores an interface
            // that is not the device's.
            unsafe { raw::ib_dispatch_port_state_event(device.0.as_ptr(), netdev.as_raw()) };
        }
    }
}
