// SPDX-License-Identifier: GPL-2.0

//! Type 2 memory windows, which are off unless the `memory_windows` parameter is set.

use crate::{
    device::{Device, Qedr},
    domain::Pd,
    module_parameters,
};
use kernel::prelude::*;

pub(crate) struct Mw(qed::mr::Mr<()>);

impl rdma::mw::Operations<Qedr> for Mw {
    fn create(device: &Device, pd: &Pd) -> Result<Self> {
        if !module_parameters::memory_windows.value() {
            return Err(EOPNOTSUPP);
        }
        qed::mr::Mr::window(&device.function, pd.0.id()).map(Self)
    }

    fn key(&self) -> u32 {
        self.0.key()
    }
}
