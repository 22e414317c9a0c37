// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Properties that hold for every seed.

use super::{
    rig::{settle, PAGES},
    verbs::*,
};
use crate::{
    formats::{commands::Flavor, queues::*, Format},
    net::roce::{self, Extra, Header, Kind, Remote, Syndrome},
    Config, Impairments,
};
use fastrand::Rng;
use std::time::Duration;

const REQUESTS: u16 = 60;

/// Returns the number of retransmissions.
fn mixed_traffic(impairments: Impairments) -> u64 {
    let seed = impairments.seed;
    let [(mut near, mut a), (mut far, mut b)] = wired(
        Config {
            impairments,
            ..Config::default()
        },
        &|_, _| {},
    );
    let (mut random, counter) = (Rng::with_seed(seed), far.buffer(8));
    // Each request, with the data that must end up in a buffer at the near end or at the far one.
    let (mut list, mut expected, mut receives, mut sum) =
        (Vec::new(), Vec::new(), Vec::new(), 0u64);
    for _ in 0..REQUESTS {
        let length = if random.u8(..8) == 0 {
            random.u32(..40_000)
        } else {
            random.u32(..1000)
        };
        let data = pattern(random.u64(..), length);
        let kinds = [
            RequestType::Send,
            RequestType::RdmaWr,
            RequestType::RdmaRd,
            RequestType::AtomicAdd,
        ];
        let kind = kinds[random.usize(..4)];
        if kind == RequestType::AtomicAdd {
            let old = near.buffer(8);
            list.push(Wr::atomic(
                kind,
                old,
                counter,
                WqeOperands {
                    cmp_data: 0,
                    swap_data: 1,
                },
            ));
            expected.push((true, old, sum.to_le_bytes().into()));
            sum += 1;
        } else if kind == RequestType::RdmaRd {
            let target = near.buffer(length);
            list.push(Wr::new(kind, &[target], far.filled(&data)));
            expected.push((true, target, data));
        } else {
            let target = far.buffer(length);
            list.push(Wr::new(kind, &[near.filled(&data)], target));
            receives.extend((kind == RequestType::Send).then_some(target));
            expected.push((false, target, data));
        }
    }
    near.post(&mut a, &list);
    // The receives come late, so that some sends have to wait.
    for &receive in &receives {
        settle(
            &mut [&mut near, &mut far],
            Duration::from_micros(random.u64(..2000)),
        );
        far.post_receive(&mut b, &[receive]);
    }
    settle(&mut [&mut near, &mut far], 60 * SECOND);

    let all: Vec<_> = (1..=REQUESTS)
        .map(|count| (count, SendStatus::Ok))
        .collect();
    assert_eq!(near.sent(&mut a), all, "{impairments:?}");
    let lengths: Vec<_> = far
        .poll(&mut b.cq)
        .iter()
        .map(|entry| (entry.status, entry.length))
        .collect();
    assert_eq!(
        lengths,
        receives.iter().map(|it| (0, it.length)).collect::<Vec<_>>(),
        "{impairments:?}"
    );
    for (is_near, buffer, data) in expected {
        assert!(
            if is_near { &near } else { &far }.contents(buffer) == data,
            "{impairments:?}"
        );
    }
    assert_eq!(far.contents(counter), sum.to_le_bytes(), "{impairments:?}");
    near.adapter.stats().retransmissions
}

#[test]
fn every_request_is_executed_once_and_in_order_on_a_bad_wire() {
    for seed in 0..48 {
        let chance = |bit: u64, probability| if seed & bit != 0 { probability } else { 0.0 };
        mixed_traffic(Impairments {
            loss: chance(1, 0.05),
            duplicate: chance(2, 0.1),
            reorder: chance(4, 0.05),
            delay: Duration::from_micros(seed & 8),
            seed,
        });
    }
}

#[test]
fn a_seed_repeats_a_run() {
    let run = |seed| {
        mixed_traffic(Impairments {
            loss: 0.05,
            seed,
            ..Default::default()
        })
    };
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
}

fn random_header(random: &mut Rng, near: Remote) -> Header {
    use Kind::*;
    let kind = Kind::CONNECTED[random.usize(..Kind::CONNECTED.len())];
    let [first, last] =
        [(); 2].map(|()| !matches!(kind, Send | Write | ReadResponse) || random.bool());
    let syndromes = [
        Syndrome::Ack,
        Syndrome::Ack,
        Syndrome::Sequence,
        Syndrome::NotReady(1),
        Syndrome::Reserved,
    ];
    Header {
        kind,
        first,
        last,
        ack_request: random.bool(),
        psn: 0xff_fff0 + random.u32(..4),
        remote: Remote {
            length: 256 * random.u32(..4),
            ..part(near, 8 * random.u32(..64), 0)
        },
        syndrome: syndromes[random.usize(..5)],
        extra: if last && kind == Send && random.bool() {
            Extra::Invalidate(near.key)
        } else {
            Extra::None
        },
        ..Header::default()
    }
}

#[test]
fn no_packet_is_a_violation_or_writes_outside_its_buffer() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let flavor = [Flavor::V1, Flavor::V2Ipv4, Flavor::V2Ipv6][random.usize(..3)] as u8;
        let [(mut near, mut a), (mut far, mut b)] = wired(Config::default(), &|one, other| {
            (one.roce_flavor, other.roce_flavor) = (flavor, flavor)
        });
        let buffer = near.buffer(1024);
        near.post_receive(&mut a, &[buffer]);
        near.post(
            &mut a,
            &[
                Wr::send(part(buffer, 0, 8)),
                Wr::new(RequestType::RdmaRd, &[buffer], buffer),
            ],
        );
        far.post(&mut b, &[Wr::send(Remote::default())]);
        let route = roce::parse(&far.adapter.take_frame().unwrap())
            .unwrap()
            .route;

        for _ in 0..40 {
            let size = [0, 8, 256, 256, 300][random.usize(..5)];
            let fill = |payload: &mut [u8]| {
                payload.fill(0xaa);
                Ok::<_, ()>(())
            };
            let mut frame = route
                .frame(&random_header(&mut random, buffer), size, fill)
                .unwrap();
            match random.u8(..8) {
                0 => frame.truncate(random.usize(..frame.len())),
                1 => frame[random.usize(..58)] = random.u8(..),
                _ => {}
            }
            near.adapter.receive(&frame);
            near.wait(Duration::from_micros(random.u64(..20)));
        }
        let around = [
            near.read(buffer.address - 1000, 1000),
            near.read(buffer.address + 1024, 2000),
        ];
        assert!(around.concat().iter().all(|&byte| byte == 0), "seed {seed}");
    }
}

#[test]
fn whatever_is_in_the_ring_every_request_ends() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let (mut rig, mut a, _) = looped_with(Config::default(), &|_, it| it.rnr_nak_cnt = 0);
        let buffer = rig.buffer(600);
        for _ in 0..8 {
            let mut wr = Wr::new(RequestType::RdmaWr, &[buffer], buffer);
            wr.head.req_type = random.u8(3..12);
            wr.body.resize(ELEMENT * random.usize(..4), 0);
            if let Some(byte) = wr.body.get_mut(random.usize(..100)) {
                *byte = random.u8(..);
            }
            rig.stage(
                &mut a,
                &wr.with(|head| head.inline_flg = random.u8(..8) == 0),
            );
        }
        let doorbell = QueueDoorbell {
            icid: a.icid + 1,
            value: 10,
        };
        rig.doorbell(PAGES + SQ_DOORBELL, &doorbell.to_bytes());
        rig.wait(SECOND);
        let counts: Vec<_> = rig.sent(&mut a).iter().map(|entry| entry.0).collect();
        assert_eq!(counts, (1..=10).collect::<Vec<_>>(), "seed {seed}");
        assert_eq!(rig.violations(), [messages::qedsim::BAD_WQE], "seed {seed}");
    }
}
