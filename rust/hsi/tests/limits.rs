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
            .inline_bytes(),
        MAX_INLINE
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
    let mut qp = Cq::small().qp(4);
    let (send, ledger, invalid) = (&mut qp.send, &qp.books.send, Err(PostError::Invalid));
    let huge = Sge {
        length: MAX_MESSAGE,
        ..BUFFER
    };
    let read = Operation::read(Remote::default());
    assert_eq!(
        send.transfer(ledger, SIGNALED, read, [BUFFER; 5].into_iter()),
        invalid
    );
    assert_eq!(
        send.transfer(ledger, SIGNALED, read, [huge, huge].into_iter()),
        invalid
    );
    assert_eq!(
        send.transfer(
            ledger,
            SIGNALED,
            read,
            [Sge {
                length: u32::MAX,
                ..BUFFER
            }]
            .into_iter()
        ),
        invalid
    );
    assert_eq!(send.inline(ledger, SIGNALED, read, &[0]), invalid);
    assert_eq!(
        send.inline(ledger, SIGNALED, Operation::send(), &[0; 257]),
        invalid
    );
    assert_eq!(
        send.inline_list(
            ledger,
            SIGNALED,
            Operation::send(),
            [&[0; 129][..]; 2].into_iter()
        ),
        invalid
    );
    assert_eq!(
        send.atomic(
            ledger,
            SIGNALED,
            Atomic::FetchAdd(1),
            Remote::default(),
            [BUFFER; 2].into_iter()
        ),
        invalid
    );
    let window = Binding {
        key: 1,
        access: Access(0),
        address: 0,
        length: 1 << 40,
        region: 2,
    };
    assert_eq!(send.bind(ledger, SIGNALED, window), invalid);
    assert_eq!(send.commit(ledger), None);
    assert_eq!(
        send.transfer(ledger, SIGNALED, read, [huge].into_iter()),
        Ok(())
    );
    assert_eq!(send.commit(ledger), Some(0x1_0007));
}

#[test]
fn a_receive_key_that_does_not_fit_cannot_become_a_valid_one() {
    let mut qp = Cq::small().qp(4);
    let sge = Sge {
        key: (1 << 26) | BUFFER.key,
        ..BUFFER
    };
    qp.receive
        .post(&qp.books.receive, 0, [sge].into_iter())
        .unwrap();
    assert_eq!(qp.rings[1].at(0)[1] >> 32, 0x07ff_ffff);
}

#[test]
fn a_reset_queue_takes_nothing_the_short_way() {
    let mut qp = Cq::small().qp(4);
    qp.post(0, 0).unwrap();
    qp.post_receive(0).unwrap();
    let transfer = || (SIGNALED, Operation::send(), BUFFER);
    assert!(qp.send.transfer_one(&qp.books.send, transfer));
    qp.send.reset(&qp.books.send);
    qp.receive.reset(&qp.books.receive);
    assert!(!qp.send.transfer_one(&qp.books.send, transfer));
    assert_eq!(
        qp.receive.post_one(&qp.books.receive, || 1, || BUFFER),
        None
    );
}

#[test]
fn a_key_does_not_outlive_its_value() {
    let mut table = Table::new(vec![Entry::default()]);
    let first = table.insert('a').unwrap();
    assert_eq!(table.insert('b'), Err('b'));
    assert_eq!(
        (table.remove(first), table.remove(first)),
        (Some('a'), None)
    );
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
            qp.send
                .inline(
                    &qp.books.send,
                    SIGNALED,
                    Operation::send(),
                    &[0; 256][..bytes],
                )
                .is_ok()
        };
        let posted = (0..most).take_while(post).count();
        qp.send.commit(&qp.books.send).unwrap();
        posted
    };
    // Of the ring's 256 elements, the large request takes 18 and each of the others 4.
    assert_eq!((fill(&mut qp, 256, 1), fill(&mut qp, 32, 99)), (1, 59));
    cq.write(qp.sent(1, 0));
    cq.drain();
    assert_eq!(fill(&mut qp, 32, 99), 5);
}
