// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Version 8 of the ABI between driver and provider (`rdma/qedr-abi.h`).
//!
//! Each message converts from and to its bytes, in the host's order and with the holes zeroed. The
//! ABI of 2016 has the same version and shorter messages, which are prefixes of these: pad a short
//! request with zeros, and cut a response to the caller's length.

/// `RDMA_DRIVER_QEDR`, by which libibverbs picks a provider for the device.
pub const DRIVER_ID: u32 = 11;

/// The version that the driver announces.
pub const VERSION: u32 = 8;

/// In [`ContextRequest::context_flags`]: enhanced pushes always request an acknowledge.
pub const CONTEXT_EDPM_MODE: u32 = 1 << 0;
/// In [`ContextRequest::context_flags`]: the provider keeps doorbell recovery records.
pub const CONTEXT_DB_REC: u32 = 1 << 1;
/// In [`ContextRequest::context_flags`]: the provider reads the limits on direct push.
pub const CONTEXT_DPM_SIZES: u32 = 1 << 2;

/// In [`ContextResponse::dpm_flags`]: RoCE QPs may use enhanced push.
pub const DPM_ROCE_ENHANCED: u8 = 1 << 0;
/// In [`ContextResponse::dpm_flags`]: RoCE QPs may use legacy push.
pub const DPM_ROCE_LEGACY: u8 = 1 << 1;
/// In [`ContextResponse::dpm_flags`]: iWARP QPs may use legacy push.
pub const DPM_IWARP_LEGACY: u8 = 1 << 2;
/// In [`ContextResponse::dpm_flags`]: the driver honours [`CONTEXT_EDPM_MODE`].
pub const DPM_ROCE_EDPM_MODE: u8 = 1 << 3;
/// In [`ContextResponse::dpm_flags`]: the three limits on direct push are filled in.
pub const DPM_SIZES_SET: u8 = 1 << 4;

/// The usual [`ContextResponse::ldpm_limit_size`].
pub const LDPM_LIMIT: u16 = 8192;
/// The usual [`ContextResponse::edpm_trans_size`].
pub const EDPM_TRANSACTION: u8 = 64;
/// The usual [`ContextResponse::edpm_limit_size`].
pub const EDPM_LIMIT: u16 = crate::limits::MAX_INLINE as u16;

/// Where a message's fields are, by their names in C, for the check against the header.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The name of the C struct.
    pub name: &'static str,
    /// Its size.
    pub size: usize,
    /// The name, offset and size of each field that is not reserved.
    pub fields: &'static [(&'static str, usize, usize)],
}

macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident = $c_name:literal, $size:literal {
        $($(#[$field_doc:meta])* $offset:literal $field:ident: $type:ty,)*
    })*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            pub struct $name {
                $($(#[$field_doc])* pub $field: $type,)*
            }

            impl $name {
                /// The size of today's message.
                pub const SIZE: usize = $size;
            }

            impl From<[u8; $size]> for $name {
                #[inline]
                fn from(bytes: [u8; $size]) -> Self {
                    Self {
                        $($field: bytes[$offset..].first_chunk().map_or(0, |field| <$type>::from_ne_bytes(*field)),)*
                    }
                }
            }

            impl From<$name> for [u8; $size] {
                #[inline]
                fn from(message: $name) -> Self {
                    let mut bytes = [0; $size];
                    $(if let Some(field) = bytes[$offset..].first_chunk_mut() {
                        *field = message.$field.to_ne_bytes();
                    })*
                    bytes
                }
            }
        )*

        /// The layout of every message.
        pub const LAYOUTS: &[Layout] = &[$(Layout {
            name: $c_name,
            size: $size,
            fields: &[$((stringify!($field), $offset, size_of::<$type>())),*],
        }),*];
    };
}

messages! {
    /// Asks for a context. It was empty in 2016.
    ContextRequest = "qedr_alloc_ucontext_req", 8 {
        /// `CONTEXT_*`. Unknown bits are ignored, because released providers sent junk.
        0 context_flags: u32,
    }

    /// Describes a new context. In 2016 it ended after `max_cqes`.
    ContextResponse = "qedr_alloc_ucontext_resp", 56 {
        /// The mmap key of the doorbell window.
        0 db_pa: u64,
        /// The size of the doorbell window.
        8 db_size: u32,
        /// The greatest depth of a send queue.
        12 max_send_wr: u32,
        /// The greatest depth of a receive queue.
        16 max_recv_wr: u32,
        /// The greatest depth of an SRQ.
        20 max_srq_wr: u32,
        /// The ring elements, not the SGEs, of the largest send WQE.
        24 sges_per_send_wr: u32,
        /// The SGEs of a receive.
        28 sges_per_recv_wr: u32,
        /// The SGEs of a receive on an SRQ.
        32 sges_per_srq_wr: u32,
        /// The largest `cqe`.
        36 max_cqes: u32,
        /// `DPM_*`.
        40 dpm_flags: u8,
        /// Whether `wid_count` is valid.
        41 wids_enabled: u8,
        /// The number of sub-windows in the doorbell window.
        42 wid_count: u16,
        /// The longest message that gets a legacy push.
        44 ldpm_limit_size: u16,
        /// The bytes of a push after which the write-combining buffer is flushed.
        46 edpm_trans_size: u8,
        /// The longest message that gets an enhanced push.
        48 edpm_limit_size: u16,
    }

    /// Describes a new protection domain.
    PdResponse = "qedr_alloc_pd_uresp", 8 {
        /// Firmware's number for it.
        0 pd_id: u32,
    }

    /// Asks for a CQ.
    CqRequest = "qedr_create_cq_ureq", 16 {
        /// The address of the ring.
        0 addr: u64,
        /// The size of the ring.
        8 len: u64,
    }

    /// Describes a new CQ. In 2016 it ended before `db_rec_addr`.
    CqResponse = "qedr_create_cq_uresp", 16 {
        /// The offset of its doorbell in the window.
        0 db_offset: u32,
        /// Its number in doorbells.
        4 icid: u16,
        /// The mmap key of its recovery record, or zero for none.
        8 db_rec_addr: u64,
    }

    /// Asks for a QP.
    QpRequest = "qedr_create_qp_ureq", 40 {
        /// The upper half of the handle in its CQEs.
        0 qp_handle_hi: u32,
        /// The lower half of that handle.
        4 qp_handle_lo: u32,
        /// The address of the send ring.
        8 sq_addr: u64,
        /// The size of the send ring.
        16 sq_len: u64,
        /// The address of the receive ring.
        24 rq_addr: u64,
        /// The size of the receive ring.
        32 rq_len: u64,
    }

    /// Describes a new QP. In 2016 it ended after `rq_db2_offset`.
    QpResponse = "qedr_create_qp_uresp", 48 {
        /// The QP's number.
        0 qp_id: u32,
        /// Whether it may post atomic operations.
        4 atomic_supported: u32,
        /// The offset of the send doorbell in the window.
        8 sq_db_offset: u32,
        /// The send queue's number in doorbells.
        12 sq_icid: u16,
        /// The offset of the receive doorbell in the window.
        16 rq_db_offset: u32,
        /// The receive queue's number in doorbells.
        20 rq_icid: u16,
        /// The offset of iWARP's second receive doorbell.
        24 rq_db2_offset: u32,
        /// The mmap key of the send queue's recovery record, or zero for none.
        32 sq_db_rec_addr: u64,
        /// The mmap key of the receive queue's recovery record, or zero for none.
        40 rq_db_rec_addr: u64,
    }

    /// Asks for an SRQ.
    SrqRequest = "qedr_create_srq_ureq", 24 {
        /// The address of the two producer counts.
        0 prod_pair_addr: u64,
        /// The address of the ring.
        8 srq_addr: u64,
        /// The size of the ring.
        16 srq_len: u64,
    }

    /// Describes a new SRQ.
    SrqResponse = "qedr_create_srq_uresp", 8 {
        /// Firmware's number for it.
        0 srq_id: u16,
    }
}
