// SPDX-License-Identifier: GPL-2.0

//! Type 2 memory windows, which are off unless the `memory_windows` parameter is set.

use crate::{
    device::{Device, Qedr},
    domain::Pd,
    flags,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};

/// How many windows a protection domain has.
#[derive(Clone)]
pub(crate) struct Count(Arc<Atomic<u32>>);

impl Count {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(Arc::new(Atomic::new(0), GFP_KERNEL)?))
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.0.load(Relaxed) == 0
    }
}

pub(crate) struct Mw {
    key: qed::mr::Mr<()>,
    count: Count,
}

impl rdma::mw::Operations<Qedr> for Mw {
    fn create(device: &Device, pd: &Pd) -> Result<Self> {
        if !flags::memory_windows.value() {
            return Err(EOPNOTSUPP);
        }
        let key = qed::mr::Mr::window(&device.function, pd.id())?;
        let count = pd.windows.clone();
        count.0.add(1, Relaxed);
        Ok(Self { key, count })
    }

    fn key(&self) -> u32 {
        self.key.key()
    }

    fn prepare_to_drop(&mut self) -> Result {
        self.key.revoke()
    }
}

impl Drop for Mw {
    fn drop(&mut self) {
        self.count.0.fetch_sub(1, Relaxed);
    }
}
