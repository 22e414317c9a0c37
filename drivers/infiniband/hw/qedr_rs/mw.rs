// SPDX-License-Identifier: GPL-2.0

//! Type 2 memory windows, which are off unless the `memory_windows` parameter is set.

use crate::{
    device::{Caller, Device, Qedr},
    domain::{MwCount, Pd},
};
use kernel::{prelude::*, sync::atomic::Relaxed};

pub(crate) struct Mw {
    hardware: qed::mr::Mr<()>,
    count: MwCount,
}

#[vtable]
impl rdma::mw::Operations<Qedr> for Mw {
    fn create(device: &Device, pd: &Pd, _: Caller<'_>) -> Result<Self> {
        let hardware = qed::mr::Mr::for_mw(&device.function, pd.id())?;
        let count = pd.mw_count.clone();
        count.add(1, Relaxed);
        Ok(Self { hardware, count })
    }

    fn rkey(&self) -> u32 {
        self.hardware.key()
    }

    fn prepare_to_drop(&mut self) -> Result {
        self.hardware.deregister()
    }
}

impl Drop for Mw {
    fn drop(&mut self) {
        self.count.fetch_sub(1, Relaxed);
    }
}
