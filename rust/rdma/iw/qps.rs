// SPDX-License-Identifier: GPL-2.0

//! An iWARP device's QPs by their numbers, and the references that `iw_cm` holds to them.

use super::{connection::State, id::SharedId};
use crate::{Device, Driver};
use core::ptr;
use kernel::{
    prelude::*,
    rbtree::{Entry, RBTree, RBTreeNodeReservation},
    sync::{new_condvar, new_spinlock_irq, Arc, CondVar, SpinLockIrq},
};

/// # Invariants
///
/// `qp` is allocated. Its driver's data is initialised while `is_open` is set or `users` is not 0.
struct Qp {
    qp: *mut raw::ib_qp,
    /// Whether it may get new users.
    is_open: bool,
    users: usize,
    /// It lasts until the QP has no users, which is before the end of its id's destruction.
    connection: Option<Arc<SharedId<State>>>,
}

// SAFETY: Any thread may call a QP's verbs.
unsafe impl Send for Qp {}

/// The core takes its lock under an id's, which in turn is taken under a connection's.
#[pin_data]
pub(crate) struct Qps {
    #[pin]
    table: SpinLockIrq<RBTree<u32, Qp>>,
    #[pin]
    unused: CondVar,
}

impl Qps {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            table <- new_spinlock_irq!(RBTree::new()),
            unused <- new_condvar!(),
        })
    }

    /// Reserves `number` for `qp`, or fails with `EEXIST`.
    ///
    /// # Safety
    ///
    /// `qp` must be a QP of the table's device, and stay allocated until [`Self::remove`] has returned.
    pub(crate) unsafe fn insert(&self, number: u32, qp: *mut raw::ib_qp) -> Result {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        // INVARIANT: By the safety requirement, and it is neither open nor used.
        let qp = Qp {
            qp,
            is_open: false,
            users: 0,
            connection: None,
        };
        match self.table.lock().entry(number) {
            Entry::Vacant(place) => _ = place.insert(qp, node),
            Entry::Occupied(_) => return Err(EEXIST),
        }
        Ok(())
    }

    /// Lets the core find the QP with `number`, if there is one.
    ///
    /// # Safety
    ///
    /// Its data must be initialised, and stay so until [`Self::remove`] has returned.
    pub(crate) unsafe fn open(&self, number: u32) {
        if let Some(qp) = self.table.lock().get_mut(&number) {
            // INVARIANT: By the safety requirement.
            qp.is_open = true;
        }
    }

    /// Ends the connection of the QP with `number`, and waits until the core has let go of the QP.
    pub(crate) fn remove(&self, number: u32) {
        let connection = self.table.lock().get_mut(&number).and_then(|qp| {
            qp.is_open = false;
            qp.connection.clone()
        });
        if let Some(connection) = connection {
            connection.close(Err(ECONNABORTED), &[]);
        }
        let mut table = self.table.lock();
        while table.get(&number).is_some_and(|qp| qp.users != 0) {
            self.unused.wait(&mut table);
        }
        table.remove(&number);
    }

    /// Takes a reference to an open QP, if `check` agrees.
    fn get(&self, number: u32, check: impl FnOnce(&mut Qp) -> Result) -> Result<*mut raw::ib_qp> {
        let mut table = self.table.lock();
        let qp = table.get_mut(&number).filter(|qp| qp.is_open);
        let qp = qp.ok_or(EINVAL)?;
        check(qp)?;
        qp.users = qp.users.wrapping_add(1);
        Ok(qp.qp)
    }

    fn put(&self, number: u32) {
        loop {
            let mut table = self.table.lock();
            let Some(qp) = table.get_mut(&number) else {
                return;
            };
            let is_last = qp.users == 1;
            let Some(connection) = qp.connection.take_if(|_| is_last) else {
                qp.users = qp.users.saturating_sub(1);
                return self.unused.notify_all();
            };
            drop(table);
            connection.revoke();
        }
    }

    /// Gives the QP with `number` its `connection`, and keeps it live while `call` runs on it. It
    /// fails with `EISCONN` if the QP has one.
    pub(super) fn with_connection(
        &self,
        number: u32,
        connection: &Arc<SharedId<State>>,
        call: impl FnOnce(*mut raw::ib_qp) -> Result,
    ) -> Result {
        let qp = self.get(number, |qp| {
            if qp.connection.is_some() {
                return Err(EISCONN);
            }
            qp.connection = Some(connection.clone());
            Ok(())
        })?;
        let result = call(qp);
        self.put(number);
        result
    }
}

/// # Safety
///
/// Only the core may call this, as `T`'s `iw_get_qp`.
pub(super) unsafe extern "C" fn get<T: Driver>(
    device: *mut raw::ib_device,
    number: c_int,
) -> *mut raw::ib_qp {
    // SAFETY: The core passes its device.
    let qps = unsafe { Device::<T>::from_raw(device) }.iw_qps();
    qps.get(number as u32, |_| Ok(()))
        .unwrap_or(ptr::null_mut())
}

pub(super) extern "C" fn ignore(_qp: *mut raw::ib_qp) {}

/// # Safety
///
/// Only the core may call this, as `T`'s `iw_rem_ref`.
pub(super) unsafe extern "C" fn put<T: Driver>(qp: *mut raw::ib_qp) {
    // SAFETY: The core passes what `get` has given it, so the QP and its device are live until the
    // table's lock is released for the last time.
    unsafe {
        Device::<T>::from_raw((*qp).device)
            .iw_qps()
            .put((*qp).qp_num)
    };
}
