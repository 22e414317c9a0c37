// SPDX-License-Identifier: GPL-2.0

//! The attributes of a QP, and how qed wants them.

use core::mem::ManuallyDrop;
use kernel_ext::net::MacAddress;

/// The state of a QP.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum State {
    Reset = raw::QED_ROCE_QP_STATE_RESET,
    Init = raw::QED_ROCE_QP_STATE_INIT,
    Rtr = raw::QED_ROCE_QP_STATE_RTR,
    Rts = raw::QED_ROCE_QP_STATE_RTS,
    Sqd = raw::QED_ROCE_QP_STATE_SQD,
    Error = raw::QED_ROCE_QP_STATE_ERR,
}

/// What the other end may ask for.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct RemoteAccess {
    pub read: bool,
    pub write: bool,
    pub atomic: bool,
}

/// How a packet is carried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RoceMode {
    /// RoCE v1.
    V1,
    /// RoCE v2 over IPv4.
    V2Ipv4,
    /// RoCE v2 over IPv6.
    V2Ipv6,
}

/// The way to the other end. GIDs are in wire order, IPv4 addresses mapped into IPv6.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct AddressVector {
    pub encapsulation: RoceMode,
    pub source_mac: MacAddress,
    pub destination_mac: MacAddress,
    pub source_gid: [u8; 16],
    pub destination_gid: [u8; 16],
    /// The VLAN tag, or 0.
    pub vlan: u16,
    /// The most payload in a packet, in bytes.
    pub mtu: u16,
    pub traffic_class: u8,
    pub hop_limit: u8,
    pub flow_label: u32,
}

/// Attributes to set. `None` leaves one as it is.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct QpAttr {
    pub access: Option<RemoteAccess>,
    pub pkey: Option<u16>,
    pub path: Option<AddressVector>,
    pub dest_qp_num: Option<u32>,
    pub rq_psn: Option<u32>,
    pub sq_psn: Option<u32>,
    pub max_rd_atomic: Option<u8>,
    pub max_dest_rd_atomic: Option<u8>,
    /// In milliseconds. 0 waits for ever.
    pub ack_timeout: Option<u32>,
    pub retry_cnt: Option<u8>,
    pub rnr_retry: Option<u8>,
    /// In the code of the RNR NAK.
    pub min_rnr_timer: Option<u8>,
    /// Whether this change asks for an event when the send queue has drained.
    pub en_sqd_async_notify: bool,
}

/// What firmware knows of a QP that its owner does not.
pub struct QpStatus {
    /// The next sequence number to receive.
    pub rq_psn: u32,
    /// The next sequence number to send.
    pub sq_psn: u32,
    /// Whether the send queue is still draining.
    pub draining: bool,
    /// The `max_rd_atomic` and `max_dest_rd_atomic` that an iWARP handshake has agreed on.
    pub read_depths: Option<(u8, u8)>,
}

impl QpAttr {
    /// `self`, overridden by what `changes` sets.
    pub(crate) fn merged(&self, changes: &Self) -> Self {
        Self {
            access: changes.access.or(self.access),
            pkey: changes.pkey.or(self.pkey),
            path: changes.path.or(self.path),
            dest_qp_num: changes.dest_qp_num.or(self.dest_qp_num),
            rq_psn: changes.rq_psn.or(self.rq_psn),
            sq_psn: changes.sq_psn.or(self.sq_psn),
            max_rd_atomic: changes.max_rd_atomic.or(self.max_rd_atomic),
            max_dest_rd_atomic: changes.max_dest_rd_atomic.or(self.max_dest_rd_atomic),
            ack_timeout: changes.ack_timeout.or(self.ack_timeout),
            retry_cnt: changes.retry_cnt.or(self.retry_cnt),
            rnr_retry: changes.rnr_retry.or(self.rnr_retry),
            min_rnr_timer: changes.min_rnr_timer.or(self.min_rnr_timer),
            en_sqd_async_notify: changes.en_sqd_async_notify,
        }
    }

    pub(crate) fn to_params(self, state: State) -> raw::qed_rdma_modify_qp_in_params {
        let mut params = raw::qed_rdma_modify_qp_in_params {
            modify_flags: 1 << raw::QED_RDMA_MODIFY_QP_VALID_NEW_STATE_SHIFT,
            new_state: state as u32,
            sqd_async: self.en_sqd_async_notify,
            ..Default::default()
        };
        macro_rules! copy {
            ($($from:ident => $to:ident, $flag:ident;)*) => {$(
                if let Some(value) = self.$from {
                    params.$to = value;
                    params.modify_flags |= 1 << raw::$flag;
                }
            )*};
        }
        copy! {
            pkey => pkey, QED_ROCE_MODIFY_QP_VALID_PKEY_SHIFT;
            dest_qp_num => dest_qp, QED_ROCE_MODIFY_QP_VALID_DEST_QP_SHIFT;
            rq_psn => rq_psn, QED_ROCE_MODIFY_QP_VALID_RQ_PSN_SHIFT;
            sq_psn => sq_psn, QED_ROCE_MODIFY_QP_VALID_SQ_PSN_SHIFT;
            max_rd_atomic => max_rd_atomic_req, QED_RDMA_MODIFY_QP_VALID_MAX_RD_ATOMIC_REQ_SHIFT;
            max_dest_rd_atomic => max_rd_atomic_resp, QED_RDMA_MODIFY_QP_VALID_MAX_RD_ATOMIC_RESP_SHIFT;
            ack_timeout => ack_timeout, QED_ROCE_MODIFY_QP_VALID_ACK_TIMEOUT_SHIFT;
            retry_cnt => retry_cnt, QED_ROCE_MODIFY_QP_VALID_RETRY_CNT_SHIFT;
            rnr_retry => rnr_retry_cnt, QED_ROCE_MODIFY_QP_VALID_RNR_RETRY_CNT_SHIFT;
            min_rnr_timer => min_rnr_nak_timer, QED_ROCE_MODIFY_QP_VALID_MIN_RNR_NAK_TIMER_SHIFT;
        }
        if let Some(access) = self.access {
            params.modify_flags |= 1 << raw::QED_RDMA_MODIFY_QP_VALID_RDMA_OPS_EN_SHIFT;
            params.incoming_rdma_read_en = access.read;
            params.incoming_rdma_write_en = access.write;
            params.incoming_atomic_en = access.atomic;
        }
        if let Some(path) = self.path {
            path.fill_params(&mut params);
        }
        params
    }
}

impl AddressVector {
    fn fill_params(&self, params: &mut raw::qed_rdma_modify_qp_in_params) {
        params.modify_flags |= (1 << raw::QED_ROCE_MODIFY_QP_VALID_ADDRESS_VECTOR_SHIFT)
            | (1 << raw::QED_ROCE_MODIFY_QP_VALID_ROCE_MODE_SHIFT);
        params.roce_mode = match self.encapsulation {
            RoceMode::V1 => raw::ROCE_V1,
            RoceMode::V2Ipv4 => raw::ROCE_V2_IPV4,
            RoceMode::V2Ipv6 => raw::ROCE_V2_IPV6,
        };
        params.use_local_mac = true;
        params.local_mac_addr = self.source_mac;
        params.remote_mac_addr = self.destination_mac;
        params.sgid = self.gid(self.source_gid);
        params.dgid = self.gid(self.destination_gid);
        params.vlan_id = self.vlan;
        params.mtu = self.mtu;
        params.traffic_class_tos = self.traffic_class;
        params.hop_limit_ttl = self.hop_limit;
        params.flow_label = self.flow_label;
    }

    /// qed takes a GID as four numbers, and an IPv4 address as the first of them.
    fn gid(&self, gid: [u8; 16]) -> raw::qed_gid {
        let gid = u128::from_be_bytes(gid);
        let dwords = match self.encapsulation {
            RoceMode::V2Ipv4 => [gid as u32, 0, 0, 0],
            _ => [96, 64, 32, 0].map(|shift| gid.wrapping_shr(shift) as u32),
        };
        raw::qed_gid {
            dwords: ManuallyDrop::new(dwords),
        }
    }
}
