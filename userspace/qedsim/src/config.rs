// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What can be chosen about an adapter.

use crate::formats::chip::Protocol;
use std::time::Duration;

/// An adapter's properties. The default is a RoCE adapter with its link up and a perfect wire.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The permanent Ethernet address.
    pub mac: [u8; 6],
    /// The platform has allowed the adapter to request PCIe AtomicOps.
    pub atomics: bool,
    /// Run iWARP in place of RoCE.
    pub iwarp: bool,
    /// Report that RDMA is off, whatever `iwarp` says.
    pub no_rdma: bool,
    /// Start with the cable unplugged.
    pub link_down: bool,
    /// Send `LAST_WQE_REACHED` when a QP on an SRQ fails.
    pub last_wqe: bool,
    /// Send `COMM_EST` when a QP in RTR gets its first packet.
    pub comm_est: bool,
    /// Write one completion entry for all the work requests that are flushed together.
    pub merge_flushes: bool,
    /// On iWARP, the buffers of a read need remote write access.
    pub read_needs_remote_write: bool,
    /// How long an iWARP peer may keep the adapter waiting, if not 8 seconds.
    pub peer_timeout: Option<Duration>,
    /// How long `MPA_OFFLOAD_SEND_RTR` takes, if any time.
    pub rtr_delay: Option<Duration>,
    /// What a full completion queue does.
    pub cq_overflow: CqOverflow,
    /// What happens to frames on their way to the wire.
    pub impairments: Impairments,
    /// Keep text for [`crate::Adapter::take_trace`].
    pub trace: bool,
    /// Keep frames for [`crate::Adapter::take_capture`].
    pub capture: bool,
}

impl Config {
    pub(crate) fn peer_timeout(&self) -> Duration {
        self.peer_timeout.unwrap_or(Duration::from_secs(8))
    }

    pub(crate) fn protocol(&self) -> Protocol {
        match self.iwarp {
            true => Protocol::Iwarp,
            false => Protocol::Roce,
        }
    }
}

/// The behaviours of an overflowing completion queue that the firmware interface leaves open.
#[derive(Clone, Copy, Debug, Default)]
pub struct CqOverflow {
    /// Overflow this many entries before `max_cqes` are waiting.
    pub slack: u32,
    /// Write the entry that overflows, while a slot is free.
    pub write: bool,
    /// Send the event for every lost entry, not only for the first.
    pub repeat: bool,
    /// Take entries again once there is room.
    pub recover: bool,
    /// Fail the QPs that use the queue, with an event for each.
    pub fails_qps: bool,
    /// Do that, and send no event for the queue itself.
    pub only_qps: bool,
}

/// Faults of the wire. Probabilities are per frame, from 0 to 1.
#[derive(Clone, Copy, Debug, Default)]
pub struct Impairments {
    /// The frame is lost.
    pub loss: f64,
    /// The frame arrives twice.
    pub duplicate: f64,
    /// The frame is held back, so that others overtake it.
    pub reorder: f64,
    /// Every frame takes this long.
    pub delay: Duration,
    /// Decides which frames are hit.
    pub seed: u64,
}
