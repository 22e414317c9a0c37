// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the targets share: memory that requests aim at, damage, time, and judging completions.

use crate::{
    formats::{commands::*, queues::*},
    net::roce::Remote,
    tests::{rig::Rig, verbs::*},
};
use arbitrary::{Result, Unstructured};

/// The steps of one input. A CQ of 255 entries and the rings hold what they post.
pub const STEPS: usize = 64;
const LENGTH: u32 = 1024;

/// Buffers, of which only `open` may ever change.
pub struct Buffers {
    pub open: Remote,
    read_only: Remote,
    foreign: Remote,
}

impl Buffers {
    pub fn new(rig: &mut Rig) -> Self {
        let open = rig.buffer_with(LENGTH, |it| it.enable_mw_bind = true);
        rig.write(open.address, &[0x5a; LENGTH as usize]);
        Self {
            open,
            read_only: rig.buffer_with(LENGTH, |it| {
                [it.local_write, it.remote_write, it.remote_atomic] = [false; 3];
                it.enable_mw_bind = true;
            }),
            foreign: rig.buffer_with(LENGTH, |it| it.pd = 9),
        }
    }

    /// A range that is mostly in one of them, and sometimes past its end.
    pub fn choose(&self, input: &mut Unstructured<'_>) -> Result<Remote> {
        let buffer = *input.choose(&[self.open, self.open, self.read_only, self.foreign])?;
        let offset = *input.choose(&[0, 8, 3, 512, LENGTH - 8, LENGTH])?;
        let length = *input.choose(&[8, 0, 1, 256, 257, 512, LENGTH, LENGTH + 1])?;
        Ok(part(buffer, offset, length))
    }

    /// Nothing has been written to the pages of the three, but inside `open`.
    pub fn check(&self, rig: &Rig) {
        for buffer in [self.open, self.read_only, self.foreign] {
            let mut page = rig.read(buffer.address & !0xfff, 0x1000);
            if buffer == self.open {
                page[buffer.address as usize & 0xfff..][..LENGTH as usize].fill(0);
            }
            assert!(page == [0; 0x1000], "a stray write near {buffer:x?}");
        }
    }
}

/// Changes up to six of the first 256 `bytes`, or none.
pub fn damage(input: &mut Unstructured<'_>, bytes: &mut [u8]) -> Result<()> {
    for _ in 0..input.int_in_range(0..=9u8)?.saturating_sub(3) {
        let (place, value): (u8, u8) = input.arbitrary()?;
        if let Some(place) = usize::from(place).checked_rem(bytes.len()) {
            bytes[place] = value;
        }
    }
    Ok(())
}

/// Moves the clock to the adapter's next deadline, and lets it work.
pub fn tick(rig: &mut Rig) {
    rig.now = rig.now.max(rig.adapter.deadline().unwrap_or_default());
    rig.adapter.set_time(rig.now);
    rig.adapter.run();
}

/// Fails a RoCE QP, and judges its completions.
pub fn check_completions(rig: &mut Rig, qp: &mut Qp) {
    rig.modify(qp, |it| it.move_to_err_flg = true);
    check_flushed(rig, qp);
}

/// Checks that each request of a failed QP has ended once and in order, and that nothing has
/// succeeded after a failure.
pub fn check_flushed(rig: &mut Rig, qp: &mut Qp) {
    rig.post(qp, &writes(1));
    rig.wait(SECOND);
    let entries = rig.poll(&mut qp.cq);
    let of_kind = |kind: CqeType| -> Vec<_> {
        let own = entries.iter().filter(|it| it.r#type == kind as u8);
        own.map(|it| (it.rq_cons_or_srq_id, it.status)).collect()
    };

    let sends = of_kind(CqeType::Requester);
    let flushed = SendStatus::WorkRequestFlushedErr as u8;
    assert_eq!(sends.last(), Some(&(qp.sq.posted, flushed)), "{sends:?}");
    for pair in sends.windows(2) {
        assert!(pair[0].0 < pair[1].0, "{sends:?}");
        assert!(pair[0].1 == 0 || pair[1].1 == flushed, "{sends:?}");
    }
    let receives = of_kind(CqeType::ResponderRq);
    let counts = receives.iter().map(|it| it.0);
    assert!(counts.eq(1..=qp.rq.posted), "{receives:?}");
    for pair in receives.windows(2) {
        assert!(pair[0].1 == 0 || pair[1].1 != 0, "{receives:?}");
    }
}

/// Registers a key that a work request can later give memory to.
pub fn blank_key(rig: &mut Rig, kind: TidType) -> u32 {
    rig.register(RegisterTid {
        tid_type: kind as u8,
        ..Default::default()
    })
}
