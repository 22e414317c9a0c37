// SPDX-License-Identifier: GPL-2.0

//! The state and the attributes of a QP.

use crate::{ah::Address, port::Mtu, registration::PORT, Access};
use kernel::prelude::*;

/// The state of a QP. The send queue error state is for unreliable transports, and is left out.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum State {
    Reset = raw::IB_QPS_RESET,
    Init = raw::IB_QPS_INIT,
    ReadyToReceive = raw::IB_QPS_RTR,
    ReadyToSend = raw::IB_QPS_RTS,
    Draining = raw::IB_QPS_SQD,
    Error = raw::IB_QPS_ERR,
}

impl State {
    fn from_raw(state: raw::ib_qp_state) -> Result<Self> {
        Ok(match state {
            raw::IB_QPS_RESET => Self::Reset,
            raw::IB_QPS_INIT => Self::Init,
            raw::IB_QPS_RTR => Self::ReadyToReceive,
            raw::IB_QPS_RTS => Self::ReadyToSend,
            raw::IB_QPS_SQD => Self::Draining,
            raw::IB_QPS_ERR => Self::Error,
            _ => return Err(EINVAL),
        })
    }
}

/// Declares [`Attributes`]. Each plain one has its C field, its bit of the mask and its greatest
/// value.
macro_rules! attributes {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $field:ident, $bit:ident, $max:expr;)*) => {
        /// The attributes of a QP, each `None` if it is not set. All are within their fields'
        /// widths on the wire.
        #[derive(Clone, Copy, Default)]
        pub struct Attributes {
            /// What the peer may do.
            pub access: Option<Access>,
            /// The way to the peer.
            pub address: Option<Address>,
            /// The path's MTU.
            pub mtu: Option<Mtu>,
            $($(#[$doc])* pub $name: Option<$type>,)*
        }

        impl Attributes {
            /// Takes over what `changes` sets.
            pub fn update(&mut self, changes: &Self) {
                self.access = changes.access.or(self.access);
                self.address = changes.address.or(self.address);
                self.mtu = changes.mtu.or(self.mtu);
                $(self.$name = changes.$name.or(self.$name);)*
            }

            /// # Safety
            ///
            /// The fields of `from` that `mask` names must be initialised.
            unsafe fn plain(from: *const raw::ib_qp_attr, mask: u32) -> Result<Self> {
                let mut attributes = Self::default();
                $(if mask & raw::$bit != 0 {
                    // SAFETY: The mask names it.
                    let value = unsafe { (*from).$field };
                    attributes.$name = Some((0..=$max).contains(&value).then_some(value).ok_or(EINVAL)?);
                })*
                Ok(attributes)
            }

            fn fill(&self, to: &mut raw::ib_qp_attr) {
                to.qp_access_flags = self.access.unwrap_or_default().to_raw();
                to.path_mtu = self.mtu.map_or(0, Mtu::to_raw);
                if let Some(address) = self.address {
                    address.fill(&mut to.ah_attr);
                }
                $(to.$field = self.$name.unwrap_or(0);)*
            }
        }
    };
}

attributes! {
    /// The index of the partition key, of which there is one.
    partition: u16 = pkey_index, IB_QP_PKEY_INDEX, 0;
    /// The key of datagrams.
    queue_key: u32 = qkey, IB_QP_QKEY, u32::MAX;
    /// The peer's QP.
    destination_qp: u32 = dest_qp_num, IB_QP_DEST_QPN, 0xff_ffff;
    /// The next sequence number to receive.
    receive_psn: u32 = rq_psn, IB_QP_RQ_PSN, 0xff_ffff;
    /// The next sequence number to send.
    send_psn: u32 = sq_psn, IB_QP_SQ_PSN, 0xff_ffff;
    /// Reads and atomic operations that it can have outstanding.
    max_reads_out: u8 = max_rd_atomic, IB_QP_MAX_QP_RD_ATOMIC, u8::MAX;
    /// Reads and atomic operations that it serves at once.
    max_reads_in: u8 = max_dest_rd_atomic, IB_QP_MAX_DEST_RD_ATOMIC, u8::MAX;
    /// It waits 4.096 µs times two to this power for an acknowledge, or for ever if this is 0.
    ack_timeout: u8 = timeout, IB_QP_TIMEOUT, 31;
    /// How often it sends a request again.
    retries: u8 = retry_cnt, IB_QP_RETRY_CNT, 7;
    /// How often it tries again when the peer has no receive posted. 7 is without end.
    rnr_retries: u8 = rnr_retry, IB_QP_RNR_RETRY, 7;
    /// How long it asks the peer to wait then, in the code of the RNR NAK.
    rnr_delay: u8 = min_rnr_timer, IB_QP_MIN_RNR_TIMER, 31;
    /// Not 0 if the client wants an event when the send queue has drained.
    report_drained: u8 = en_sqd_async_notify, IB_QP_EN_SQD_ASYNC_NOTIFY, u8::MAX;
}

/// A request to change a QP.
pub struct Modify {
    /// The attributes to set.
    pub changes: Attributes,
    state: Option<State>,
    mask: u32,
    transport: raw::ib_qp_type,
}

impl Modify {
    /// # Safety
    ///
    /// `from` and `mask` must be the arguments of a running `modify_qp` on a QP of `transport`.
    /// Kernel clients leave the fields that `mask` does not name uninitialised.
    pub(super) unsafe fn from_raw(
        transport: raw::ib_qp_type,
        from: *const raw::ib_qp_attr,
        mask: u32,
    ) -> Result<Self> {
        if mask & !raw::QEDR_RS_QP_ATTR_STANDARD_BITS != 0 {
            return Err(EOPNOTSUPP);
        }
        let has = |bit| mask & bit != 0;
        // SAFETY: Each field is read only if the mask names it. The core holds the address's GID.
        let (changes, state) = unsafe {
            let mut changes = Attributes::plain(from, mask)?;
            if has(raw::IB_QP_ACCESS_FLAGS) {
                changes.access = Some(Access::from_raw((*from).qp_access_flags));
            }
            if has(raw::IB_QP_PATH_MTU) {
                changes.mtu = Some(Mtu::from_raw((*from).path_mtu).ok_or(EINVAL)?);
            }
            if has(raw::IB_QP_AV) {
                changes.address = Some(Address::from_raw(&(*from).ah_attr)?);
            }
            let state = has(raw::IB_QP_STATE).then(|| State::from_raw((*from).qp_state));
            (changes, state.transpose()?)
        };
        Ok(Self {
            changes,
            state,
            mask,
            transport,
        })
    }

    /// The state that a QP in `current` is to take, or `EINVAL` if verbs forbid this change there.
    pub fn next_state(&self, current: State) -> Result<State> {
        let next = self.state.unwrap_or(current);
        // SAFETY: The states and the transport are valid, as they must be to index the core's table.
        let allowed = unsafe {
            raw::ib_modify_qp_is_ok(current as u32, next as u32, self.transport, self.mask)
        };
        allowed.then_some(next).ok_or(EINVAL)
    }
}

/// The answer to a query.
pub struct Report {
    /// The state.
    pub state: State,
    /// Whether the send queue is still draining.
    pub draining: bool,
    /// Whether every send completes.
    pub signal_all: bool,
    /// The attributes.
    pub attributes: Attributes,
}

impl Report {
    pub(super) fn fill(&self, to: &mut raw::ib_qp_attr, init: &mut raw::ib_qp_init_attr) {
        self.attributes.fill(to);
        to.qp_state = self.state as u32;
        to.cur_qp_state = self.state as u32;
        to.sq_draining = self.draining.into();
        to.port_num = PORT;
        init.port_num = PORT;
        init.sq_sig_type = match self.signal_all {
            true => raw::IB_SIGNAL_ALL_WR,
            false => raw::IB_SIGNAL_REQ_WR,
        };
    }
}
