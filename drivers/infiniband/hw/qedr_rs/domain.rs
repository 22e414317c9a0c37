// SPDX-License-Identifier: GPL-2.0

//! Protection and XRC domains.

use crate::{
    device::{Caller, Device, Qedr},
    mw,
};
use hsi::abi;
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::{new_mutex, Arc, Mutex},
};

pub(crate) struct Pd {
    number: qed::Pd,
    pub(crate) windows: mw::Count,
}

impl Pd {
    pub(crate) fn id(&self) -> qed::PdId {
        self.number.id()
    }
}

impl rdma::pd::Operations<Qedr> for Pd {
    fn create(device: &Device, caller: Option<Caller<'_>>) -> Result<Self> {
        let pd = Self {
            number: qed::Pd::new(&device.function)?,
            windows: mw::Count::new()?,
        };
        if let Some(caller) = caller {
            let pd_id = pd.id().into();
            caller.udata.respond(abi::PdResponse { pd_id })?;
        }
        Ok(pd)
    }
}

type Numbers = Arc<Mutex<RBTree<u32, qed::Xrcd>>>;

/// The numbers of a device's XRC domains. They go with the device, so that a domain which the core
/// never destroys cannot hold up the adapter's removal.
pub(crate) struct XrcdNumbers(Numbers);

impl XrcdNumbers {
    pub(crate) fn new() -> Result<Self> {
        Arc::pin_init(new_mutex!(RBTree::new()), GFP_KERNEL).map(Self)
    }
}

impl Drop for XrcdNumbers {
    fn drop(&mut self) {
        *self.0.lock() = RBTree::new();
    }
}

pub(crate) struct Xrcd {
    pub(crate) id: qed::XrcdId,
    numbers: Numbers,
}

impl rdma::xrcd::Operations<Qedr> for Xrcd {
    fn create(device: &Device) -> Result<Self> {
        let number = qed::Xrcd::new(&device.function)?;
        let (id, numbers) = (number.id(), device.xrcds.0.clone());
        numbers
            .lock()
            .try_create_and_insert(id.into(), number, GFP_KERNEL)?;
        Ok(Self { id, numbers })
    }
}

impl Drop for Xrcd {
    fn drop(&mut self) {
        self.numbers.lock().remove(&self.id.into());
    }
}
