// SPDX-License-Identifier: GPL-2.0

//! Memory regions.

use crate::{
    device::{Device, Qedr},
    domain::Pd,
    flags,
    memory::Pinned,
    mw,
};
use kernel::{dma::DmaAddress, page::PAGE_SHIFT, prelude::*, sync::Arc};
use qed::{mr::Extent, PageList};
use rdma::{
    mr::Kind,
    umem::{Source, Umem},
    Access, Permission,
};

/// The longest region: what a page list of two levels can describe.
pub(crate) const MAX_BYTES: u64 = (PageList::MAX_REGION_PAGES * qed::PAGE_SIZE) as u64;

pub(crate) enum Mr {
    User {
        key: qed::mr::Mr<Pinned>,
        page_shift: u32,
        /// Those of its domain, if they may be bound to it.
        windows: Option<mw::Count>,
    },
    Dma(qed::mr::Mr<()>),
    Fast(qed::mr::Mr<SharedList>, SharedList),
}

/// A page list that the driver goes on writing while firmware has it.
#[derive(Clone)]
pub(crate) struct SharedList(Arc<PageList>);

impl AsRef<PageList> for SharedList {
    fn as_ref(&self) -> &PageList {
        &self.0
    }
}

fn firmware_access(access: Access) -> qed::mr::Access {
    qed::mr::Access {
        local_write: access.contains(Permission::LocalWrite),
        remote_read: access.contains(Permission::RemoteRead),
        remote_write: access.contains(Permission::RemoteWrite),
        remote_atomic: access.contains(Permission::RemoteAtomic),
        bind_windows: access.contains(Permission::BindWindows) && flags::memory_windows.value(),
    }
}

impl Mr {
    fn user(
        device: &Device,
        pd: &Pd,
        source: Source,
        (address, length): (u64, u64),
        access: Access,
    ) -> Result<Self> {
        device.check_limit("a region", "length", length, MAX_BYTES)?;
        address.checked_add(length).ok_or(EINVAL)?;
        let mut umem = Umem::pin(device, source, length, access)?;
        let page_shift = match flags::large_pages.value() {
            true => umem
                .best_page_shift(device.limits().page_sizes, address)
                .ok_or(EINVAL)?,
            false => PAGE_SHIFT as u32,
        };
        let memory = Pinned::new(umem, page_shift, |pages| {
            PageList::for_region(device.function.device(), pages)
        })?;
        let extent = Extent {
            address,
            length,
            page_shift,
        };
        let access = firmware_access(access);
        Ok(Self::User {
            key: qed::mr::Mr::new(&device.function, pd.id(), extent, access, memory)?,
            page_shift,
            windows: access.bind_windows.then(|| pd.windows.clone()),
        })
    }

    fn fast(device: &Device, pd: &Pd, pages: u32) -> Result<Self> {
        device.check_limit("a region", "max_num_sg", pages, device.max_fast_pages())?;
        let list = PageList::for_region(device.function.device(), pages as usize)?;
        let list = SharedList(Arc::new(list, GFP_KERNEL)?);
        let key = qed::mr::Mr::for_fast_registration(&device.function, pd.id(), list.clone())?;
        Ok(Self::Fast(key, list))
    }

    /// The page list of a region for fast registration.
    #[inline]
    pub(crate) fn fast_list(&self) -> Result<&PageList> {
        match self {
            Self::Fast(_, list) => Ok(&list.0),
            Self::User { .. } | Self::Dma(_) => Err(EINVAL),
        }
    }
}

impl rdma::mr::Operations<Qedr> for Mr {
    fn create(device: &Device, pd: &Pd, kind: Kind) -> Result<Self> {
        match kind {
            Kind::User {
                source,
                length,
                address,
                access,
            } => Self::user(device, pd, source, (address, length), access),
            Kind::Dma(access) => {
                let access = firmware_access(access);
                qed::mr::Mr::for_dma(&device.function, pd.id(), access).map(Self::Dma)
            }
            Kind::FastRegistration(pages) => Self::fast(device, pd, pages),
        }
    }

    fn key(&self) -> u32 {
        match self {
            Self::User { key, .. } => key.key(),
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
            Self::User { page_shift, .. } => details.number(c"page_shift", *page_shift),
            Self::Dma(_) | Self::Fast(..) => Ok(()),
        }
    }

    fn prepare_to_drop(&mut self) -> Result {
        let result = match self {
            Self::User { key, .. } => key.revoke(),
            Self::Dma(key) => key.revoke(),
            Self::Fast(key, _) => key.revoke(),
        };
        match result {
            Err(error) if error == EINVAL && self.may_have_windows() => Err(EBUSY),
            _ => result,
        }
    }

    fn may_have_windows(&self) -> bool {
        matches!(self, Self::User { windows: Some(windows), .. } if !windows.is_zero())
    }
}
