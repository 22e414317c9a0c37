// SPDX-License-Identifier: GPL-2.0

//! Where a connected QP is in the adapter.

use kernel::prelude::*;

/// None of it changes while the QP lives.
#[derive(Default)]
pub(super) struct Layout {
    pub(super) requester_icid: u16,
    pub(super) responder_icid: u16,
    /// An XRC target has no doorbells and no rings.
    pub(super) dpi: Option<u16>,
    pub(super) send_bytes: Option<u32>,
    pub(super) receive_bytes: Option<u32>,
}

impl Layout {
    pub(super) fn describe(&self, details: &mut rdma::Details) -> Result {
        let fields = [
            (c"sq_icid", Some(self.requester_icid.into())),
            (c"rq_icid", Some(self.responder_icid.into())),
            (c"doorbell_window", self.dpi.map(u32::from)),
            (c"sq_ring_bytes", self.send_bytes),
            (c"rq_ring_bytes", self.receive_bytes),
        ];
        fields
            .into_iter()
            .try_for_each(|(name, value)| value.map_or(Ok(()), |value| details.number(name, value)))
    }
}
