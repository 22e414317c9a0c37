// SPDX-License-Identifier: GPL-2.0

//! qede can call `notify` during and after `remove`.
//!
//! So the `struct qedr_dev *` that it gets from `add` is no pointer, but a cookie that is never
//! reused. It is looked up in a list of the adapters that still exist.

use crate::event::NetdevEvent;
use core::ptr;
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// What a cookie stands for.
pub(crate) trait Notify: Send {
    fn notify(&mut self, change: NetdevEvent);

    fn is_recovering(&self) -> bool;

    fn is_in_use(&self) -> bool;
}

/// It has its own lock, because an instance may wait for its users, which must not hold up the other
/// adapters. It is empty after [`remove`].
type Slot = Arc<Mutex<Option<KBox<dyn Notify>>>>;

struct Instances {
    list: KVec<(usize, Slot)>,
    last_cookie: usize,
}

kernel::sync::global_lock! {
    // SAFETY: `init` is called before any adapter is added.
    unsafe(uninit) static INSTANCES: Mutex<Instances> = Instances {
        list: KVec::new(),
        last_cookie: 0,
    };
}

/// # Safety
///
/// It must be called once, before any other function of this module.
pub(crate) unsafe fn init() {
    // SAFETY: By the safety requirement.
    unsafe { INSTANCES.init() };
}

/// Keeps `instance` until [`remove`], and returns its cookie, which is not null.
pub(crate) fn insert(instance: KBox<dyn Notify>) -> Result<*mut raw::qedr_dev> {
    let slot = Arc::pin_init(new_mutex!(Some(instance)), GFP_KERNEL)?;
    let mut instances = INSTANCES.lock();
    let cookie = instances.last_cookie.checked_add(1).ok_or(EOVERFLOW)?;
    instances.last_cookie = cookie;
    instances.list.push((cookie, slot.clone()), GFP_KERNEL)?;
    Ok(ptr::without_provenance_mut(cookie))
}

/// Drops the instance of `cookie`, after any [`notify`] that is using it.
pub(crate) fn remove(cookie: *mut raw::qedr_dev) {
    let mut instances = INSTANCES.lock();
    let index = instances.list.iter().position(|it| it.0 == cookie.addr());
    let removed = index.and_then(|index| instances.list.remove(index).ok());
    if instances.list.is_empty() {
        // A static is never dropped, so its buffer would outlive the module.
        instances.list = KVec::new();
    }
    drop(instances);
    let instance = removed.and_then(|(_, slot)| slot.lock().take());
    drop(instance);
}

/// Passes `change` to the instance of `cookie`, if that still exists.
pub(crate) fn notify(cookie: *mut raw::qedr_dev, change: NetdevEvent) {
    let instances = INSTANCES.lock();
    let found = instances.list.iter().find(|it| it.0 == cookie.addr());
    let Some((_, slot)) = found.cloned() else {
        return;
    };
    drop(instances);
    let mut instance = slot.lock();
    if let Some(instance) = &mut *instance {
        instance.notify(change);
    }
}

/// Whether any instance is in use. `None` if one is busy with a change, or a recovery is about to take it.
///
/// It waits for no instance, since a busy one may need the caller's RTNL.
pub(crate) fn any_in_use() -> Option<bool> {
    let instances = INSTANCES.lock();
    instances.list.iter().try_fold(false, |any, (_, slot)| {
        let instance = slot.try_lock()?;
        let instance = instance.as_ref().filter(|it| !it.is_recovering())?;
        Some(any || instance.is_in_use())
    })
}
