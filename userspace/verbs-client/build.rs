// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Generates the bindings to librdmacm. The types that it shares with our verbs come from `sys`.

use std::{env, error::Error, path::Path, process::Command};

const HEADER: &str = "/usr/include/rdma/rdma_cma.h";

fn main() -> Result<(), Box<dyn Error>> {
    let status = Command::new("bindgen")
        .args([HEADER, "--rust-target=1.82", "--with-derive-default"])
        .args([
            "--no-derive-debug",
            "--no-prepend-enum-name",
            "--no-doc-comments",
        ])
        .args([
            "--allowlist-item=rdma_.*",
            "--blocklist-type=ibv_context|ibv_qp_attr",
        ])
        .arg("--output")
        .arg(Path::new(&env::var("OUT_DIR")?).join("rdma_cma.rs"))
        .status()?;
    if !status.success() {
        return Err(format!("bindgen failed on {HEADER}, which is in librdmacm-dev").into());
    }
    println!("cargo::rerun-if-changed={HEADER}");
    println!("cargo::rustc-link-lib=rdmacm");
    Ok(())
}
