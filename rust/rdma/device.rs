// SPDX-License-Identifier: GPL-2.0

//! RDMA devices.

use crate::{
    ah, cq, iw, mmap, mr, mw, object::Object, pd, port, qp, srq, ucontext, umem::DmaGate, xrcd,
    Counter, Traffic,
};
use core::{marker::PhantomData, ops::Deref, ptr};
use kernel::{
    device,
    error::VTABLE_DEFAULT_ERROR,
    fmt::Display,
    pci,
    prelude::*,
    sync::{Arc, Mutex},
    types::Opaque,
};
use kernel_ext::net;

/// The driver's data of a device, and the types of its objects.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::Driver;
/// // `samples/rdma_null` has a whole implementation.
/// fn first_port_is_up(driver: &impl Driver) -> Result<bool> {
///     Ok(driver.port(1)?.up)
/// }
/// ```
#[vtable]
pub trait Driver: Send + Sync + Sized + 'static {
    /// The `enum rdma_driver_id` by which providers know it, or 0 if it has none.
    const ID: u32;
    /// The version of its requests and responses.
    const ABI_VERSION: u32;
    /// The name of a device, before its number.
    const NAME: &'static str;
    /// The node description.
    const DESCRIPTION: &'static str;
    /// Each port's counters, up to 64.
    const COUNTERS: &'static [Counter<Self>] = &[];

    /// A program's context.
    type Context: ucontext::Operations<Self>;
    /// Memory that a program maps.
    type Mapping: mmap::Mapping;
    /// A protection domain.
    type Pd: pd::Operations<Self>;
    /// An XRC domain.
    type Xrcd: xrcd::Operations<Self>;
    /// A memory region.
    type Mr: mr::Operations<Self>;
    /// A memory window.
    type Mw: mw::Operations<Self>;
    /// A completion queue.
    type Cq: cq::Operations<Self>;
    /// A shared receive queue.
    type Srq: srq::Operations<Self>;
    /// A queue pair.
    type Qp: qp::Operations<Self>;
    /// An address handle.
    type Ah: ah::Operations<Self>;
    /// A listener for iWARP connections.
    type Listener: iw::Operations<Self>;

    /// What the device is and can do. It is asked once, at the registration.
    fn attributes(&self) -> Attributes;

    /// The network interface of each port. They are borrowed until the device is unregistered, because
    /// the core's references keep only an interface that is registered itself.
    fn netdevs(&self) -> impl Iterator<Item = &net::Device>;

    /// The state of a port.
    fn port(&self, port_num: u32) -> Result<port::Attributes>;

    /// What a port has sent, and what it has received. It may sleep.
    fn traffic(&self, _port_num: u32) -> Result<[Traffic; 2]> {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Enters a GID in the adapter's own table, if it has one. It may sleep.
    fn add_gid(&self, _gid: &port::Gid) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Removes the GID that [`Self::add_gid`] entered at `index`. It may sleep.
    fn del_gid(&self, _port_num: u32, _index: u16) {}

    /// Its `fw_ver` in sysfs.
    fn firmware_version(&self) -> impl Display;

    /// Its `hca_type` in sysfs.
    fn model(&self) -> impl Display;
}

/// What a device is and can do. The core gets no callbacks for what it has none of.
///
/// A registration fails with `EINVAL` for more than 65,535 SGEs, or any other count above 2^28. With fast
/// registration, the smallest page must be no larger than that, and `max_mr_size` must hold two.
///
/// # Examples
///
/// ```
/// # use rdma::device::Attributes;
/// let attributes = Attributes { num_comp_vectors: 1, max_qp: 64, max_cq: 128, ..Default::default() };
/// ```
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)] // The fields are those of `struct ib_device_attr`.
pub struct Attributes {
    pub protocol: port::Protocol,
    pub fw_ver: u64,
    /// In wire order.
    pub guid: [u8; 8],
    pub vendor_id: u32,
    pub vendor_part_id: u32,
    pub hw_ver: u32,
    pub num_comp_vectors: u16,
    pub max_mr_size: u64,
    pub page_size_cap: u64,
    pub max_qp: u32,
    pub max_qp_wr: u32,
    /// Not zero.
    pub max_sge: u32,
    pub max_cq: u32,
    pub max_cqe: u32,
    pub max_mr: u32,
    /// Of type 2B.
    pub max_mw: u32,
    pub max_pd: u32,
    pub max_ah: u32,
    /// Every QP can have so many at once.
    pub max_qp_rd_atom: u32,
    pub max_qp_init_rd_atom: u32,
    pub max_srq: u32,
    pub max_srq_wr: u32,
    pub max_srq_sge: u32,
    /// Not zero if the device has the memory management extensions, which iWARP needs.
    pub max_fast_reg_page_list_len: u32,
    pub local_ca_ack_delay: u8,
    /// The key under which a kernel client's addresses are DMA addresses, if there is one.
    pub local_dma_lkey: Option<u32>,
    /// Whether atomic operations are atomic towards CPUs too. If not, there are none.
    pub atomics: bool,
    pub xrc: bool,
}

/// The most that a driver can give for a number of SGEs, and for any other count. The core and its clients
/// size arrays from these, in 32 bits and without checking.
pub(crate) const MAX_SGES: u32 = u16::MAX as u32;
pub(crate) const MAX_COUNT: u32 = 1 << 28;

impl Attributes {
    /// Whether the arithmetic of the core and its clients holds. They divide by the most SGEs, and by the
    /// pages of a fast registration, which iWARP needs.
    pub(crate) fn is_in_range(&self) -> bool {
        let counts = [
            self.max_qp,
            self.max_qp_wr,
            self.max_cq,
            self.max_cqe,
            self.max_mr,
            self.max_mw,
            self.max_pd,
            self.max_ah,
            self.max_qp_rd_atom,
            self.max_qp_init_rd_atom,
            self.max_srq,
            self.max_srq_wr,
            self.max_fast_reg_page_list_len,
        ];
        let page = 1u64 << self.page_size_cap.trailing_zeros().clamp(12, 63);
        let fast_reg_is_sane = match self.max_fast_reg_page_list_len {
            0 => self.protocol != port::Protocol::Iwarp,
            _ => page <= MAX_COUNT.into() && self.max_mr_size / 2 >= page,
        };
        self.num_comp_vectors != 0
            && (1..=MAX_SGES).contains(&self.max_sge)
            && self.max_srq_sge <= MAX_SGES
            && counts.iter().all(|&count| count <= MAX_COUNT)
            && fast_reg_is_sane
    }

    fn fill(&self, to: &mut raw::ib_device_attr) {
        /// The counts are signed in some kernels, and for programs.
        fn count<T: TryFrom<u32> + Default>(value: u32) -> T {
            T::try_from(value.min(i32::MAX as u32)).unwrap_or_default()
        }
        macro_rules! copy {
            ($($field:ident)*; $($count:ident)*) => {
                $(to.$field = self.$field;)*
                $(to.$count = count(self.$count);)*
            };
        }
        copy! {
            fw_ver vendor_id vendor_part_id hw_ver max_mr_size page_size_cap local_ca_ack_delay;
            max_qp max_qp_wr max_cq max_cqe max_mr max_mw max_pd max_ah max_qp_rd_atom
            max_qp_init_rd_atom max_srq max_srq_wr max_srq_sge
        }
        // With `ib_core.force_mr` the core divides by it even if the device lacks the extensions.
        to.max_fast_reg_page_list_len = self.max_fast_reg_page_list_len.max(1);
        to.sys_image_guid = u64::from_ne_bytes(self.guid);
        to.max_send_sge = count(self.max_sge);
        to.max_recv_sge = count(self.max_sge);
        to.max_sge_rd = count(self.max_sge);
        to.max_res_rd_atom = count(self.max_qp_rd_atom.saturating_mul(self.max_qp));
        let is_roce = self.protocol != port::Protocol::Iwarp;
        to.max_pkeys = is_roce.into();
        to.atomic_cap = match self.atomics {
            true => raw::IB_ATOMIC_GLOB,
            false => raw::IB_ATOMIC_NONE,
        };

        let flag = |set: bool, flags| if set { flags } else { 0 };
        let windows = raw::IB_DEVICE_MEM_WINDOW_TYPE_2B;
        let extensions = raw::IB_DEVICE_MEM_MGT_EXTENSIONS;
        to.device_cap_flags = (raw::IB_DEVICE_CURR_QP_STATE_MOD
            | flag(is_roce, raw::IB_DEVICE_RC_RNR_NAK_GEN)
            | raw::IB_DEVICE_PORT_ACTIVE_EVENT
            | raw::IB_DEVICE_SYS_IMAGE_GUID
            | flag(self.max_fast_reg_page_list_len != 0, extensions)
            | flag(self.max_mw != 0, windows)
            | flag(self.xrc, raw::IB_DEVICE_XRC)) as u64;
        if self.local_dma_lkey.is_some() {
            to.kernel_cap_flags = raw::IBK_LOCAL_DMA_LKEY.into();
        }
    }
}

/// What the callbacks of a device reach. It belongs to the [`Registration`](crate::Registration).
#[pin_data]
pub(crate) struct Private<T> {
    pub(crate) driver: Arc<T>,
    /// Held while one of its objects is described.
    #[pin]
    pub(crate) details_lock: Mutex<()>,
    pub(crate) dma_gate: Arc<DmaGate>,
    /// As the registration has checked them.
    pub(crate) attributes: Attributes,
    /// Empty unless the protocol is iWARP.
    #[pin]
    pub(crate) iw_qps: iw::Qps,
}

/// A device as the core allocates it.
pub(crate) type RawDevice<T> = Object<raw::ib_device, *const Private<T>>;

/// A device whose driver is `T`, which it dereferences to.
///
/// # Invariants
///
/// It is a created [`RawDevice<T>`] whose pointer is valid, with a bound parent.
///
/// # Examples
///
/// ```
/// # use rdma::{Device, Driver};
/// fn max_qp<T: Driver>(device: &Device<T>) -> u32 {
///     device.attributes().max_qp
/// }
/// ```
#[repr(transparent)]
pub struct Device<T>(Opaque<raw::ib_device>, PhantomData<*mut T>);

impl<T> Device<T> {
    /// # Safety
    ///
    /// `device` must be one that the core passed to a callback of `T`, and `'a` within that call.
    #[inline]
    pub(crate) unsafe fn from_raw<'a>(device: *mut raw::ib_device) -> &'a Self {
        // SAFETY: `Self` is transparent. The core makes no call after `ib_unregister_device`, and
        // the registration upholds the invariant until then.
        unsafe { &*device.cast() }
    }

    pub(crate) fn as_raw(&self) -> *mut raw::ib_device {
        self.0.get()
    }

    #[inline]
    fn private(&self) -> &Private<T> {
        // SAFETY: By the type invariant.
        unsafe { &**RawDevice::<T>::data(self.as_raw()) }
    }

    pub(crate) fn details_lock(&self) -> &Mutex<()> {
        &self.private().details_lock
    }

    pub(crate) fn dma_gate(&self) -> &Arc<DmaGate> {
        &self.private().dma_gate
    }

    pub(crate) fn registered_attributes(&self) -> &Attributes {
        &self.private().attributes
    }

    pub(crate) fn protocol(&self) -> port::Protocol {
        self.private().attributes.protocol
    }

    pub(crate) fn is_iwarp(&self) -> bool {
        self.protocol() == port::Protocol::Iwarp
    }

    pub(crate) fn iw_qps(&self) -> &iw::Qps {
        &self.private().iw_qps
    }

    /// The parent, unless the device is all software.
    pub(crate) fn dma_device(&self) -> Option<&device::Device> {
        // SAFETY: The device is live by the type invariant, and this field no longer changes.
        let parent = unsafe { (*self.as_raw()).dma_device };
        // SAFETY: The parent is live by the type invariant.
        (!parent.is_null()).then(|| unsafe { <device::Device>::from_raw(parent) })
    }

    /// Whether the parent is a PCI function with a memory BAR that holds these addresses.
    pub(crate) fn has_io_memory(&self, start: u64, size: u64) -> bool {
        let pci = self.dma_device().map(<&pci::Device>::try_from);
        let (Some(Ok(pci)), Some(last)) = (pci, size.checked_sub(1)) else {
            return false;
        };
        let pci = ptr::from_ref(pci).cast::<raw::pci_dev>();
        // SAFETY: `pci::Device` is a transparent wrapper. The BARs of a bound device do not move.
        let bars = unsafe { &(*pci).resource };
        bars.iter().take(raw::PCI_STD_NUM_BARS as usize).any(|bar| {
            bar.flags & raw::IORESOURCE_MEM as usize != 0
                && bar.start != 0
                && bar.start <= start
                && start.checked_add(last).is_some_and(|last| last <= bar.end)
        })
    }
}

impl<T> Deref for Device<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.private().driver
    }
}

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    // These drivers look devices up by their id, and take what they find for their own.
    const {
        assert!(!matches!(
            T::ID,
            raw::RDMA_DRIVER_RXE
                | raw::RDMA_DRIVER_SIW
                | raw::RDMA_DRIVER_IRDMA
                | raw::RDMA_DRIVER_USNIC
                | raw::RDMA_DRIVER_HNS
        ))
    };
    ops.owner = kernel::module::this_module::<T::OwnerModule>().as_ptr();
    ops.driver_id = T::ID;
    ops.uverbs_abi_ver = T::ABI_VERSION;
    ops.query_device = Some(query::<T>);
}

/// # Safety
///
/// Only the core may call this, as `T`'s `query_device`.
unsafe extern "C" fn query<T: Driver>(
    device: *mut raw::ib_device,
    attributes: *mut raw::ib_device_attr,
    udata: *mut raw::ib_udata,
) -> c_int {
    kernel::error::from_result(|| {
        // SAFETY: The core passes its device, zeroed attributes of its own, and null or the
        // command's `udata`.
        let (device, attributes, udata) = unsafe {
            (
                Device::<T>::from_raw(device),
                &mut *attributes,
                crate::Udata::from_raw(udata),
            )
        };
        if let Some(udata) = udata {
            let nothing: [u8; 0] = udata.request::<_, 0>(0)?;
            udata.respond(nothing)?;
        }
        device.registered_attributes().fill(attributes);
        Ok(0)
    })
}
