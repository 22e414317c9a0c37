// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Page lists, fast registration, invalidation and windows.

use super::{rig::Rig, verbs::*};
use crate::{
    formats::{commands::*, queues::*, Hex},
    net::roce::Remote,
    Config,
};

fn privileged() -> (Rig, Qp, Qp) {
    looped_with(Config::default(), &|responder, requester| {
        (responder.reserved_key_en, requester.fmr_and_reserved_en) = (true, true);
    })
}

fn write(rig: &mut Rig, qp: &mut Qp, data: &[u8], target: Remote) -> SendStatus {
    let source = rig.filled(data);
    rig.outcome(qp, Wr::new(RequestType::RdmaWr, &[source], target))
}

fn invalidate(inv_l_key: u32) -> Wr {
    Wr::local(RequestType::LocalInvalidate, &WqeInvalidate { inv_l_key })
}

#[test]
fn pages_are_found_through_one_or_two_levels() {
    for (page_size_log, two_level_pbl) in [(0, false), (0, true), (4, false)] {
        let (mut rig, mut a, _) = looped();
        // The last two of 513 pages, which are in reverse order on the bus.
        let size = 4096 << page_size_log;
        let start = rig.allocate(2 * size as usize);
        let pages = |range: std::ops::Range<u64>| range.map(|page| start + (512 - page) * size);
        let pbl_base = match two_level_pbl {
            true => rig.list([rig.list(pages(0..512)).0, rig.list(pages(512..513)).0].into_iter()),
            false => rig.list(pages(0..513)),
        };
        let (va, length_lo) = (Hex((1 << 40) + 24), (513 * size - 24) as u32);
        let key = rig.register(RegisterTid {
            page_size_log,
            two_level_pbl,
            pbl_base,
            va,
            length_lo,
            ..open_region()
        });

        let target = Remote {
            address: (1 << 40) + 512 * size - 2,
            key,
            length: 5,
        };
        assert_eq!(write(&mut rig, &mut a, b"split", target), SendStatus::Ok);
        assert_eq!(
            [rig.read(start + 2 * size - 2, 2), rig.read(start, 3)].concat(),
            b"split"
        );
    }
}

#[test]
fn the_reserved_key_is_for_privileged_qps() {
    for ((mut rig, mut a, _), status) in [
        (privileged(), SendStatus::Ok),
        (looped(), SendStatus::LocalProtectionErr),
    ] {
        let buffer = rig.buffer(8);
        let wr = Wr::new(RequestType::RdmaWr, &[Remote { key: 0, ..buffer }], buffer);
        assert_eq!(rig.outcome(&mut a, wr), status);
    }
}

/// Returns a buffer of a fast-registered region, and the work request that has registered it.
fn fast_registered(rig: &mut Rig, qp: &mut Qp) -> (Remote, Wr) {
    let key = rig.register(RegisterTid {
        tid_type: TidType::Fmr as u8,
        ..Default::default()
    }) | 0x33;
    let pages = rig.pages(2);
    let buffer = Remote {
        address: pages.start + 4094,
        key,
        length: 4,
    };
    let wqe = WqeFastRegister {
        addr: Hex(buffer.address),
        l_key: key,
        length_lo: 4,
        pbl_addr: pages.list,
        remote_write: true,
        local_write: true,
        ..Default::default()
    };
    let wr = Wr::local(RequestType::FastMr, &wqe);
    assert_eq!(rig.outcome(qp, wr.clone()), SendStatus::Ok);
    (buffer, wr)
}

#[test]
fn a_fast_registration_lasts_until_it_is_invalidated() {
    let (mut rig, mut a, _) = privileged();
    let (buffer, again) = fast_registered(&mut rig, &mut a);
    for wr in [invalidate(buffer.key), invalidate(buffer.key), again] {
        assert_eq!(rig.outcome(&mut a, wr), SendStatus::Ok);
    }
    assert_eq!(write(&mut rig, &mut a, b"fast", buffer), SendStatus::Ok);
    assert_eq!(rig.contents(buffer), b"fast");
    assert_eq!(rig.outcome(&mut a, invalidate(buffer.key)), SendStatus::Ok);
    assert_eq!(
        write(&mut rig, &mut a, b"late", buffer),
        SendStatus::RemoteAccessErr
    );
}

#[test]
fn a_valid_region_cannot_be_registered_again_nor_an_ordinary_one_invalidated() {
    for twice in [true, false] {
        let (mut rig, mut a, _) = privileged();
        let (_, again) = fast_registered(&mut rig, &mut a);
        let wr = if twice {
            again
        } else {
            invalidate(rig.buffer(1).key)
        };
        assert_eq!(rig.outcome(&mut a, wr), SendStatus::MemoryMgtOperationErr);
    }
}

#[test]
fn a_send_or_a_read_can_invalidate() {
    for by_send in [true, false] {
        let (mut rig, mut a, mut b) = privileged();
        let (buffer, _) = fast_registered(&mut rig, &mut a);
        rig.post_receive(&mut b, &[Remote::default()]);
        let wr = match by_send {
            true => Wr::new(RequestType::SendWithInvalidate, &[], buffer)
                .with(|head| head.imm_data = buffer.key),
            false => Wr::new(RequestType::RdmaRd, &[buffer], rig.buffer(4))
                .with(|head| head.read_inv_flg = true),
        };
        assert_eq!(rig.outcome(&mut a, wr), SendStatus::Ok);
        let reported = rig
            .poll(&mut b.cq)
            .pop()
            .map(|entry| (entry.inv_flg, entry.imm_or_key));
        assert_eq!(reported, by_send.then_some((true, buffer.key)));
        assert_eq!(
            write(&mut rig, &mut a, b"late", buffer),
            SendStatus::RemoteAccessErr
        );
    }
}

/// Binds a window to bytes 10 to 14 of a buffer. Returns the status, the buffer and the window.
fn bind(rig: &mut Rig, qp: &mut Qp, may_bind: bool) -> (SendStatus, Remote, Remote) {
    let buffer = rig.buffer_with(100, |it| {
        (it.enable_mw_bind, it.remote_write) = (may_bind, false)
    });
    let key = rig.register(RegisterTid {
        tid_type: TidType::Mw as u8,
        ..Default::default()
    }) | 1;
    let window = Remote {
        key,
        ..part(buffer, 10, 4)
    };
    let wqe = WqeBind {
        addr: Hex(window.address),
        l_key: key,
        length_lo: 4,
        parent_l_key: buffer.key,
        remote_write: true,
        ..Default::default()
    };
    (
        rig.outcome(qp, Wr::local(RequestType::Bind, &wqe)),
        buffer,
        window,
    )
}

#[test]
fn a_window_opens_part_of_a_region_to_one_qp() {
    let (mut rig, mut a, mut b) = looped();
    let (status, buffer, window) = bind(&mut rig, &mut b, true);
    assert_eq!(
        (status, write(&mut rig, &mut a, b"pane", window)),
        (SendStatus::Ok, SendStatus::Ok)
    );
    assert_eq!(rig.contents(part(buffer, 9, 6)), b"\0pane\0");
    let (mut other, _) = rig.pair(8, &|_, _| {});
    assert_eq!(
        write(&mut rig, &mut other, b"nope", window),
        SendStatus::RemoteAccessErr
    );

    let deregister = DeregisterTid {
        itid: buffer.key >> 8,
    };
    let busy = ReturnCode::DeregisterMrBadStateErr as u8;
    assert_eq!(
        rig.rdma(RdmaCommand::DeregisterMr, 0, &deregister),
        Some(busy)
    );
    assert_eq!(rig.outcome(&mut b, invalidate(window.key)), SendStatus::Ok);
    assert_eq!(rig.rdma(RdmaCommand::DeregisterMr, 0, &deregister), Some(0));
    assert_eq!(
        bind(&mut rig, &mut b, false).0,
        SendStatus::MemoryMgtOperationErr
    );
}
