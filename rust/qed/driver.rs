// SPDX-License-Identifier: GPL-2.0

//! Registering with qede.
//!
//! C header: [`include/linux/qed/qede_rdma.h`](srctree/include/linux/qed/qede_rdma.h)

use crate::{
    adapter::{Adapter, OwnedAdapter},
    event::NetdevEvent,
    quirks::{
        self, late_endpoints,
        late_notify::{self, Notify},
        readd::{self, Readd, Register},
    },
};
use core::{marker::PhantomData, ptr};
use kernel::{
    device,
    error::to_result,
    pci,
    prelude::*,
    sync::{
        atomic::{Acquire, AtomicFlag, Relaxed, Release},
        new_mutex, Arc, Mutex,
    },
    types::Opaque,
};

/// An RDMA driver. One value serves one adapter, and is dropped when the adapter is removed.
///
/// Removal waits until every [`Function`](crate::Function) of the adapter has been dropped. It may
/// run under the RTNL lock.
///
/// iWARP cannot follow a new Ethernet address. For that the value is dropped too, and the adapter is
/// added again.
pub trait Driver: Send + Sized + 'static {
    /// The driver's name. qede keeps the first 31 bytes.
    const NAME: &'static CStr;

    /// Takes charge of `adapter`, or declines it. Then it goes on as a plain Ethernet NIC.
    fn add(adapter: Adapter<'_>) -> Result<Option<Self>>;

    /// Reports that an adapter is left to Ethernet because of an error, in `add` or around it.
    fn failed(device: &device::Device, error: Error);

    /// Whether anybody would miss the adapter. If none of them is in use, all adapters are removed and
    /// added again after a recovery, which is the only way to get the recovered one back.
    fn is_in_use(&self) -> bool;

    /// Reports that a recovered adapter is not added again, because another is in use.
    fn stays_away(device: &device::Device);

    /// Reports a change. It may sleep.
    fn notify(&self, change: NetdevEvent);
}

/// An adapter that a driver has taken.
struct Instance<T> {
    // Dropped first: the adapter waits for the driver's `Function`s.
    driver: Option<T>,
    adapter: OwnedAdapter,
}

impl<T: Driver> Notify for Instance<T> {
    fn notify(&mut self, change: NetdevEvent) {
        // Without a driver, the last restart has failed.
        if self.driver.is_none() || self.adapter.needs_restart() {
            self.driver = None;
            match self
                .adapter
                .stop()
                .and_then(|()| T::add(self.adapter.lend()))
            {
                Ok(driver) => self.driver = driver,
                Err(error) => T::failed(self.adapter.device(), error),
            }
        } else if let Some(driver) = &self.driver {
            driver.notify(change);
        }
    }

    fn is_recovering(&self) -> bool {
        self.adapter.is_recovering()
    }

    fn is_in_use(&self) -> bool {
        self.driver.as_ref().is_some_and(T::is_in_use)
    }
}

impl<T> Drop for Instance<T> {
    fn drop(&mut self) {
        if self.adapter.is_recovering() {
            readd::lost(self.adapter.device());
        }
    }
}

/// Whether a [`Registration`] exists.
static REGISTERED: AtomicFlag = AtomicFlag::new(false);

/// Whether this crate's global locks are set up. Only who has set `REGISTERED` looks at it.
static INITIALISED: AtomicFlag = AtomicFlag::new(false);

/// The callbacks of `T`.
///
/// # Invariants
///
/// `table` is registered with qede exactly if `is_registered` says so.
#[pin_data]
struct Table<T> {
    #[pin]
    table: Opaque<raw::qedr_driver>,
    #[pin]
    is_registered: Mutex<bool>,
    _driver: PhantomData<fn() -> T>,
}

impl<T> Table<T> {
    /// Fails with `EBUSY` if qede has another driver.
    ///
    /// # Safety
    ///
    /// The table must not be dropped while it is registered.
    unsafe fn set_registered(&self, wanted: bool) -> Result {
        let mut is_registered = self.is_registered.lock();
        // SAFETY: The table is pinned, and outlives its registration by the safety requirement. The type
        // invariant says whether it has one.
        unsafe {
            match (*is_registered, wanted) {
                (false, true) => to_result(raw::qede_rdma_register_driver(self.table.get()))
                    .map_err(|_| EBUSY)?,
                (true, false) => raw::qede_rdma_unregister_driver(self.table.get()),
                _ => {}
            }
        }
        // INVARIANT: Made so just now.
        *is_registered = wanted;
        Ok(())
    }
}

// SAFETY: The table may be registered and unregistered by any thread.
unsafe impl<T> Send for Table<T> {}

// SAFETY: qede only reads the table, and the mutex keeps our calls apart.
unsafe impl<T> Sync for Table<T> {}

impl<T: Driver> Register for Table<T> {
    fn renew(&self) {
        // SAFETY: The registration waits for this call before it unregisters the table for good.
        unsafe {
            self.set_registered(false)
                .and_then(|()| self.set_registered(true))
        }
        .ok();
    }

    fn stays_away(&self, adapter: &device::Device) {
        T::stays_away(adapter);
    }
}

/// A [`Driver`]'s registration with qede. Dropping it removes all its adapters.
///
/// # Invariants
///
/// `REGISTERED` is set on this value's behalf.
pub struct Registration<T: Driver> {
    readd: Option<Readd>,
    table: Arc<Table<T>>,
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
        // INVARIANT: It is not registered.
        let table = pin_init!(Table::<T> {
            table: Opaque::new(table),
            is_registered <- new_mutex!(false),
            _driver: PhantomData,
        });
        let table = Arc::pin_init(table, GFP_KERNEL)?;

        if REGISTERED.xchg(true, Acquire) {
            return Err(EBUSY);
        }
        if !INITIALISED.xchg(true, Relaxed) {
            // SAFETY: This runs once, and before any callback can use the locks.
            unsafe {
                late_notify::init();
                late_endpoints::init();
                readd::init();
            }
        }
        // INVARIANT: Set just now.
        let mut this = Self { readd: None, table };
        this.readd = Some(Readd::new(this.table.clone())?);
        // SAFETY: `drop` unregisters the table.
        unsafe { this.table.set_registered(true) }?;
        Ok(this)
    }

    /// Offers `adapter` to the driver. The result is null if it declines.
    fn probe(mut adapter: OwnedAdapter) -> Result<*mut raw::qedr_dev> {
        if adapter.is_recovering() {
            readd::lost(adapter.device());
            return Ok(ptr::null_mut());
        }
        let Some(driver) = T::add(adapter.lend())? else {
            return Ok(ptr::null_mut());
        };
        let instance = Instance {
            driver: Some(driver),
            adapter,
        };
        late_notify::insert(KBox::new(instance, GFP_KERNEL)?)
    }

    /// # Safety
    ///
    /// Only qede may call this, as the `add` of a registered table.
    unsafe extern "C" fn add(
        cdev: *mut raw::qed_dev,
        pdev: *mut raw::pci_dev,
        netdev: *mut raw::net_device,
    ) -> *mut raw::qedr_dev {
        if quirks::recovery_failed(cdev) {
            return ptr::null_mut();
        }
        // SAFETY: qede keeps all three valid until `remove` has returned, and that drops the
        // adapter. If we return null, the adapter has been dropped already.
        let adapter = unsafe { OwnedAdapter::new(cdev, pdev, netdev) };
        // SAFETY: `pci::Device` is a transparent wrapper of `pci_dev`, which is valid as above.
        let pci: &pci::Device = unsafe { &*pdev.cast() };
        let cookie = adapter.and_then(Self::probe);
        let cookie = cookie.inspect_err(|&error| T::failed(pci.as_ref(), error));
        cookie.unwrap_or(ptr::null_mut())
    }

    extern "C" fn remove(cookie: *mut raw::qedr_dev) {
        late_notify::remove(cookie);
    }

    extern "C" fn notify(cookie: *mut raw::qedr_dev, event: raw::qede_rdma_event) {
        let change = match event {
            raw::QEDE_UP | raw::QEDE_DOWN => NetdevEvent::Link,
            raw::QEDE_CHANGE_ADDR => NetdevEvent::Address,
            // The MTU is read whenever it is needed, and qede never sends `QEDE_CLOSE`.
            _ => return,
        };
        late_notify::notify(cookie, change);
    }
}

impl<T: Driver> Drop for Registration<T> {
    fn drop(&mut self) {
        self.readd = None;
        // SAFETY: This only unregisters.
        unsafe { self.table.set_registered(false) }.ok();
        REGISTERED.store(false, Release);
    }
}
