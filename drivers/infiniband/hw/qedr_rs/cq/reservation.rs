// SPDX-License-Identifier: GPL-2.0

//! A work queue's use of a CQ.

use super::{
    rings::{QpInfo, QueueKey},
    state::CqState,
};
use crate::{device::Device, error_watch::Watched, events::CqListener};
use hsi::Demand;
use kernel::{prelude::*, sync::Arc};

/// A CQ until its next failure.
#[derive(Clone)]
pub(crate) struct Generation {
    cq: Arc<CqState>,
    number: u32,
}

impl Generation {
    pub(crate) fn has_failed(&self) -> bool {
        self.cq.generation() != self.number
    }

    /// Fails the CQ as firmware's report of an overrun would.
    pub(crate) fn overrun(&self) {
        CqListener::fail(self.cq.clone(), true);
    }
}

/// The room that a work queue has in a CQ. While it has it, the CQ's failure is its QP's too.
pub(crate) struct Reservation {
    _watched: Option<Watched>,
    pub(crate) generation: Generation,
    key: QueueKey,
    /// The ring that firmware is to complete it into.
    pub(crate) cq_id: qed::CqId,
}

impl Reservation {
    pub(super) fn new(
        device: &Device,
        cq: &Arc<CqState>,
        qp: Option<QpInfo>,
        demand: Demand,
    ) -> Result<Self> {
        let is_watched = qp.as_ref().is_none_or(|qp| qp.uses_srq);
        let _watched = is_watched
            .then(|| Watched::new(&device.error_watch, cq.clone()))
            .transpose()?;

        let mut rings = cq.rings.lock();
        let number = cq.generation();
        let (key, cq_id) = rings.add_queue(device, qp, demand, number)?;
        cq.use_generation(number);
        let generation = Generation {
            cq: cq.clone(),
            number,
        };
        Ok(Self {
            _watched,
            generation,
            key,
            cq_id,
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let cq = &self.generation.cq;
        cq.rings.lock().remove_queue(self.key, cq.generation());
    }
}
