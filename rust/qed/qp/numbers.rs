// SPDX-License-Identifier: GPL-2.0

//! Keeps each QP's icids, and so its number, for as long as the QP lives, and no longer.
//!
//! qed does neither:
//!
//! - When an offloaded QP is reset, qed frees its icids as soon as firmware is done with them. We
//!   drop qed's [`Object`] at that point. If qed offers the icids for another QP, the object that
//!   it made is kept as a *stand-in* that holds them.
//! - qed never frees the icids of an XRC sender that was not offloaded. So such a QP has only an RC
//!   stand-in until it is.
//!
//! A QP without an object gets a new one when it is next offloaded. qed always gives out the lowest
//! free icids, so we take all below ours for a moment. This also waits until firmware has finished
//! with the QP's last life.

use super::{object::Object, Settings, State};
use crate::ops::Qed;
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    time::{delay::fsleep, Delta},
};

type Params = raw::qed_rdma_create_qp_in_params;

/// How long, and how often, to wait for firmware to finish a destroy. qed allows it 2 seconds too.
const PAUSE: Delta = Delta::from_micros(500);
const MAX_PAUSES: u32 = 4000;

pub(super) fn is_xrc_sender(params: &Params) -> bool {
    params.qp_type == raw::QED_RDMA_QP_TYPE_XRC_INI
}

/// Creates an object that can be dropped without leaking its icids.
///
/// # Safety
///
/// As for [`Object::new`].
unsafe fn harmless_object(qed: Qed, params: &Params) -> Result<Object> {
    let stand_in = Params {
        qp_type: raw::QED_RDMA_QP_TYPE_RC,
        ..Default::default()
    };
    let params = if is_xrc_sender(params) {
        &stand_in
    } else {
        params
    };
    // SAFETY: By the safety requirement.
    unsafe { Object::new(qed, params) }
}

/// A new QP's share.
pub(super) struct Claim {
    pub(super) icid: u16,
    pub(super) number: u32,
    pub(super) object: Option<Object>,
}

/// The responder icids of the live QPs, each with its stand-in if it has one.
pub(crate) struct Numbers(RBTree<u16, Option<Object>>);

impl Numbers {
    pub(crate) fn new() -> Self {
        Self(RBTree::new())
    }

    /// Finds icids that no live QP has.
    ///
    /// # Safety
    ///
    /// `qed` must stay valid, and its firmware running, until `self` and the result have been
    /// dropped.
    pub(super) unsafe fn claim(&mut self, qed: Qed, params: &Params) -> Result<Claim> {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        // Each round takes a pair of icids, so qed ends the loop by running out.
        loop {
            // SAFETY: By the safety requirement.
            let object = unsafe { harmless_object(qed, params) }?;
            let (icid, number) = (object.icid, object.number);
            match self.0.get_mut(&icid) {
                Some(Some(_)) => object.destroy_keeping_icids(),
                Some(vacant) => *vacant = Some(object),
                None => {
                    let (stand_in, object) = match is_xrc_sender(params) {
                        true => (Some(object), None),
                        false => (None, Some(object)),
                    };
                    self.0.insert(node.into_node(icid, stand_in));
                    return Ok(Claim {
                        icid,
                        number,
                        object,
                    });
                }
            }
        }
    }

    /// Creates an object on the claimed `icid`, for a QP that is about to take `settings`.
    ///
    /// # Safety
    ///
    /// As for [`Object::new`].
    pub(super) unsafe fn renew(
        &mut self,
        qed: Qed,
        icid: u16,
        params: &Params,
        settings: &Settings,
    ) -> Result<Object> {
        *self.0.get_mut(&icid).ok_or(EINVAL)? = None;
        let mut lower = KVVec::new();
        let mut pauses = 0..MAX_PAUSES;
        loop {
            // SAFETY: By the safety requirement.
            match unsafe { harmless_object(qed, params) } {
                Ok(object) if object.icid < icid => {
                    lower.push(object, GFP_KERNEL)?;
                    continue;
                }
                Ok(object) if object.icid == icid && !is_xrc_sender(params) => return Ok(object),
                Ok(stand_in) if stand_in.icid == icid => {
                    drop(stand_in);
                    // SAFETY: By the safety requirement.
                    let mut sender = unsafe { Object::new(qed, params) }?;
                    if sender.icid == icid {
                        return Ok(sender);
                    }
                    // Lower icids came free in between. Only an offloaded sender gives them back.
                    sender.modify(State::ReadyToReceive, settings)?;
                    sender.modify(State::ReadyToSend, settings)?;
                }
                // Ours are not free yet.
                Ok(_) | Err(_) => {}
            }
            pauses.next().ok_or(ETIMEDOUT)?;
            fsleep(PAUSE);
        }
    }

    /// Ends a claim.
    pub(super) fn release(&mut self, icid: u16) {
        self.0.remove(&icid);
    }
}
