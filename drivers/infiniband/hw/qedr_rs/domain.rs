// SPDX-License-Identifier: GPL-2.0

//! Protection and XRC domains.

use crate::{
    device::{Caller, Device, Qedr},
    xrcd_ids::Xrcd,
};
use hsi::abi;
use kernel::{
    prelude::*,
    sync::{atomic::Atomic, Arc},
};

/// How many memory windows a protection domain has.
pub(crate) type MwCount = Arc<Atomic<u32>>;

pub(crate) struct Pd {
    hardware: qed::Pd,
    pub(crate) mw_count: MwCount,
}

impl Pd {
    pub(crate) fn id(&self) -> qed::PdId {
        self.hardware.id()
    }
}

impl rdma::pd::Operations<Qedr> for Pd {
    fn create(device: &Device, caller: Option<Caller<'_>>) -> Result<Self> {
        let pd = Self {
            hardware: qed::Pd::new(&device.function)?,
            mw_count: Arc::new(Atomic::new(0), GFP_KERNEL)?,
        };
        if let Some(caller) = caller {
            let pd_id = pd.id().into();
            caller.udata.respond(abi::PdResponse { pd_id })?;
        }
        Ok(pd)
    }
}

#[vtable]
impl rdma::xrcd::Operations<Qedr> for Xrcd {
    fn create(device: &Device, _: Option<rdma::Udata<'_>>) -> Result<Self> {
        device.xrcd_ids.allocate(&device.function)
    }
}
