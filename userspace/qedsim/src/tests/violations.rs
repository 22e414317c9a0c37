// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What only a faulty driver or provider does.

use super::{rig::PAGES, verbs::*};
use crate::{
    formats::{commands::*, queues::*, Format, Hex},
    net::roce::Remote,
    Region,
};
use messages::qedsim::*;

#[test]
fn a_malformed_wqe_fails_its_qp() {
    let spoils: [fn(&mut Wr); 6] = [
        |wr| wr.head.req_type = 11,
        |wr| wr.head.length += 1,
        |wr| wr.head.prev_wqe_size = 1,
        |wr| wr.body.clear(),
        |wr| (wr.head.inline_flg, wr.head.length) = (true, 17),
        |wr| wr.head.req_type = RequestType::AtomicAdd as u8,
    ];
    for spoil in spoils {
        let (mut rig, mut a, _) = looped();
        let buffer = rig.buffer(8);
        let mut list = vec![Wr::new(RequestType::RdmaWr, &[buffer], buffer); 3];
        spoil(&mut list[1]);
        rig.post(&mut a, &list);
        assert_eq!(rig.violations(), [BAD_WQE]);
        let statuses: Vec<_> = rig.sent(&mut a).iter().map(|entry| entry.1).collect();
        assert_eq!(
            statuses,
            [
                SendStatus::Ok,
                SendStatus::LocalQpOperationErr,
                SendStatus::WorkRequestFlushedErr
            ]
        );
    }
}

#[test]
fn a_ring_may_be_filled_but_not_overrun() {
    let (mut rig, mut a, _) = looped();
    (0..1024).for_each(|_| rig.post_receive(&mut a, &[Remote::default()]));
    assert_eq!(rig.violations(), []);
    rig.post_receive(&mut a, &[Remote::default()]);
    assert_eq!(rig.violations(), [BAD_WQE]);
}

#[test]
fn commands_in_the_wrong_state_are_refused() {
    let (mut rig, a, _) = looped();
    let out = Query {
        output_params_addr: Hex(rig.allocate(8)),
    };
    let short = CreateCq {
        max_cqes: 128,
        pbl_num_pages: 1,
        ..Default::default()
    };
    let codes = [
        rig.rdma(RdmaCommand::DestroyCq, a.cq.icid, &out),
        rig.rdma(RdmaCommand::DestroyCq, 999, &out),
        rig.rdma(RdmaCommand::CreateCq, 999, &short),
        rig.rdma(RdmaCommand::CreateQp, a.icid, &CreateResponder::default()),
        rig.rdma(RdmaCommand::ModifyQp, 999, &ModifyRequester::default()),
        rig.rdma(RdmaCommand::DestroyQp, 998, &out),
        rig.rdma(RdmaCommand::DestroySrq, 0, &DestroySrq { srq: 1 }),
        rig.rdma(RdmaCommand::FuncInit, 0, &FuncInit::default()),
        rig.rdma(RdmaCommand::FuncClose, 0, &out),
        rig.rdma(
            RdmaCommand::RegisterMr,
            0,
            &RegisterTid {
                itid: 1,
                ..Default::default()
            },
        ),
    ];
    assert_eq!(codes, [Some(ReturnCode::GeneralErr as u8); 10]);
    assert_eq!(rig.violations(), [BAD_COMMAND; 10]);
}

#[test]
fn memory_that_is_not_mapped() {
    let (mut rig, mut a, _) = looped();
    let nowhere = rig.list([0x5000].into_iter());
    let (source, target) = (
        rig.buffer(8),
        rig.buffer_with(8, |it| it.pbl_base = nowhere),
    );
    rig.post(&mut a, &[Wr::new(RequestType::RdmaWr, &[source], target)]);
    assert_eq!(rig.violations(), [STRAY_DMA]);
}

#[test]
fn accesses_that_nothing_takes() {
    let (mut rig, a, _) = looped();
    let ahead = CqDoorbell {
        icid: a.cq.icid,
        agg_flags: 0,
        value: 1,
        agg_cmd: DB_AGG_CMD_SET,
    };
    rig.doorbell(PAGES + CQ_DOORBELL, &ahead.to_bytes());
    rig.doorbell(PAGES + CQ_DOORBELL, &[0; 4]);
    rig.doorbell(PAGES + 0x300, &[0; 4]);
    rig.ring_core(7, 1);
    rig.adapter.write(Region::Registers, 2, &[0; 4]);
    rig.adapter.read(Region::Config, 4095, &mut [0; 2]);
    assert_eq!(rig.violations(), [BAD_ACCESS; 6]);
}

#[test]
fn doorbells_that_are_stale_or_from_another_page_are_dropped() {
    let (mut rig, mut a, _) = looped();
    let write = Wr::new(RequestType::RdmaWr, &[], Remote::default());
    rig.outcome(&mut a, write.clone());
    rig.stage(&mut a, &write);
    for (page, icid, value) in [
        (0, a.icid + 1, 0),
        (1, a.icid + 1, 2),
        (0, a.icid, 2),
        (0, 999, 2),
    ] {
        rig.doorbell(
            PAGES + 4096 * page + SQ_DOORBELL,
            &QueueDoorbell { icid, value }.to_bytes(),
        );
    }
    assert_eq!(rig.sent(&mut a), []);
    rig.post(&mut a, &[]);
    assert_eq!(rig.sent(&mut a), [(2, SendStatus::Ok)]);
}
