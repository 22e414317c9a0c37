// SPDX-License-Identifier: GPL-2.0

//! Protection and XRC domains.

use crate::{
    device::{Caller, Device, Qedr},
    mw,
};
use hsi::abi;
use kernel::prelude::*;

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

pub(crate) struct Xrcd(pub(crate) qed::Xrcd);

impl rdma::xrcd::Operations<Qedr> for Xrcd {
    fn create(device: &Device) -> Result<Self> {
        qed::Xrcd::new(&device.function).map(Self)
    }
}
