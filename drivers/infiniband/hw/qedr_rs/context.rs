// SPDX-License-Identifier: GPL-2.0

//! A program's context: its DPI, and the recovery records of its doorbells.

use crate::{
    device::{Caller, Device, Qedr},
    services::Services,
};
use hsi::abi;
use kernel::{
    page::Page,
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};
use rdma::{mmap, Udata};

/// What a program can map.
pub(crate) enum Mapping {
    /// Owning the DPI keeps it from another program for as long as this one has it mapped.
    Dpi(Arc<qed::Dpi>),
    Record(Arc<Page>),
}

impl mmap::Mapping for Mapping {
    fn memory(&self) -> mmap::Memory<'_> {
        match self {
            Self::Dpi(dpi) => mmap::Memory::WriteCombining(dpi.addresses()),
            Self::Record(page) => mmap::Memory::Page(page),
        }
    }
}

pub(crate) struct Context {
    pub(crate) dpi: Arc<qed::Dpi>,
    /// `abi::CONTEXT_*`, and junk from some released providers.
    flags: u32,
    _entry: mmap::Entry,
    services: Arc<Services>,
}

impl Drop for Context {
    fn drop(&mut self) {
        self.services.contexts.add(-1, Relaxed);
    }
}

impl Context {
    pub(crate) fn has_new_push_format(&self) -> bool {
        self.flags & abi::CONTEXT_EDPM_MODE != 0
    }
}

#[vtable]
impl rdma::ucontext::Operations<Qedr> for Context {
    fn create(device: &Device, mappings: mmap::Table<'_, Qedr>, udata: Udata<'_>) -> Result<Self> {
        let request: abi::ContextRequest = udata.request(0)?;
        let dpi = qed::Dpi::new(&device.function).inspect_err(|_| {
            complain!(
                device.function.device(),
                NO_DOORBELL_WINDOW,
                "no doorbell window is free for another context"
            );
        })?;
        let dpi = Arc::new(dpi, GFP_KERNEL)?;
        // Being first, it gets the key 0, which in a recovery record's place means "none".
        let entry = mappings.insert(Mapping::Dpi(dpi.clone()))?;

        let limits = device.limits();
        let mut response = abi::ContextResponse {
            db_pa: entry.key(),
            db_size: dpi.size(),
            max_send_wr: limits.max_wr,
            max_recv_wr: limits.max_wr,
            max_srq_wr: limits.max_srq_wr,
            sges_per_send_wr: device.protocol.max_send_elements(),
            sges_per_recv_wr: hsi::limits::MAX_SGES,
            sges_per_srq_wr: limits.max_srq_sge,
            max_cqes: hsi::limits::max_cqe(kernel::page::PAGE_SIZE),
            wids_enabled: 1,
            wid_count: dpi.wid_count(),
            ..Default::default()
        };
        if limits.user_dpm_enabled {
            response.dpm_flags = match device.is_roce() {
                true => abi::DPM_ROCE_ENHANCED | abi::DPM_ROCE_LEGACY | abi::DPM_ROCE_EDPM_MODE,
                false => abi::DPM_IWARP_LEGACY,
            };
        }
        if request.context_flags & abi::CONTEXT_DPM_SIZES != 0 {
            response.dpm_flags |= abi::DPM_SIZES_SET;
            response.ldpm_limit_size = abi::LDPM_LIMIT;
            response.edpm_trans_size = abi::EDPM_TRANSACTION;
            response.edpm_limit_size = abi::EDPM_LIMIT;
        }
        udata.respond(response)?;
        device.services.contexts.add(1, Relaxed);
        Ok(Self {
            dpi,
            flags: request.context_flags,
            _entry: entry,
            services: device.services.clone(),
        })
    }
}

/// The page where a provider keeps the last value of one of its doorbells, if it does that.
#[derive(Default)]
pub(crate) struct DoorbellRecord(Option<(qed::UserDbRecord, mmap::Entry)>);

impl DoorbellRecord {
    /// For the doorbell `offset` bytes into the caller's DPI.
    pub(crate) fn new<V: qed::DoorbellValue>(caller: &Caller<'_>, offset: u32) -> Result<Self> {
        if caller.context.flags & abi::CONTEXT_DB_REC == 0 {
            return Ok(Self(None));
        }
        let record = qed::UserDbRecord::new::<V>(&caller.context.dpi, offset)?;
        let entry = caller
            .mappings
            .insert(Mapping::Record(record.page().clone()))?;
        Ok(Self(Some((record, entry))))
    }

    /// The key to map it by, or 0.
    pub(crate) fn key(&self) -> u64 {
        self.0.as_ref().map_or(0, |(_, entry)| entry.key())
    }
}
