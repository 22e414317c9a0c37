// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Compares every format with what a C compiler makes of the kernel's own headers.
//!
//! `layout.c` fills the headers' structs by field name and prints their words. `LINUX_SRC` names
//! the kernel tree.

mod common;

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::LazyLock;
use std::{env, fs, path::Path, process};

use common::*;
use hsi::doorbell::{self, Arm};
use hsi::*;

const REMOTE: Remote = Remote {
    addr: 0x1112_1314_1516_1718,
    rkey: 0x2122_2324,
};

/// What `layout.c` prints, by the name that starts each line.
static C: LazyLock<HashMap<String, Vec<u64>>> = LazyLock::new(|| {
    let linux = env::var("LINUX_SRC").unwrap_or("/opt/linux/src".into());
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("layout");
    // The firmware headers include these, and need nothing of them but the basic types.
    for header in ["linux/bitops.h", "linux/slab.h", "asm/byteorder.h"] {
        fs::create_dir_all(out.join(header).parent().unwrap()).unwrap();
        fs::write(out.join(header), "").unwrap();
    }
    let mut sizes = String::new();
    for abi::Layout { name, fields, .. } in abi::LAYOUTS {
        let fields = fields.iter().fold(String::new(), |all, (field, ..)| {
            all + &format!(", FIELD({name}, {field})")
        });
        writeln!(sizes, "NUMBERS({name}, sizeof(struct {name}){fields});").unwrap();
    }
    fs::write(out.join("abi.inc"), sizes).unwrap();
    let compiled = process::Command::new("cc")
        .args([
            "-Wall",
            "-Werror",
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/layout.c"),
            "-o",
        ])
        .arg(out.join("layout"))
        .arg(format!("-I{}", out.display()))
        .args([
            format!("-iquote{linux}"),
            format!("-idirafter{linux}/include"),
        ])
        .status();
    assert!(compiled.unwrap().success());
    let printed = String::from_utf8(
        process::Command::new(out.join("layout"))
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    let line = |line: &str| {
        let mut words = line.split(' ');
        (
            words.next().unwrap().into(),
            words
                .map(|word| u64::from_str_radix(word, 16).unwrap())
                .collect(),
        )
    };
    printed.lines().map(line).collect()
});

#[track_caller]
fn check(name: &str, ours: impl IntoIterator<Item = u64>) {
    assert_eq!(ours.into_iter().collect::<Vec<_>>(), C[name], "{name}");
}

/// Checks consecutive WQEs from the start of a ring.
#[track_caller]
fn check_ring(ring: &Snapshot, names: &[&str]) {
    let mut words = (0..).flat_map(|index| ring.at(index));
    names
        .iter()
        .for_each(|name| check(name, words.by_ref().take(C[*name].len())));
}

#[test]
fn abi_messages() {
    for layout in abi::LAYOUTS {
        let fields = layout
            .fields
            .iter()
            .flat_map(|&(_, offset, size)| [offset, size]);
        check(
            layout.name,
            [layout.size]
                .into_iter()
                .chain(fields)
                .map(|number| number as u64),
        );
    }
}

#[test]
fn abi_messages_convert_with_zeroed_holes() {
    let response = abi::CqResponse::from([0xff; 16]);
    assert_eq!(
        response,
        abi::CqResponse {
            db_offset: u32::MAX,
            icid: u16::MAX,
            db_rec_addr: u64::MAX
        }
    );
    assert_eq!(
        <[u8; 16]>::from(response)[4..10],
        [0xff, 0xff, 0, 0, 0xff, 0xff]
    );
}

#[test]
fn constants() {
    use abi::*;
    check(
        "context_flags",
        [
            VERSION,
            CONTEXT_EDPM_MODE,
            CONTEXT_DB_REC,
            CONTEXT_DPM_SIZES,
        ]
        .map(u64::from),
    );
    check(
        "dpm_flags",
        [
            DPM_ROCE_ENHANCED,
            DPM_ROCE_LEGACY,
            DPM_IWARP_LEGACY,
            DPM_ROCE_EDPM_MODE,
            DPM_SIZES_SET,
        ]
        .map(u64::from),
    );
    check(
        "dpm_limits",
        [LDPM_LIMIT, EDPM_TRANSACTION.into(), EDPM_LIMIT].map(u64::from),
    );
    check(
        "limits",
        [
            limits::MAX_SGES,
            limits::MAX_INLINE,
            limits::MAX_SEND_ELEMENTS,
            limits::MAX_MESSAGE,
        ]
        .map(u64::from),
    );
    check(
        "sizes",
        [
            ELEMENT_BYTES,
            CQE_BYTES,
            TAIL_WORD * 8 + TOGGLE_BIT as usize / 8,
            limits::RING_PAGE_BYTES,
            doorbell::PUSH_BYTES,
        ]
        .map(|size| size as u64),
    );
    let iwarp = hsi::Protocol::Iwarp;
    check(
        "iwarp",
        [
            iwarp.max_inline(),
            iwarp.max_send_elements(),
            iwarp.receive_offset(),
            iwarp.receive_flags_offset().unwrap(),
            doorbell::receive_flags(0) >> 16,
        ]
        .map(u64::from),
    );
    check(
        "offsets",
        [
            doorbell::SEND_OFFSET,
            hsi::Protocol::Roce.receive_offset(),
            doorbell::CQ_OFFSET,
        ]
        .map(u64::from),
    );
}

#[test]
fn send_wqes() -> Result<(), PostError> {
    let mut qp = Cq::small().qp(16);
    let options = |flags| SendOptions {
        flags,
        xrc_srq: 0x55,
    };
    for (flags, transfer) in [
        (SEND_SOLICITED, Transfer::send_with_inv(0x77)),
        (
            SEND_SIGNALED,
            Transfer::write_with_imm(REMOTE, 0x99u32.to_be()),
        ),
        (SEND_FENCE, Transfer::read_with_inv(REMOTE)),
    ] {
        qp.stage(0, options(flags), transfer, &[BUFFER])?;
    }
    let range = |access| KeyRange {
        key: REMOTE.rkey,
        access,
        addr: REMOTE.addr,
        length: 0x12_3456_789a,
    };
    for command in [
        Command::CompareSwap {
            target: REMOTE,
            compare: 3,
            swap: 4,
            result: BUFFER,
        },
        Command::LocalInv(0x77),
        Command::RegMr {
            range: range(0x23),
            page_shift: 16,
            page_list: 0x8000,
        },
        Command::BindMw {
            range: range(0x2c),
            lkey: 0x77,
        },
    ] {
        qp.stage_command(options(0), command)?;
    }
    check_ring(
        &qp.ring(0),
        &[
            "send",
            "send_sge",
            "write",
            "send_sge",
            "read",
            "send_sge",
            "atomic",
            "send_sge",
            "invalidate",
            "register",
            "bind",
        ],
    );
    check("send_doorbell", [qp.commit().into()]);
    Ok(())
}

#[test]
fn receive_wqes() {
    let mut qp = Cq::small().qp(4);
    qp.post_receive(0).unwrap();
    check_ring(&qp.ring(1), &["receive"]);
    check("srq_producers", qp.post_shared(0x77));
    check_ring(&qp.ring(2), &["srq_header", "srq_sge"]);
}

#[test]
fn completions() {
    let mut cq = Cq::small();
    let mut qp = cq.qp(32);
    assert_eq!(u64::from(qp.handle), 0x1_0001_0001_0000);
    assert_eq!(u32::from(qp.srq_key), 0x1_0002);
    for id in 0..20 {
        qp.post(id, SEND_SIGNALED)
            .and(qp.post_receive(id))
            .and(qp.post_shared(id))
            .unwrap();
    }
    let mut poll = |entry: [u64; 4]| {
        cq.write(entry);
        cq.poll(1)[0]
    };
    let entry = |name: &str| C[name].clone().try_into().unwrap();
    assert_eq!(poll(entry("cqe_sent")).wc.status, Status::Success);
    let polled = poll(entry("cqe_immediate"));
    assert_eq!(
        (
            polled.wc.opcode,
            polled.wc.byte_len,
            polled.wc.wc_flags,
            polled.wc.imm_data
        ),
        (Opcode::RECV_RDMA_WITH_IMM, 5, WC_WITH_IMM, 0x99u32.to_be())
    );
    let polled = poll(entry("cqe_srq_invalidate"));
    assert_eq!(
        (polled.id, polled.wc.wc_flags, polled.wc.imm_data),
        (REMOTE.addr, WC_WITH_INV, 0x77)
    );

    use Status::*;
    let sent = C["send_statuses"]
        .iter()
        .zip(2..)
        .map(|(&status, count)| poll(qp.sent(count, status as u8)).wc.status);
    assert!(sent.eq([
        BadResponse,
        LocalLength,
        LocalQpOperation,
        LocalProtection,
        MemoryManagement,
        RemoteInvalidRequest,
        RemoteAccess,
        RemoteOperation,
        RnrRetriesExceeded,
        RetriesExceeded,
        Flushed,
    ]));
    let received = C["receive_statuses"]
        .iter()
        .zip(2..)
        .map(|(&status, count)| poll(qp.received(count, status as u8)).wc.status);
    assert!(received.eq([
        LocalAccess,
        LocalLength,
        LocalQpOperation,
        LocalProtection,
        MemoryManagement,
        RemoteInvalidRequest,
        Flushed
    ]));
    for (name, arm) in [("cq_solicited", Arm::Solicited), ("cq_next", Arm::Next)] {
        cq.queue.arm(arm);
        check(name, cq.doorbells().pop());
    }
}
