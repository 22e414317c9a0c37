// SPDX-License-Identifier: GPL-2.0 OR MIT

//! When a requester sends again.

use std::time::Duration;

/// The host may not run the other end's process for about this long.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(10);
const FIRST_PROBE: Duration = Duration::from_millis(4);

/// What an RNR NAK's timer codes stand for, in units of 10 microseconds.
const NOT_READY_WAITS: [u32; 32] = [
    65536, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536,
    2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152,
];

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Idle,
    /// Packets are unacknowledged. The next probe is at a time, and the one after twice as far on.
    Running {
        expiry: Duration,
        probe: Option<(Duration, Duration)>,
    },
    /// The responder was not ready.
    Holding { until: Duration },
}

pub(super) enum Alarm {
    /// Send again. This costs no retry.
    Resend,
    TimedOut,
}

/// A lost last packet is noticed only by its timeout, which programs set to a second or so. To
/// keep tests with loss short, a connection that has lost a packet before probes much sooner. It
/// fails no sooner for that, and a connection that loses nothing never probes.
#[derive(Default)]
pub(super) struct Timer {
    /// Zero is for ever.
    pub timeout_ms: u32,
    pub lossy: bool,
    state: State,
}

impl Timer {
    pub fn stop(&mut self) {
        self.state = State::Idle;
    }

    /// Starts the timeout unless it is running. After `misses` in a row it is longer, up to the
    /// four times that InfiniBand allows.
    pub fn start(&mut self, now: Duration, misses: u8) {
        if matches!(self.state, State::Idle) && self.timeout_ms != 0 {
            let timeout = Duration::from_millis(self.timeout_ms.into()).max(SHORTEST_TIMEOUT);
            self.state = State::Running {
                expiry: now + timeout * (1 << misses.min(2)),
                probe: self.lossy.then_some((now + FIRST_PROBE, FIRST_PROBE)),
            };
        }
    }

    pub fn hold(&mut self, now: Duration, code: u8) {
        let wait = Duration::from_micros(10) * NOT_READY_WAITS[usize::from(code % 32)];
        self.state = State::Holding { until: now + wait };
    }

    pub fn holding(&self) -> bool {
        matches!(self.state, State::Holding { .. })
    }

    pub fn deadline(&self) -> Option<Duration> {
        match self.state {
            State::Idle => None,
            State::Running { expiry, probe } => {
                Some(probe.map_or(expiry, |(at, _)| at.min(expiry)))
            }
            State::Holding { until } => Some(until),
        }
    }

    pub fn poll(&mut self, now: Duration) -> Option<Alarm> {
        self.deadline().filter(|&due| due <= now)?;
        let alarm;
        (self.state, alarm) = match self.state {
            State::Running {
                expiry,
                probe: Some((_, step)),
            } if now < expiry => (
                State::Running {
                    expiry,
                    probe: Some((now + 2 * step, 2 * step)),
                },
                Alarm::Resend,
            ),
            State::Running { .. } => (State::Idle, Alarm::TimedOut),
            _ => (State::Idle, Alarm::Resend),
        };
        Some(alarm)
    }
}
