// SPDX-License-Identifier: GPL-2.0

//! The state and the attributes of a QP.

use crate::{ah::Address, port::Mtu, Access};
use kernel::prelude::*;

/// The state of a QP.
///
/// # Examples
///
/// ```
/// # use rdma::qp::State;
/// fn takes_receives(state: State) -> bool {
///     state != State::Reset
/// }
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum State {
    Reset = raw::IB_QPS_RESET,
    Init = raw::IB_QPS_INIT,
    Rtr = raw::IB_QPS_RTR,
    Rts = raw::IB_QPS_RTS,
    Sqd = raw::IB_QPS_SQD,
    Sqe = raw::IB_QPS_SQE,
    Error = raw::IB_QPS_ERR,
}

impl State {
    fn from_raw(state: raw::ib_qp_state) -> Result<Self> {
        Ok(match state {
            raw::IB_QPS_RESET => Self::Reset,
            raw::IB_QPS_INIT => Self::Init,
            raw::IB_QPS_RTR => Self::Rtr,
            raw::IB_QPS_RTS => Self::Rts,
            raw::IB_QPS_SQD => Self::Sqd,
            raw::IB_QPS_SQE => Self::Sqe,
            raw::IB_QPS_ERR => Self::Error,
            _ => return Err(EINVAL),
        })
    }
}

/// Declares [`Attributes`]. Each plain one has its name in `struct ib_qp_attr`, its bit of the mask
/// and its greatest value.
macro_rules! attributes {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $bit:ident, $max:expr;)*) => {
        /// The attributes of a QP, each `None` if it is not set. All are within their fields'
        /// widths on the wire.
        ///
        /// # Examples
        ///
        /// ```
        /// # use rdma::qp::Attributes;
        /// let mut attributes = Attributes::default();
        /// attributes.update(&Attributes { sq_psn: Some(7), ..Default::default() });
        /// ```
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
                    let value = unsafe { (*from).$name };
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
                $(to.$name = self.$name.unwrap_or(0);)*
            }
        }
    };
}

attributes! {
    /// The index of the partition key, of which there is one.
    pkey_index: u16 = IB_QP_PKEY_INDEX, 0;
    /// The port that it uses.
    port_num: u32 = IB_QP_PORT, u32::MAX;
    /// The key of datagrams.
    qkey: u32 = IB_QP_QKEY, u32::MAX;
    /// The peer's QP.
    dest_qp_num: u32 = IB_QP_DEST_QPN, 0xff_ffff;
    /// The next sequence number to receive.
    rq_psn: u32 = IB_QP_RQ_PSN, 0xff_ffff;
    /// The next sequence number to send.
    sq_psn: u32 = IB_QP_SQ_PSN, 0xff_ffff;
    /// Reads and atomic operations that it can have outstanding.
    max_rd_atomic: u8 = IB_QP_MAX_QP_RD_ATOMIC, u8::MAX;
    /// Reads and atomic operations that it serves at once.
    max_dest_rd_atomic: u8 = IB_QP_MAX_DEST_RD_ATOMIC, u8::MAX;
    /// It waits 4.096 µs times two to this power for an acknowledge, or for ever if this is 0.
    timeout: u8 = IB_QP_TIMEOUT, 31;
    /// How often it sends a request again.
    retry_cnt: u8 = IB_QP_RETRY_CNT, 7;
    /// How often it tries again when the peer has no receive posted. 7 is without end.
    rnr_retry: u8 = IB_QP_RNR_RETRY, 7;
    /// How long it asks the peer to wait then, in the code of the RNR NAK.
    min_rnr_timer: u8 = IB_QP_MIN_RNR_TIMER, 31;
    /// Not 0 if the client wants an event when the send queue has drained.
    en_sqd_async_notify: u8 = IB_QP_EN_SQD_ASYNC_NOTIFY, u8::MAX;
}

/// A request to change a QP.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::qp::{Attributes, Modify, State};
/// fn apply(modify: &Modify, state: &mut State, attributes: &mut Attributes) -> Result {
///     *state = modify.next_state(*state)?;
///     attributes.update(&modify.changes);
///     Ok(())
/// }
/// ```
pub struct Modify {
    /// The attributes to set.
    pub changes: Attributes,
    /// The state that is asked for. iWARP has no table of transitions, so its drivers go by this.
    pub state: Option<State>,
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

    /// The state that a QP in `current` is to take, or `EINVAL` if InfiniBand forbids this change there.
    pub fn next_state(&self, current: State) -> Result<State> {
        let next = self.state.unwrap_or(current);
        if self.transport >= raw::IB_QPT_MAX {
            return Err(EINVAL);
        }
        // SAFETY: The states and the transport are in range, as they must be to index the core's table.
        let allowed = unsafe {
            raw::ib_modify_qp_is_ok(current as u32, next as u32, self.transport, self.mask)
        };
        allowed.then_some(next).ok_or(EINVAL)
    }
}

/// The answer to a query.
///
/// # Examples
///
/// ```
/// # use rdma::qp::{Attributes, Report, State};
/// let attributes = Attributes::default();
/// let report = Report { state: State::Reset, draining: false, signal_all: true, attributes };
/// ```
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
        to.port_num = self.attributes.port_num.unwrap_or(1);
        init.port_num = to.port_num;
        init.sq_sig_type = match self.signal_all {
            true => raw::IB_SIGNAL_ALL_WR,
            false => raw::IB_SIGNAL_REQ_WR,
        };
    }
}
