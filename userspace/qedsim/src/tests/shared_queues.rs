// SPDX-License-Identifier: GPL-2.0 OR MIT

//! SRQs and XRC.

use super::{rig::Rig, verbs::*};
use crate::{
    formats::{commands::*, queues::*, Format, Hex},
    net::roce::Remote,
    Config,
};

/// Creates an SRQ with a receive for each buffer, named 100 and up.
pub fn srq(rig: &mut Rig, number: u16, buffers: &[Remote], change: impl FnOnce(&mut CreateSrq)) {
    let (mut ring, producers) = (WorkQueue::new(rig), rig.allocate(8));
    let mut create = ring.srq_command(number, producers);
    change(&mut create);
    rig.rdma(RdmaCommand::CreateSrq, 0, &create);
    for (wr_id, it) in (100..).map(Hex).zip(buffers) {
        let sge = SrqSge {
            addr: Hex(it.address),
            length: it.length,
            l_key: it.key,
        };
        ring.append(
            rig,
            &[SrqHeader { wr_id, num_sges: 1 }.to_bytes(), sge.to_bytes()].concat(),
        );
    }
    rig.write(producers, &ring.producers().to_bytes());
}

#[test]
fn qps_share_receives_and_the_limit_fires_once() {
    let mut rig = Rig::new(1, Config::default());
    let buffer = rig.buffer(4);
    srq(&mut rig, 9, &[buffer; 4], |_| {});
    rig.rdma(
        RdmaCommand::ModifySrq,
        0,
        &ModifySrq {
            srq: 9,
            wqe_limit: 2,
        },
    );
    let mut pairs = [(); 2].map(|()| rig.pair(8, &|it, _| (it.srq_flg, it.srq) = (true, 9)));
    for (turn, events) in [0, 0, 1, 0].into_iter().enumerate() {
        let (a, b) = &mut pairs[turn % 2];
        assert_eq!(rig.outcome(a, Wr::send(buffer)), SendStatus::Ok);
        let [entry] = rig.poll(&mut b.cq)[..] else {
            panic!()
        };
        assert_eq!(
            (entry.r#type, entry.srq_wr_id.0),
            (CqeType::ResponderSrq as u8, 100 + turn as u64)
        );
        assert_eq!(rig.events(), vec![(AsyncEvent::SrqLimit, 9); events]);
    }
}

#[test]
fn a_failing_qp_leaves_the_shared_receives() {
    for last_wqe in [false, true] {
        let mut rig = Rig::new(
            1,
            Config {
                last_wqe,
                ..Config::default()
            },
        );
        srq(&mut rig, 9, &[Remote::default()], |_| {});
        let (mut a, _) = rig.pair(8, &|it, _| (it.srq_flg, it.srq) = (true, 9));
        (0..2).for_each(|_| rig.modify(&a, |it| it.move_to_err_flg = true));
        assert_eq!(rig.poll(&mut a.cq), []);
        assert_eq!(
            rig.events(),
            vec![(AsyncEvent::LastWqeReached, a.icid.into()); last_wqe.into()]
        );
    }
}

#[test]
fn xrc_requests_choose_an_srq_of_the_domain() {
    for (xrc_srq, event) in [
        (1, None),
        (2, Some(AsyncEvent::XrcDomainErr)),
        (3, Some(AsyncEvent::InvalidXrcethErr)),
    ] {
        let mut rig = Rig::new(1, Config::default());
        let (mut cq, data) = (rig.cq(8), pattern(4, 700));
        let (source, target) = (rig.filled(&data), rig.buffer_with(700, |it| it.pd = 6));
        for (number, domain) in [(1, 4), (2, 5)] {
            srq(&mut rig, number, &[target], |it| {
                (it.xrc_flag, it.xrc_domain, it.xrc_srq_cq_cid, it.pd_id) =
                    (true, domain, cq.icid.into(), 6);
            });
        }
        let (mut a, b) = rig.pair(8, &|responder, requester| {
            (responder.xrc_flag, responder.xrc_domain, requester.xrc_flag) = (true, 4, true);
        });
        let status = rig.outcome(&mut a, Wr::send(source).with(|head| head.xrc_srq = xrc_srq));
        let entries: Vec<_> = rig
            .poll(&mut cq)
            .iter()
            .map(|it| (it.r#type, it.rq_cons_or_srq_id))
            .collect();
        if let Some(event) = event {
            assert_eq!(
                (status, entries),
                (SendStatus::RemoteInvalidRequestErr, vec![])
            );
            assert_eq!(rig.events(), [(event, b.icid.into())]);
        } else {
            assert_eq!(
                (status, entries),
                (SendStatus::Ok, vec![(CqeType::ResponderXrcSrq as u8, 1)])
            );
            assert_eq!(rig.contents(target), data);
        }
    }
}
