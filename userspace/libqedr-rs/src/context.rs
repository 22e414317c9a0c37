// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An open adapter: its limits and its doorbell window.

use hsi::abi::{self, ContextRequest, ContextResponse};
use hsi::limits::{self, MAX_DEPTH, MAX_SGES};
use hsi::{Protocol, PushPolicy};
use ibverbs::{
    page_bytes, Control, CreateCq, CreateQp, CreateSrq, DeviceAttributes, DeviceFile, Errno,
    Mapping, Modification, Open, Provider, QpParts, Result, SharedBuffer,
};

use crate::ring::Doorbell;
use crate::{cq, qp, receive, send, srq};

pub(crate) struct Context {
    pub(crate) protocol: Protocol,
    pub(crate) limits: ContextResponse,
    pub(crate) push: PushPolicy,
    /// The context's pages of the doorbell BAR.
    pub(crate) dpi: Mapping,
}

impl Context {
    /// The doorbell at `offset` in the window, with the recovery record that has the key `record`.
    pub(crate) fn doorbell<T>(
        &self,
        file: DeviceFile<'_>,
        offset: u32,
        record: u64,
    ) -> Result<Doorbell<T>> {
        let mapped = || {
            let record = match record {
                // The kernel keeps no records.
                0 => Mapping::unread(),
                key => Mapping::new(file, key, page_bytes())?.register(0),
            };
            Ok(Doorbell {
                register: self.dpi.register(offset as usize)?,
                record: record?,
            })
        };
        mapped().inspect_err(|error| {
            log!(
                MAPPING_FAILED,
                "cannot map the doorbell at {offset:#x}: {error:?}"
            )
        })
    }
}

fn push_policy(response: &ContextResponse) -> PushPolicy {
    let has = |flag: u8| response.dpm_flags & flag != 0;
    let (legacy, enhanced, transaction) = if has(abi::DPM_SIZES_SET) {
        // The first kernels to set the flag left the enhanced limit zero.
        let enhanced = Some(response.edpm_limit_size).filter(|&limit| limit != 0);
        (
            response.ldpm_limit_size,
            enhanced.unwrap_or(abi::EDPM_LIMIT),
            response.edpm_trans_size,
        )
    } else {
        (abi::LDPM_LIMIT, abi::EDPM_LIMIT, abi::EDPM_TRANSACTION)
    };
    let below = |flag: u8, limit: u16| if has(flag) { u32::from(limit) + 1 } else { 0 };
    PushPolicy {
        legacy_below: below(abi::DPM_ROCE_LEGACY | abi::DPM_IWARP_LEGACY, legacy),
        enhanced_below: below(abi::DPM_ROCE_ENHANCED, enhanced),
        words_per_flush: u32::from(transaction) / 8,
        always_ack: has(abi::DPM_ROCE_EDPM_MODE),
    }
}

impl Provider for Context {
    const NAME: &'static core::ffi::CStr = c"qedr_rs";
    const DRIVER_ID: u32 = abi::DRIVER_ID;
    const ABI_VERSION: u32 = abi::VERSION;
    const PCI_IDS: (u16, &'static [u16]) = (
        0x1077,
        &[
            0x1629, 0x1634, 0x1636, 0x1644, 0x1654, 0x1656, 0x1664, 0x1666, 0x8070, 0x8090, 0x8170,
            0x8190,
        ],
    );

    type Cq = cq::Queue;
    type Qp = qp::Attachments;
    type Sq = send::Queue;
    type Rq = receive::Queue;
    type Srq = srq::Queue;
    type SrqData = srq::Data;

    fn refused(error: Errno, reason: core::fmt::Arguments<'_>) {
        match error {
            Errno::INVALID => log!(BEYOND_LIMITS, "{reason}"),
            Errno::UNSUPPORTED => log!(NOT_SUPPORTED, "{reason}"),
            _ => log!(KERNEL_REFUSED, "{reason}"),
        }
    }

    fn open(command: &mut Open<'_>) -> Result<Self> {
        let context_flags = abi::CONTEXT_EDPM_MODE | abi::CONTEXT_DB_REC | abi::CONTEXT_DPM_SIZES;
        let limits: ContextResponse = command.execute(ContextRequest { context_flags })?;
        let file = command.file();
        let dpi =
            Mapping::new(file, limits.db_pa, limits.db_size as usize).inspect_err(|error| {
                log!(MAPPING_FAILED, "cannot map the doorbell window: {error:?}")
            })?;
        Ok(Self {
            protocol: match command.is_iwarp() {
                true => Protocol::Iwarp,
                false => Protocol::Roce,
            },
            push: push_policy(&limits),
            limits,
            dpi,
        })
    }

    fn describe(&self, attributes: &mut DeviceAttributes, firmware: u64) {
        let [major, minor, revision, engineering] = (firmware as u32).to_be_bytes();
        // Four bytes in decimal and three dots leave room for the terminator.
        let text =
            ibverbs::c_string::<16>(format_args!("{major}.{minor}.{revision}.{engineering}"));
        attributes
            .fw_ver
            .iter_mut()
            .zip(text)
            .for_each(|(to, from)| *to = from as core::ffi::c_char);

        // The C driver advertises a CQ whose ring has a page too many, and SRQs without SGEs.
        attributes.max_cqe = attributes.max_cqe.min(limits::max_cqe(page_bytes()) as i32);
        attributes.max_srq_sge = MAX_SGES as i32;
        attributes.max_srq_wr = attributes.max_srq_wr.min(MAX_DEPTH as i32);
        attributes.max_qp_wr = attributes.max_qp_wr.min(MAX_DEPTH as i32);
        // It also leaves the first of these zero, and counts address handles that only QP1 can have.
        attributes.max_res_rd_atom = attributes.max_qp_rd_atom.saturating_mul(attributes.max_qp);
        attributes.max_ah = 0;
        if self.protocol == Protocol::Iwarp {
            // It advertises what the PCIe path could do.
            attributes.atomic_cap = ibverbs::ATOMIC_NONE;
        }
    }

    fn has_immediates(&self) -> bool {
        self.protocol == Protocol::Roce
    }

    fn create_cq(&self, command: &mut CreateCq<'_>) -> Result<(cq::Queue, SharedBuffer)> {
        cq::create(self, command)
    }

    fn create_qp(&self, command: &mut CreateQp<'_, Self>) -> Result<QpParts<Self>> {
        qp::create(self, command)
    }

    fn qp_modified(&self, qp: &ibverbs::Qp<Self>, change: Modification, control: &mut Control) {
        qp::modified(self, qp, change, control);
    }

    fn qp_destroyed(qp: &ibverbs::Qp<Self>) {
        qp.data.iter().for_each(qp::Attachments::remove);
    }

    fn create_srq(
        &self,
        command: &mut CreateSrq<'_, Self>,
    ) -> Result<(srq::Queue, Self::SrqData, u32)> {
        srq::create(self, command)
    }

    fn srq_destroyed(srq: &srq::Data) {
        srq.cq.iter().for_each(cq::Attachment::remove);
    }
}
