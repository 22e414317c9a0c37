// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The transmit ring that Ethernet and LL2 queues have in common.

use crate::{
    bus::Bus,
    chip::interrupts::IndexSlot,
    formats::{l2::Buffer, Format, Hex},
    ring::{ReportedRing, Ring},
};
use messages::qedsim::BAD_DESCRIPTOR;

pub(super) type Descriptor = [u8; Buffer::SIZE];

/// Sends a frame as its descriptors ask, or says what is wrong with it.
pub(super) type Sender = fn(&mut Bus, &[Descriptor], Vec<u8>) -> Result<(), &'static str>;

pub(super) struct TransmitQueue(ReportedRing);

impl TransmitQueue {
    pub fn new(list: Hex, pages: u16, block: u16, index: u8) -> Result<Self, String> {
        let ring = Ring::new(list, pages, Buffer::SIZE)?;
        Ok(Self(ReportedRing::new(ring, IndexSlot::new(block, index)?)))
    }

    /// Passes each frame up to `producer` to `send`, with its descriptors, and completes it.
    /// `count` says from a frame's first descriptor how many it has.
    pub fn drain(
        &mut self,
        bus: &mut Bus,
        producer: u16,
        count: fn(&Descriptor) -> Option<u8>,
        send: Sender,
    ) {
        let ring = &mut self.0;
        // A doorbell that is rung again, in recovery, may be behind.
        while let waiting @ 1.. = producer.wrapping_sub(ring.index()) as i16 {
            let mut fetch = || {
                let mut descriptor = Descriptor::default();
                bus.read(ring.next(bus), &mut descriptor);
                descriptor
            };
            let mut descriptors = vec![fetch()];
            let count = count(&descriptors[0]).filter(|&n| (1..=waiting).contains(&n.into()));
            let result = count.ok_or("a bad first descriptor").map(|count| {
                descriptors.extend((1..count).map(|_| fetch()));
            });
            let result = result.and_then(|()| send(bus, &descriptors, gather(bus, &descriptors)));
            if let Err(text) = result {
                bus.violation(BAD_DESCRIPTOR, text);
            }
            ring.report(bus);
        }
    }
}

fn gather(bus: &Bus, descriptors: &[Descriptor]) -> Vec<u8> {
    let mut frame = Vec::new();
    for buffer in descriptors
        .iter()
        .map(|descriptor| Buffer::parse(descriptor))
    {
        let start = frame.len();
        frame.resize(start + usize::from(buffer.nbytes), 0);
        bus.read(buffer.addr.0, &mut frame[start..]);
    }
    frame
}
