// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Configuration space, the DMA engine, interrupts and the link.

use super::{rig::Rig, verbs::*};
use crate::{
    chip::management::MAILBOX,
    formats::{chip::*, queues::ARM_ANY, Format, Hex},
    Config, Region,
};

fn word(bytes: &[u8]) -> u32 {
    u32::from_le_bytes(bytes[..4].try_into().unwrap())
}

fn acknowledge(rig: &mut Rig, block: u32, sb_index: u32, segment_access: bool) {
    let ack = InterruptAck {
        sb_index,
        update_flag: true,
        enable_int: IGU_INT_ENABLE,
        segment_access,
    };
    rig.set(IGU_COMMANDS + 8 * block, word(&ack.to_bytes()));
}

#[test]
fn bars_show_their_size_and_ids_cannot_be_written() {
    let mut rig = Rig::new(1, Config::default());
    for (offset, expected) in [
        (0x00, 0x8070_1077),
        (0x10, 0xfffe_000c),
        (0x18, 0xff80_000c),
    ] {
        let mut bytes = [0xff; 4];
        rig.adapter.write(Region::Config, offset, &bytes);
        rig.adapter.read(Region::Config, offset, &mut bytes);
        assert_eq!(word(&bytes), expected);
    }
}

#[test]
fn the_dma_engine_copies_both_ways() {
    const SCRATCH: u32 = 0x30_0000;
    let mut rig = Rig::new(1, Config::default());
    let (source, back, done) = (rig.filled(b"12345678"), rig.buffer(8), rig.allocate(4));
    let registers = u64::from(SCRATCH / 4);
    for (src, dst, from, to) in [
        (false, 2, source.address, registers),
        (true, 1, registers, back.address),
    ] {
        let (source, destination, completion) = (Hex(from), Hex(to), Hex(done));
        let command = DmaeCommand {
            src,
            dst,
            source,
            destination,
            length_dw: 2,
            completion,
            comp_val: dst.into(),
            comp_word_en: true,
        };
        for (at, bytes) in (DMAE_REG_CMD_MEM + 56..)
            .step_by(4)
            .zip(command.to_bytes().chunks(4))
        {
            rig.set(at, word(bytes));
        }
        rig.set(DMAE_REG_GO_C0 + 4, 1);
        assert_eq!(word(&rig.read(done, 4)), dst.into());
    }
    assert_eq!(
        (rig.get(SCRATCH + 4), rig.contents(back)),
        (word(b"5678"), b"12345678".into())
    );
}

#[test]
fn the_mailbox_echoes_its_sequence_number_and_reports_the_personality() {
    for (iwarp, personality) in [
        (false, FW_MB_PARAM_GET_PF_RDMA_ROCE),
        (true, FW_MB_PARAM_GET_PF_RDMA_IWARP),
    ] {
        let mut rig = Rig::new(
            1,
            Config {
                iwarp,
                ..Config::default()
            },
        );
        rig.set(MAILBOX, DRV_MSG_CODE_GET_PF_RDMA_PROTOCOL | 77);
        let reply = [MAILBOX_REPLY, MAILBOX_REPLY_PARAMETER].map(|at| rig.get(MAILBOX + at));
        assert_eq!(reply, [FW_MSG_CODE_OK | 77, personality]);
    }
}

#[test]
fn an_interrupt_masks_its_vector_until_the_driver_has_caught_up() {
    let (mut rig, mut a, _) = looped();
    rig.post(&mut a, &writes(1));
    assert_eq!(rig.adapter.take_interrupts(), 0b01);
    for expected in [0b10, 0] {
        rig.arm(&a.cq, ARM_ANY);
        assert_eq!(rig.adapter.take_interrupts(), expected);
    }
    for (seen, expected) in [(1, 0b10), (2, 0)] {
        acknowledge(&mut rig, 1, seen, false);
        assert_eq!(rig.adapter.take_interrupts(), expected);
    }
}

#[test]
fn pulling_the_cable_raises_an_attention_and_stops_frames() {
    let [(mut rig, mut a), _] = wired(Config::default(), &|_, _| {});
    let block = rig.allocate(16);
    rig.set_wide(IGU_REG_ATTN_MSG_ADDR_L, block);
    let seen = word(&rig.read(rig.blocks + STATUS_BLOCK_PRODUCER, 4));
    acknowledge(&mut rig, 0, seen, false);
    assert_eq!(rig.adapter.take_interrupts(), 0);

    rig.adapter.set_link(false);
    rig.post(&mut a, &writes(1));
    assert_eq!(
        (rig.adapter.take_interrupts(), rig.adapter.take_frame()),
        (1, None)
    );
    assert_eq!(
        rig.load::<AttentionBlock>(block),
        AttentionBlock {
            atten_bits: 0x100,
            atten_ack: 0,
            sb_index: 1
        }
    );
}

#[test]
fn the_trace_shows_only_addresses_and_handles_in_hex() {
    let (mut rig, mut a, _) = looped_with(
        Config {
            trace: true,
            ..Config::default()
        },
        &|_, _| {},
    );
    assert!(rig
        .adapter
        .take_trace()
        .contains("command create_cq cid=6 cq_handle=0x6 pbl_addr=0x1"));
    rig.post(&mut a, &writes(1));
    assert_eq!(
        rig.adapter.take_trace(),
        "doorbell sq icid=5 value=1\n\
         wqe rdma_wr icid=5 size=2 signaled=1 solicited=0 fence=0 length=0 remote_va=0x0 r_key=0\n\
         cqe written cq=6 sq_cons=1 qp_handle=0x4 status=0 type=0\n"
    );
}
