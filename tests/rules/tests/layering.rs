// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which part may use which, and where `unsafe` may be. docs/architecture.md gives the reasons.

use qedr_test_rules::{forbid, Source};

const EMULATOR: &[&str] = &["userspace/qedsim/"];

fn rust_in(prefixes: &'static [&'static str]) -> impl Fn(&Source) -> bool {
    |source| source.is_in(prefixes) && source.is_named(&[".rs"])
}

fn uses_any(words: &'static [&'static str]) -> impl Fn(&Source) -> bool {
    |source| words.iter().any(|word| source.has_word(word))
}

fn mentions_any(words: &'static [&'static str]) -> impl Fn(&Source) -> bool {
    |source| {
        let text = source.text.to_lowercase();
        words.iter().any(|word| text.contains(word))
    }
}

#[test]
fn the_product_does_not_know_the_emulator() {
    let product = &["drivers/", "include/", "rust/", "userspace/"];
    forbid(
        |source| source.is_in(product) && !source.is_in(EMULATOR),
        mentions_any(&["qedsim", "qemu", "emulat", "vfio"]),
    );
}

#[test]
fn the_emulator_shares_no_formats_with_the_product() {
    forbid(
        |source| source.is_in(EMULATOR) && source.is_named(&["Cargo.toml", ".rs"]),
        mentions_any(&[
            "rust/hsi",
            "qedr-hsi",
            "hsi.workspace",
            "hsi = {",
            "libqedr-rs",
            "#[path",
        ]),
    );
}

#[test]
fn policy_and_formats_have_no_unsafe() {
    forbid(
        rust_in(&[
            "drivers/",
            "rust/hsi/",
            "messages/",
            "samples/",
            "userspace/qedrctl/",
        ]),
        uses_any(&["unsafe"]),
    );
}

#[test]
fn the_driver_has_the_compiler_forbid_unsafe() {
    forbid(
        |source| rust_in(&["drivers/"])(source) && source.text.contains("module! {"),
        |source| !source.text.contains("#![forbid(unsafe_code)]"),
    );
}

#[test]
fn the_driver_does_not_use_raw_bindings() {
    forbid(rust_in(&["drivers/"]), uses_any(&["bindings"]));
}

#[test]
fn the_rdma_abstraction_knows_nothing_of_qed() {
    forbid(rust_in(&["rust/rdma/"]), uses_any(&["qed", "qede", "hsi"]));
}

#[test]
fn the_qed_abstraction_knows_nothing_of_verbs() {
    forbid(rust_in(&["rust/qed/"]), |source| {
        source.code().any(|line| line.starts_with("use rdma::"))
    });
}

#[test]
fn hsi_needs_only_core() {
    let library =
        |source: &Source| rust_in(&["rust/hsi/"])(source) && !source.is_in(&["rust/hsi/tests/"]);
    forbid(library, |source| {
        let mut product = source
            .code()
            .take_while(|line| !line.contains("#[cfg(test)]"));
        product.any(|line| {
            ["std::", "alloc::", "kernel::"]
                .iter()
                .any(|path| line.contains(path))
        })
    });
}

#[test]
fn the_sample_stands_on_the_rdma_abstraction_alone() {
    forbid(
        rust_in(&["samples/"]),
        uses_any(&["qed", "hsi", "raw", "bindings"]),
    );
}

/// A lock that restores its own saved flags turns interrupts on when guards are dropped out of order.
/// The stand-in for older kernels counts its guards, as newer ones do.
#[test]
fn kernel_code_makes_no_lock_of_its_own() {
    forbid(
        |source| {
            rust_in(&["drivers/", "rust/", "samples/"])(source)
                && !source.is_in(&["rust/compat/spinlock_irq.rs"])
        },
        mentions_any(&["irqsave", "impl backend"]),
    );
}

#[test]
fn kernel_code_uses_the_kernels_atomics_and_barriers() {
    forbid(
        |source| {
            rust_in(&["drivers/", "rust/", "samples/"])(source)
                && !source.is_in(&["rust/hsi/tests/"])
        },
        |source| {
            uses_any(&["asm", "compiler_fence", "Ordering"])(source)
                || source.text.contains("core::sync")
        },
    );
}

#[test]
fn the_provider_abstraction_knows_nothing_of_qedr() {
    forbid(
        rust_in(&["userspace/ibverbs/"]),
        mentions_any(&["qed", "hsi", "fastlinq"]),
    );
}

#[test]
fn each_public_type_of_the_rdma_abstraction_has_an_example() {
    forbid(rust_in(&["rust/rdma/"]), |source| {
        let mut has_example = false;
        source.text.lines().map(str::trim).any(|line| {
            let is_type = ["struct", "enum", "trait", "type"]
                .iter()
                .any(|kind| line.starts_with(&format!("pub {kind} ")));
            let lacks_one = is_type && !has_example;
            has_example = line == "/// ```"
                || (has_example && (line.starts_with("///") || line.starts_with('#')));
            lacks_one
        })
    });
}
