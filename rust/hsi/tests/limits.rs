// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sizes, and what is refused.

mod common;

use common::*;
use hsi::limits::*;
use hsi::*;

#[test]
fn work_queues_take_their_limits_and_no_more() {
    assert_eq!(
        Shape::send(MAX_DEPTH, MAX_SGES, MAX_INLINE)
            .unwrap()
            .ring_bytes(1),
        MAX_DEPTH as usize * (2 * ELEMENT_BYTES + MAX_INLINE as usize)
    );
    assert_eq!(Shape::send(MAX_DEPTH + 1, 1, 0), None);
    assert_eq!(Shape::send(1, MAX_SGES + 1, 0), None);
    assert_eq!(Shape::send(1, 1, MAX_INLINE + 1), None);
    assert_eq!(Shape::send(u32::MAX, u32::MAX, u32::MAX), None);
    assert_eq!(Shape::receive(1, MAX_SGES + 1), None);
    assert_eq!(Shape::shared(MAX_DEPTH + 1, 1), None);
    assert_eq!(Shape::receive(0, 0).unwrap().depth(), 1);
}

#[test]
fn a_cq_ring_has_one_entry_more_in_whole_pages() {
    let ring = |shape: Option<CqShape>| shape.map(|shape| (shape.entries(), shape.capacity()));
    assert_eq!(ring(CqShape::new(0, PAGE)), None);
    assert_eq!(ring(CqShape::new(1, PAGE)), Some((128, 126)));
    assert_eq!(ring(CqShape::new(127, PAGE)), Some((128, 127)));
    assert_eq!(ring(CqShape::with_margin(127, PAGE)), Some((256, 254)));
    assert_eq!(ring(CqShape::new(128, 65536)), Some((2048, 2046)));
    for page in [PAGE, 65536] {
        let largest = CqShape::with_margin(max_cqe(page), page).unwrap();
        assert!(largest.ring_bytes() <= MAX_RING_PAGES * RING_PAGE_BYTES);
        assert_eq!(CqShape::new(largest.capacity(), page), Some(largest));
        assert_eq!(CqShape::new(max_cqe(page) + 1, page), None);
    }
    assert!(Reservations::plan(max_overrun_cqe(PAGE), PAGE).is_some());
    assert!(Reservations::plan(max_overrun_cqe(PAGE) + 1, PAGE).is_none());
}

#[test]
fn a_refused_request_leaves_nothing_staged() {
    let (mut qp, invalid) = (Cq::small().qp(4), Err(PostError::Invalid));
    let sized = |length| Sge { length, ..BUFFER };
    let (huge, read) = (sized(MAX_MESSAGE), Transfer::read(Remote::default()));
    assert_eq!(qp.stage(0, SIGNALED, read, &[BUFFER; 5]), invalid);
    assert_eq!(qp.stage(0, SIGNALED, read, &[huge, huge]), invalid);
    assert_eq!(qp.stage(0, SIGNALED, read, &[sized(u32::MAX)]), invalid);
    assert_eq!(qp.stage_inline(read, &[0]), invalid);
    assert_eq!(qp.stage_inline(Transfer::send(), &[0; 257]), invalid);
    let range = |length| KeyRange {
        key: 1,
        access: 0,
        addr: 0,
        length,
    };
    let register = |length, page_shift| Command::RegMr {
        range: range(length),
        page_shift,
        page_list: 0,
    };
    for command in [
        Command::BindMw {
            range: range(1 << 40),
            lkey: 2,
        },
        register(1 << 40, 12),
        register(1, 11),
        register(1, 44),
    ] {
        assert_eq!(qp.stage_command(SIGNALED, command), invalid);
    }
    assert_eq!(qp.commit(), 7);
    assert_eq!(qp.stage(0, SIGNALED, read, &[huge]), Ok(()));
    assert_eq!(qp.commit(), 0x1_0007);
    // It is at the ring's start, and has no WQE before it.
    assert_eq!(
        qp.ring(0).at(0),
        [u64::from(MAX_MESSAGE) << 32, 0x0003_0105 << 32]
    );
}

#[test]
fn a_receive_has_from_no_buffer_to_four() {
    let (mut qp, invalid) = (Cq::small().qp(4), PostError::Invalid);
    assert_eq!(qp.post_buffers(0, &[BUFFER; 5]), Err(invalid));
    assert_eq!(qp.shared.post(0, [BUFFER; 5].into_iter()), Err(invalid));
    assert_eq!(qp.shared.producers(), 0);
    assert_eq!(qp.post_buffers(0, &[]), Ok(0x1_0006));
    assert_eq!(qp.post_buffers(0, &[BUFFER; 4]), Ok(0x2_0006));
    assert_eq!(qp.ring(1).at(0), [0, 1 << 58]);
    assert_eq!(
        [1, 2, 3, 4].map(|index| qp.ring(1).at(index)[1] >> 58),
        [4, 0, 0, 0]
    );
}

#[test]
fn a_receive_key_that_does_not_fit_cannot_become_a_valid_one() {
    let mut qp = Cq::small().qp(4);
    let sge = Sge {
        lkey: (1 << 26) | BUFFER.lkey,
        ..BUFFER
    };
    qp.post_buffers(0, &[sge, sge]).unwrap();
    assert_eq!(
        [0, 1].map(|index| qp.ring(1).at(index)[1] >> 32),
        [0x0bff_ffff, 0x03ff_ffff]
    );
}

#[test]
fn a_reset_queue_starts_as_a_new_one() {
    let mut cq = Cq::small();
    let (mut qp, mut new) = (cq.qp(4), cq.qp(4));
    qp.stage_inline(Transfer::send(), &[1; 100]).unwrap();
    qp.commit();
    qp.post_buffers(0, &[]).unwrap();
    qp.shadows.iter().for_each(Shadow::reset);
    assert_eq!((qp.send.reset(), qp.receive.reset()), (7, 6));
    let [ours, theirs] = [&mut qp, &mut new].map(|qp| {
        qp.post(0, 0).and(qp.post_receive(0)).unwrap();
        (
            [0, 1, 2].map(|index| qp.ring(0).at(index)),
            qp.ring(1).at(0),
        )
    });
    assert_eq!(ours, theirs);
}

#[test]
fn an_srq_is_reserved_once() {
    let demand = |srq| Demand { depth: 5, srq };
    let others = || [demand(None), demand(Some(1))].into_iter();
    assert_eq!(
        [None, Some(1), Some(2)].map(|srq| demand(srq).beside(others())),
        [5, 0, 5]
    );
}

#[test]
fn a_key_does_not_outlive_its_value() {
    let mut table = Table::new(vec![Entry::default()]);
    let first = table.insert('a').unwrap();
    assert!(table.is_full());
    assert_eq!(table.insert('b'), Err('b'));
    assert_eq!(
        (table.remove(first), table.remove(first)),
        (Some('a'), None)
    );
    assert!(!table.is_full());
    let second = table.insert('b').unwrap();
    assert_eq!(
        [first, second, Key::default()].map(|key| table.get(key)),
        [None, Some(&'b'), None]
    );
}

#[test]
fn one_large_request_shortens_the_queue_until_it_is_retired() {
    let mut cq = Cq::small();
    let mut qp = cq.qp(64);
    let fill = |qp: &mut Qp, bytes: usize, most: usize| {
        let post = |_: &usize| {
            qp.stage_inline(Transfer::send(), &[0; 256][..bytes])
                .is_ok()
        };
        let posted = (0..most).take_while(post).count();
        qp.commit();
        posted
    };
    // Of the ring's 256 elements, the large request takes 18 and each of the others 4.
    assert_eq!((fill(&mut qp, 256, 1), fill(&mut qp, 32, 99)), (1, 59));
    cq.write(qp.sent(1, 0));
    cq.drain();
    assert_eq!(fill(&mut qp, 32, 99), 5);
}

#[test]
fn ring_pages_share_the_hosts_pages() {
    let blocks = |pages, host| ring_blocks(pages, host).collect::<Vec<_>>();
    assert_eq!(blocks(3, 4096), [0..1, 1..2, 2..3]);
    assert_eq!(blocks(5, 16384), [0..4, 4..5]);
    assert_eq!(blocks(32, 65536), [0..16, 16..32]);
    assert!(blocks(0, 65536).is_empty());
    let largest = blocks(MAX_RING_PAGES, 65536);
    assert_eq!((largest.len(), &largest[4095]), (4096, &(65520..65535)));
}

#[test]
fn rings_of_a_host_with_large_pages_stay_within_what_qed_counts() {
    for host in [4096, 16384, 65536] {
        let largest = CqShape::with_margin(max_cqe(host), host).unwrap();
        let (overrun, _) = Reservations::plan(max_overrun_cqe(host), host).unwrap();
        let send = Shape::send(MAX_DEPTH, MAX_SGES, MAX_INLINE).unwrap();
        let small = CqShape::new(1, host).unwrap().ring_bytes();
        assert_eq!(small, host);
        for bytes in [
            largest.ring_bytes(),
            overrun.ring_bytes(),
            send.ring_bytes(host),
        ] {
            assert_eq!(bytes % host, 0);
            assert!(bytes / RING_PAGE_BYTES <= MAX_RING_PAGES);
        }
        assert_eq!(CqShape::new(max_cqe(host) + 1, host), None);
    }
}
