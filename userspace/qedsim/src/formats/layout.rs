// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Has a C compiler confirm every declaration against the kernel's headers.

use super::{chip, commands, iwarp, l2, plain, queues};
use std::{env, fmt::Write, fs, ops::Range, path::Path, process::Command};

/// In an order in which each finds what it needs.
const HEADERS: &[&str] = &[
    "include/linux/qed/common_hsi.h",
    "include/linux/qed/storage_common.h",
    "include/linux/qed/tcp_common.h",
    "include/linux/qed/fcoe_common.h",
    "include/linux/qed/eth_common.h",
    "include/linux/qed/iscsi_common.h",
    "include/linux/qed/rdma_common.h",
    "include/linux/qed/roce_common.h",
    "include/linux/qed/iwarp_common.h",
    "drivers/net/ethernet/qlogic/qed/qed_hsi.h",
    "drivers/net/ethernet/qlogic/qed/qed_iro_hsi.h",
    "drivers/net/ethernet/qlogic/qed/qed_mfw_hsi.h",
    "drivers/net/ethernet/qlogic/qed/qed_reg_addr.h",
    "drivers/infiniband/hw/qedr/qedr_hsi_rdma.h",
];

/// What those headers expect of the rest of the kernel.
const PRELUDE: &str = "
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
typedef uint8_t u8; typedef uint16_t u16, __le16; typedef uint32_t u32, __le32;
typedef uint64_t u64, __le64, dma_addr_t; typedef int32_t s32;
#define BIT(n) (1UL << (n))
#define ETH_ALEN 6
#define IRO ((const struct iro *)iro_arr)
";

/// C expressions, and the values that our declarations give them.
#[derive(Default)]
pub(super) struct Facts(Vec<(String, u64)>);

impl Facts {
    pub fn value(&mut self, expression: &str, value: u64) {
        self.0.push((expression.into(), value));
    }

    pub fn size(&mut self, c: &str, size: u64) {
        self.value(&format!("sizeof(struct {c})"), size);
    }

    pub fn offset(&mut self, c: &str, member: &str, offset: u64) {
        self.value(&format!("offsetof(struct {c}, {member})"), offset);
    }

    /// Each `+` after `member` stands for another of its size that is part of the field.
    pub fn field<T>(&mut self, c: &str, member: &str, offset: u64) {
        let members = 1 + member.matches('+').count();
        let member = plain(member).trim_end_matches('+');
        self.offset(c, member, offset);
        let size = format!("{members} * sizeof(((struct {c} *)0)->{member})");
        self.value(&size, size_of::<T>() as u64);
    }

    pub fn bits(&mut self, prefix: &str, name: &str, bits: Range<u64>) {
        let name = format!("{prefix}_{}", plain(name)).to_uppercase();
        self.value(&format!("{name}_SHIFT"), bits.start);
        self.value(&format!("{name}_MASK"), (1 << (bits.end - bits.start)) - 1);
    }
}

fn program(tree: &Path, facts: &Facts) -> String {
    let read = |name: &str| {
        fs::read_to_string(tree.join(name))
            .unwrap_or_else(|error| panic!("{name}: {error}; set QEDR_LINUX to a Linux tree"))
    };
    let mut source = PRELUDE.to_owned();
    for header in HEADERS {
        let text = read(header);
        for line in text.lines().filter(|line| !line.starts_with("#include")) {
            writeln!(source, "{line}").unwrap();
        }
    }
    // The places in firmware RAM are in a table that no header has.
    let init = read("drivers/net/ethernet/qlogic/qed/qed_init_ops.c");
    let table = &init[init.find("static const u32 iro_arr").unwrap()..];
    source += &table[..=table.find(';').unwrap()];

    source += "int main(void) {\n";
    for (expression, _) in &facts.0 {
        writeln!(source, "printf(\"%lu\\n\", (unsigned long)({expression}));").unwrap();
    }
    source + "}\n"
}

#[test]
fn declarations_match_the_kernels_headers() {
    let mut facts = Facts::default();
    for list in [
        [chip::format_facts, chip::code_facts, chip::constant_facts],
        [
            iwarp::format_facts,
            iwarp::code_facts,
            iwarp::constant_facts,
        ],
        [l2::format_facts, l2::code_facts, l2::constant_facts],
        [
            commands::format_facts,
            commands::code_facts,
            commands::constant_facts,
        ],
        [
            queues::format_facts,
            queues::code_facts,
            queues::constant_facts,
        ],
    ] {
        list.iter().for_each(|add| add(&mut facts));
    }

    let tree = env::var("QEDR_LINUX").unwrap_or("/opt/linux/src".into());
    let directory = env::temp_dir().join(format!("qedsim-layout-{}", std::process::id()));
    fs::create_dir_all(&directory).unwrap();
    fs::write(directory.join("facts.c"), program(tree.as_ref(), &facts)).unwrap();
    let output = Command::new("sh")
        .args(["-c", "cc -w facts.c -o facts && ./facts"])
        .current_dir(&directory)
        .output()
        .unwrap();
    fs::remove_dir_all(&directory).unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );

    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(printed.lines().count(), facts.0.len());
    let wrong: Vec<_> = (facts.0.iter().zip(printed.lines()))
        .filter(|((_, ours), theirs)| ours.to_string() != *theirs)
        .map(|((expression, ours), theirs)| format!("{expression} is {theirs}, not {ours}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
