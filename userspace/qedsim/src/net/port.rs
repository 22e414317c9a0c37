// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The port: frames on their way to the wire or back to ourselves, the wire's faults, and capture.

use crate::{
    bus::Bus,
    chip::management::count_frame,
    formats::chip::{PORT_RECEIVED, PORT_SENT},
    Config, Impairments,
};
use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

/// With this many frames waiting for the wire, RDMA senders pause.
const PAUSE_AT: usize = 256;
/// With this many, frames are dropped.
const DROP_AT: usize = 16 << 10;
/// A reordered frame is late by up to this many microseconds.
const LATENESS: u64 = 500;
const SHORTEST_FRAME: usize = 60;

pub(crate) struct Port {
    pub link: bool,
    pub capture: Option<Vec<u8>>,
    pub impairments: Impairments,
    random: fastrand::Rng,
    looped: VecDeque<Vec<u8>>,
    /// Frames that qed has looked at and handed back, for qede.
    pub returned: VecDeque<Vec<u8>>,
    ready: VecDeque<Vec<u8>>,
    /// By when they are due, then in order of sending.
    delayed: BTreeMap<(Duration, u64), Vec<u8>>,
    serial: u64,
}

impl Port {
    pub fn new(config: &Config) -> Self {
        // Microseconds, version 2.4, no time zone, the longest frame, Ethernet.
        let pcap_header: [u32; 6] = [0xa1b2_c3d4, 0x0004_0002, 0, 0, 0x4_0000, 1];
        Self {
            link: false,
            capture: config
                .capture
                .then(|| pcap_header.map(u32::to_le_bytes).concat()),
            impairments: config.impairments,
            random: fastrand::Rng::with_seed(config.impairments.seed),
            looped: VecDeque::new(),
            returned: VecDeque::new(),
            ready: VecDeque::new(),
            delayed: BTreeMap::new(),
            serial: 0,
        }
    }

    fn record(&mut self, now: Duration, frame: &[u8]) {
        if let Some(capture) = &mut self.capture {
            let size = frame.len() as u32;
            let header = [now.as_secs() as u32, now.subsec_micros(), size, size];
            capture.extend(header.map(u32::to_le_bytes).as_flattened());
            capture.extend(frame);
        }
    }

    fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.random.f64() < probability
    }

    fn enqueue(&mut self, now: Duration, frame: Vec<u8>) {
        let mut delay = self.impairments.delay;
        if self.chance(self.impairments.reorder) {
            delay += Duration::from_micros(self.random.u64(1..=LATENESS));
        }
        if delay.is_zero() {
            self.ready.push_back(frame);
        } else {
            self.serial += 1;
            self.delayed.insert((now + delay, self.serial), frame);
        }
    }

    pub fn paused(&self) -> bool {
        self.ready.len() >= PAUSE_AT
    }

    pub fn take_looped(&mut self) -> Option<Vec<u8>> {
        self.looped.pop_front()
    }

    pub fn take_frame(&mut self, now: Duration) -> Option<Vec<u8>> {
        let frame = match self.delayed.first_entry() {
            Some(first) if first.key().0 <= now => first.remove(),
            _ => self.ready.pop_front()?,
        };
        self.record(now, &frame);
        Some(frame)
    }

    /// Frames that are due already wait for the wire, not for a time.
    pub fn deadline(&self, now: Duration) -> Option<Duration> {
        let (&(due, _), _) = self.delayed.first_key_value()?;
        (due > now).then_some(due)
    }
}

impl Bus {
    /// Sends a frame to the wire.
    pub fn send(&mut self, mut frame: Vec<u8>) {
        if !self.port.link {
            return;
        }
        frame.resize(frame.len().max(SHORTEST_FRAME), 0);
        self.stats.tx_frames += 1;
        self.stats.tx_bytes += frame.len() as u64;
        count_frame(self, PORT_SENT, &frame);
        let port = &mut self.port;
        if port.chance(port.impairments.loss) || port.ready.len() + port.delayed.len() >= DROP_AT {
            self.stats.dropped_frames += 1;
            return;
        }
        if port.chance(port.impairments.duplicate) {
            port.enqueue(self.now, frame.clone());
        }
        port.enqueue(self.now, frame);
    }

    /// Sends a frame to the adapter itself. That needs no link, and never fails.
    pub fn loop_back(&mut self, frame: Vec<u8>) {
        self.port.record(self.now, &frame);
        self.port.looped.push_back(frame);
    }

    /// Counts a frame from the wire, and says whether it gets in.
    pub fn arrive(&mut self, frame: &[u8]) -> bool {
        if self.port.link {
            self.stats.rx_frames += 1;
            self.stats.rx_bytes += frame.len() as u64;
            count_frame(self, PORT_RECEIVED, frame);
            self.port.record(self.now, frame);
        }
        self.port.link
    }
}
