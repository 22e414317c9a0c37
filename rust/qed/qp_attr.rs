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
    ReadyToReceive = raw::QED_ROCE_QP_STATE_RTR,
    ReadyToSend = raw::QED_ROCE_QP_STATE_RTS,
    Draining = raw::QED_ROCE_QP_STATE_SQD,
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
pub enum Encapsulation {
    /// RoCE v1.
    Ethernet,
    /// RoCE v2 over IPv4.
    Ipv4,
    /// RoCE v2 over IPv6.
    Ipv6,
}

/// The way to the other end. GIDs are in wire order, IPv4 addresses mapped into IPv6.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Path {
    pub encapsulation: Encapsulation,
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
pub struct Settings {
    pub access: Option<RemoteAccess>,
    pub partition_key: Option<u16>,
    pub path: Option<Path>,
    pub destination_qp: Option<u32>,
    pub receive_psn: Option<u32>,
    pub send_psn: Option<u32>,
    pub max_reads_out: Option<u8>,
    pub max_reads_in: Option<u8>,
    /// In milliseconds. 0 waits for ever.
    pub ack_timeout: Option<u32>,
    pub retries: Option<u8>,
    pub rnr_retries: Option<u8>,
    /// In the code of the RNR NAK.
    pub rnr_delay: Option<u8>,
    /// Whether this change asks for an event when the send queue has drained.
    pub report_drained: bool,
}

/// What firmware knows of a QP that its owner does not.
pub struct Progress {
    /// The next sequence number to receive.
    pub receive_psn: u32,
    /// The next sequence number to send.
    pub send_psn: u32,
    /// Whether the send queue is still draining.
    pub draining: bool,
}

impl Settings {
    /// `self`, overridden by what `changes` sets.
    pub(crate) fn merged(&self, changes: &Self) -> Self {
        Self {
            access: changes.access.or(self.access),
            partition_key: changes.partition_key.or(self.partition_key),
            path: changes.path.or(self.path),
            destination_qp: changes.destination_qp.or(self.destination_qp),
            receive_psn: changes.receive_psn.or(self.receive_psn),
            send_psn: changes.send_psn.or(self.send_psn),
            max_reads_out: changes.max_reads_out.or(self.max_reads_out),
            max_reads_in: changes.max_reads_in.or(self.max_reads_in),
            ack_timeout: changes.ack_timeout.or(self.ack_timeout),
            retries: changes.retries.or(self.retries),
            rnr_retries: changes.rnr_retries.or(self.rnr_retries),
            rnr_delay: changes.rnr_delay.or(self.rnr_delay),
            report_drained: changes.report_drained,
        }
    }

    pub(crate) fn to_params(self, state: State) -> raw::qed_rdma_modify_qp_in_params {
        let mut params = raw::qed_rdma_modify_qp_in_params {
            modify_flags: 1 << raw::QED_RDMA_MODIFY_QP_VALID_NEW_STATE_SHIFT,
            new_state: state as u32,
            sqd_async: self.report_drained,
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
            partition_key => pkey, QED_ROCE_MODIFY_QP_VALID_PKEY_SHIFT;
            destination_qp => dest_qp, QED_ROCE_MODIFY_QP_VALID_DEST_QP_SHIFT;
            receive_psn => rq_psn, QED_ROCE_MODIFY_QP_VALID_RQ_PSN_SHIFT;
            send_psn => sq_psn, QED_ROCE_MODIFY_QP_VALID_SQ_PSN_SHIFT;
            max_reads_out => max_rd_atomic_req, QED_RDMA_MODIFY_QP_VALID_MAX_RD_ATOMIC_REQ_SHIFT;
            max_reads_in => max_rd_atomic_resp, QED_RDMA_MODIFY_QP_VALID_MAX_RD_ATOMIC_RESP_SHIFT;
            ack_timeout => ack_timeout, QED_ROCE_MODIFY_QP_VALID_ACK_TIMEOUT_SHIFT;
            retries => retry_cnt, QED_ROCE_MODIFY_QP_VALID_RETRY_CNT_SHIFT;
            rnr_retries => rnr_retry_cnt, QED_ROCE_MODIFY_QP_VALID_RNR_RETRY_CNT_SHIFT;
            rnr_delay => min_rnr_nak_timer, QED_ROCE_MODIFY_QP_VALID_MIN_RNR_NAK_TIMER_SHIFT;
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

impl Path {
    fn fill_params(&self, params: &mut raw::qed_rdma_modify_qp_in_params) {
        params.modify_flags |= (1 << raw::QED_ROCE_MODIFY_QP_VALID_ADDRESS_VECTOR_SHIFT)
            | (1 << raw::QED_ROCE_MODIFY_QP_VALID_ROCE_MODE_SHIFT);
        params.roce_mode = match self.encapsulation {
            Encapsulation::Ethernet => raw::ROCE_V1,
            Encapsulation::Ipv4 => raw::ROCE_V2_IPV4,
            Encapsulation::Ipv6 => raw::ROCE_V2_IPV6,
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
            Encapsulation::Ipv4 => [gid as u32, 0, 0, 0],
            _ => [96, 64, 32, 0].map(|shift| gid.wrapping_shr(shift) as u32),
        };
        raw::qed_gid {
            dwords: ManuallyDrop::new(dwords),
        }
    }
}
