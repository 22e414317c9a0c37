// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use crate::{
    device::{Caller, Device, Qedr},
    domain::{MwCount, Pd},
    memory::Pinned,
    params,
};
use kernel::{
    dma::DmaAddress,
    page::PAGE_SHIFT,
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};
use qed::{mr::IovaRange, Pbl};
use rdma::{
    mr::{Changes, UserMemory},
    umem::{Source, Umem},
    Access, Permission,
};

/// The longest region: what a page list of two levels can describe.
pub(crate) const MAX_BYTES: u64 = (Pbl::MAX_MR_PAGES * qed::PAGE_SIZE) as u64;

pub(crate) enum Mr {
    User(UserMr),
    Dma(qed::mr::Mr<()>),
    Fast(qed::mr::Mr<FastList>, FastList),
}

pub(crate) struct UserMr {
    key: qed::mr::Mr<Pinned>,
    /// What its pages were pinned for.
    pinned: UserMemory,
    extent: IovaRange,
    access: Access,
    /// Those of its domain, if they may be bound to it.
    windows: Option<MwCount>,
}

/// A page list that the driver goes on writing while firmware has it.
#[derive(Clone)]
pub(crate) struct FastList(Arc<Pbl>);

impl AsRef<Pbl> for FastList {
    fn as_ref(&self) -> &Pbl {
        &self.0
    }
}

fn firmware_access(access: Access) -> qed::mr::Access {
    qed::mr::Access {
        local_write: access.contains(Permission::LocalWrite),
        remote_read: access.contains(Permission::RemoteRead),
        remote_write: access.contains(Permission::RemoteWrite),
        remote_atomic: access.contains(Permission::RemoteAtomic),
        mw_bind: access.contains(Permission::BindWindows) && params::memory_windows.value(),
    }
}

/// Pins a program's memory, and lists its pages.
fn pin(device: &Device, memory: UserMemory) -> Result<(Pinned, IovaRange)> {
    let UserMemory {
        source,
        length,
        iova: address,
        access,
    } = memory;
    device.check_limit("a region", "length", length, MAX_BYTES)?;
    address.checked_add(length).ok_or(EINVAL)?;
    let mut umem = Umem::pin(device, source, length, access)?;
    let page_shift = match params::large_pages.value() {
        true => umem
            .best_page_shift(device.limits().page_size_cap, address)
            .ok_or(EINVAL)?,
        false => PAGE_SHIFT as u32,
    };
    let pages = Pinned::new(umem, page_shift, |pages| {
        Pbl::for_mr(device.function.device(), pages)
    })?;
    let extent = IovaRange {
        address,
        length,
        page_shift,
    };
    Ok((pages, extent))
}

impl UserMr {
    fn new(device: &Device, pd: &Pd, memory: UserMemory) -> Result<Self> {
        let (pages, extent) = pin(device, memory)?;
        let rights = firmware_access(memory.access);
        Ok(Self {
            key: qed::mr::Mr::new(&device.function, pd.id(), extent, rights, pages)?,
            pinned: memory,
            extent,
            access: memory.access,
            windows: rights.mw_bind.then(|| pd.mw_count.clone()),
        })
    }

    fn change(&mut self, device: &Device, changes: Changes<'_, Qedr>) -> Result {
        if !matches!(self.pinned.source, Source::Process(_)) {
            return Err(EOPNOTSUPP);
        }
        let access = changes.access.unwrap_or(self.access);
        let (pinned, pages, extent) = match changes.translation {
            Some((start, length, iova)) => {
                let memory = UserMemory {
                    source: Source::Process(start),
                    length,
                    iova,
                    access,
                };
                let (pages, extent) = pin(device, memory)?;
                (memory, Some(pages), extent)
            }
            // Pages that were pinned for reading may be shared with other processes.
            None if access.is_writable() && !self.pinned.access.is_writable() => {
                return Err(EACCES)
            }
            None => (self.pinned, None, self.extent),
        };
        let rights = firmware_access(access);
        self.key
            .reregister(changes.pd.id(), extent, rights, pages)?;
        (self.pinned, self.extent, self.access) = (pinned, extent, access);
        self.windows = rights.mw_bind.then(|| changes.pd.mw_count.clone());
        Ok(())
    }
}

impl Mr {
    fn may_have_windows(&self) -> bool {
        matches!(self, Self::User(UserMr { windows: Some(windows), .. }) if windows.load(Relaxed) != 0)
    }

    /// The page list of a region for fast registration.
    #[inline]
    pub(crate) fn fast_list(&self) -> Result<&Pbl> {
        match self {
            Self::Fast(_, list) => Ok(&list.0),
            Self::User(_) | Self::Dma(_) => Err(EINVAL),
        }
    }
}

#[vtable]
impl rdma::mr::Operations<Qedr> for Mr {
    fn get_dma_mr(device: &Device, pd: &Pd, access: Access) -> Result<Self> {
        qed::mr::Mr::for_dma(&device.function, pd.id(), firmware_access(access)).map(Self::Dma)
    }

    fn reg_user_mr(
        device: &Device,
        pd: &Pd,
        memory: UserMemory,
        _: Option<Caller<'_>>,
    ) -> Result<Self> {
        UserMr::new(device, pd, memory).map(Self::User)
    }

    fn rereg_user_mr(&mut self, device: &Device, changes: Changes<'_, Qedr>) -> Result {
        match self {
            Self::User(mr) => mr.change(device, changes),
            Self::Dma(_) | Self::Fast(..) => Err(EINVAL),
        }
    }

    fn alloc_mr(device: &Device, pd: &Pd, pages: u32) -> Result<Self> {
        device.check_limit("a region", "max_num_sg", pages, device.max_fast_pages())?;
        let list = Pbl::for_mr(device.function.device(), pages as usize)?;
        let list = FastList(Arc::new(list, GFP_KERNEL)?);
        let key = qed::mr::Mr::for_fast_registration(&device.function, pd.id(), list.clone())?;
        Ok(Self::Fast(key, list))
    }

    fn rkey(&self) -> u32 {
        self.lkey()
    }

    fn lkey(&self) -> u32 {
        match self {
            Self::User(mr) => mr.key.key(),
            Self::Dma(key) => key.key(),
            Self::Fast(key, _) => key.key(),
        }
    }

    #[inline]
    fn set_page(&self, index: usize, address: DmaAddress) -> Result {
        self.fast_list()?.set(index, address)
    }

    fn describe(&self, details: &mut rdma::Details) -> Result {
        match self {
            Self::User(mr) => details.number(c"page_shift", mr.extent.page_shift),
            Self::Dma(_) | Self::Fast(..) => Ok(()),
        }
    }

    fn prepare_to_drop(&mut self) -> Result {
        let result = match self {
            Self::User(mr) => mr.key.deregister(),
            Self::Dma(key) => key.deregister(),
            Self::Fast(key, _) => key.deregister(),
        };
        match result {
            Err(error) if error == EINVAL && self.may_have_windows() => Err(EBUSY),
            _ => result,
        }
    }
}
