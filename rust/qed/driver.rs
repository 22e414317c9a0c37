// SPDX-License-Identifier: GPL-2.0

//! Registering with qede.
//!
//! C header: [`include/linux/qed/qede_rdma.h`](srctree/include/linux/qed/qede_rdma.h)

use crate::{event, Adapter};
use core::{marker::PhantomData, ptr};
use kernel::{
    device,
    error::to_result,
    pci,
    prelude::*,
    sync::atomic::{Acquire, AtomicFlag, Relaxed, Release},
    types::Opaque,
};

/// A change of an adapter's network interface.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// The link went up or down.
    Link,
    /// The interface has a new Ethernet address.
    Address,
}

/// An RDMA driver. One value serves one adapter, and is dropped when the adapter is removed.
///
/// Removal waits until every [`Function`](crate::Function) of the adapter has been dropped. It may
/// run under the RTNL lock.
pub trait Driver: Send + Sized + 'static {
    /// The driver's name. qede keeps the first 31 bytes.
    const NAME: &'static CStr;

    /// Takes charge of `adapter`, or declines it. Then it goes on as a plain Ethernet NIC.
    fn add(adapter: &mut Adapter) -> Result<Option<Self>>;

    /// Reports that an adapter is left to Ethernet because of an error, in `add` or around it.
    fn failed(device: &device::Device, error: Error);

    /// Reports a change. It may sleep.
    fn notify(&self, change: Change);
}

/// [`Driver`] without what keeps it from being a trait object.
trait Notify: Send {
    fn notify(&self, change: Change);
}

impl<T: Driver> Notify for T {
    fn notify(&self, change: Change) {
        Driver::notify(self, change);
    }
}

/// An adapter that has been taken. The driver is dropped first.
struct Instance {
    cookie: usize,
    driver: KBox<dyn Notify>,
    _adapter: Adapter,
}

struct Instances {
    list: KVec<Instance>,
    last_cookie: usize,
}

kernel::sync::global_lock! {
    /// qede can call `notify` during and after `remove`, so it gets a cookie and not a pointer.
    // SAFETY: `Registration::new` initialises it before qede can call back.
    unsafe(uninit) static INSTANCES: Mutex<Instances> = Instances {
        list: KVec::new(),
        last_cookie: 0,
    };
}

/// Whether a [`Registration`] exists.
static CLAIMED: AtomicFlag = AtomicFlag::new(false);

/// Whether this crate's global locks are set up. Only who has set `CLAIMED` looks at it.
static INITIALISED: AtomicFlag = AtomicFlag::new(false);

/// A [`Driver`]'s registration with qede. Dropping it removes all its adapters.
///
/// # Invariants
///
/// `table` is registered with qede, and `CLAIMED` is set on this value's behalf.
pub struct Registration<T: Driver> {
    table: KBox<Opaque<raw::qedr_driver>>,
    _driver: PhantomData<fn() -> T>,
}

impl<T: Driver> Registration<T> {
    /// Registers `T`, which is offered the present adapters before this returns.
    ///
    /// qede takes one RDMA driver. The error is `EBUSY` if it has one.
    pub fn new() -> Result<Self> {
        let mut table = raw::qedr_driver {
            add: Some(Self::add),
            remove: Some(Self::remove),
            notify: Some(Self::notify),
            ..Default::default()
        };
        for (to, from) in table.name.iter_mut().take(31).zip(T::NAME.to_bytes()) {
            *to = *from;
        }
        let table = KBox::new(Opaque::new(table), GFP_KERNEL)?;

        if CLAIMED.xchg(true, Acquire) {
            return Err(EBUSY);
        }
        if !INITIALISED.xchg(true, Relaxed) {
            // SAFETY: This runs once, and before any callback can use the locks.
            unsafe {
                INSTANCES.init();
                event::init();
            }
        }
        // SAFETY: The table is on the heap, and `drop` unregisters it before it is freed.
        if to_result(unsafe { raw::qede_rdma_register_driver(table.get()) }).is_err() {
            CLAIMED.store(false, Release);
            return Err(EBUSY);
        }
        // INVARIANT: Both were established just now.
        Ok(Self {
            table,
            _driver: PhantomData,
        })
    }

    fn adopt(mut adapter: Adapter) -> Result<usize> {
        let Some(driver) = T::add(&mut adapter)? else {
            return Ok(0);
        };
        let driver = KBox::new(driver, GFP_KERNEL)?;
        let mut instances = INSTANCES.lock();
        instances.last_cookie = instances.last_cookie.checked_add(1).ok_or(EOVERFLOW)?;
        let cookie = instances.last_cookie;
        let instance = Instance {
            cookie,
            driver,
            _adapter: adapter,
        };
        instances.list.push(instance, GFP_KERNEL)?;
        Ok(cookie)
    }

    /// # Safety
    ///
    /// Only qede may call this, as the `add` of a registered table.
    unsafe extern "C" fn add(
        device: *mut raw::qed_dev,
        pci: *mut raw::pci_dev,
        netdev: *mut raw::net_device,
    ) -> *mut raw::qedr_dev {
        // qede goes on offering an adapter that it has failed to recover.
        if device.is_null() {
            return ptr::null_mut();
        }
        // SAFETY: qede keeps all three valid until `remove` has returned, and that drops the
        // adapter. If we return null, the adapter has been dropped already.
        let adapter = unsafe { Adapter::new(device, pci, netdev) };
        // SAFETY: `pci::Device` is a transparent wrapper of `pci_dev`, which is valid as above.
        let pci: &pci::Device = unsafe { &*pci.cast() };
        let cookie = adapter.and_then(Self::adopt);
        let cookie = cookie.inspect_err(|&error| T::failed(pci.as_ref(), error));
        ptr::without_provenance_mut(cookie.unwrap_or(0))
    }

    extern "C" fn remove(cookie: *mut raw::qedr_dev) {
        let mut instances = INSTANCES.lock();
        let index = instances.position(cookie);
        let instance = index.map(|index| instances.list.remove(index));
        if instances.list.is_empty() {
            instances.list = KVec::new();
        }
        drop(instances);
        drop(instance);
    }

    extern "C" fn notify(cookie: *mut raw::qedr_dev, event: raw::qede_rdma_event) {
        let change = match event {
            raw::QEDE_UP | raw::QEDE_DOWN => Change::Link,
            raw::QEDE_CHANGE_ADDR => Change::Address,
            // The MTU is read whenever it is needed, and qede never sends `QEDE_CLOSE`.
            _ => return,
        };
        let instances = INSTANCES.lock();
        let index = instances.position(cookie);
        if let Some(instance) = index.and_then(|index| instances.list.get(index)) {
            instance.driver.notify(change);
        }
    }
}

impl Instances {
    fn position(&self, cookie: *mut raw::qedr_dev) -> Option<usize> {
        self.list.iter().position(|it| it.cookie == cookie.addr())
    }
}

impl<T: Driver> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: The table is registered by the type invariant.
        unsafe { raw::qede_rdma_unregister_driver(self.table.get()) };
        CLAIMED.store(false, Release);
    }
}

// SAFETY: The table may be unregistered by any thread.
unsafe impl<T: Driver> Send for Registration<T> {}

// SAFETY: There are no methods on `&self`.
unsafe impl<T: Driver> Sync for Registration<T> {}
