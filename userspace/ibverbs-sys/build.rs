// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Generates the bindings from a source tree of rdma-core, because no binary package has the
//! provider interface. `RDMA_CORE_SRC` names the tree. If its libibverbs is not the system's,
//! `RDMA_CORE_LIB` names the directory that has it.
//!
//! It runs the `bindgen` command, which a kernel build needs anyway, rather than compiling the
//! library of that name on every cold build.

use std::{env, error::Error, fs, os::unix::fs::symlink, path::Path, process::Command};

/// The versions of the private interface that the safe layer has been checked against.
const KNOWN_VERSIONS: &[&str] = &["34", "65"];

fn run(command: &mut Command) -> Result<(), Box<dyn Error>> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        outcome => Err(format!("{command:?} failed: {outcome:?}").into()),
    }
}

fn private_version(source: &Path) -> Result<String, Box<dyn Error>> {
    let path = source.join("CMakeLists.txt");
    println!("cargo::rerun-if-changed={}", path.display());
    let text = fs::read_to_string(&path).map_err(|error| {
        format!(
            "{}: {error}; set RDMA_CORE_SRC to rdma-core's source",
            path.display()
        )
    })?;
    let version = text
        .lines()
        .find_map(|line| {
            line.strip_prefix("set(IBVERBS_PABI_VERSION \"")?
                .strip_suffix("\")")
        })
        .filter(|version| KNOWN_VERSIONS.contains(version));
    Ok(version
        .ok_or(format!(
            "this rdma-core's provider interface is none of {KNOWN_VERSIONS:?}"
        ))?
        .into())
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=RDMA_CORE_SRC");
    let source = env::var("RDMA_CORE_SRC").unwrap_or("/opt/rdma-core".into());
    let source = Path::new(&source).canonicalize().unwrap_or(source.into());
    let version = private_version(&source)?;

    // The part of rdma-core's own build that its headers rely on.
    let out = env::var("OUT_DIR")?;
    let include = Path::new(&out).join("include");
    if include.exists() {
        fs::remove_dir_all(&include)?;
    }
    fs::create_dir_all(include.join("kernel-abi"))?;
    symlink(source.join("libibverbs"), include.join("infiniband"))?;
    // rdma-core has its copies of the kernel's headers under that name too.
    let fallback = include.join("fallback");
    fs::create_dir(&fallback)?;
    symlink(
        source.join("kernel-headers/rdma"),
        fallback.join("infiniband"),
    )?;
    fs::write(
        include.join("config.h"),
        format!("#define IBVERBS_PABI_VERSION {version}\n"),
    )?;
    run(Command::new("python3")
        .arg(source.join("buildlib/make_abi_structs.py"))
        .arg(source.join("kernel-headers/rdma/ib_user_verbs.h"))
        .arg(include.join("kernel-abi/ib_user_verbs.h")))?;

    let bindings = Path::new(&out).join("bindings.rs");
    run(Command::new("bindgen")
        .arg(include.join("infiniband/driver.h"))
        .args([
            "--rust-target=1.82",
            "--use-core",
            "--with-derive-default",
            "--no-derive-debug",
        ])
        .args(["--no-prepend-enum-name", "--no-doc-comments"])
        .arg("--allowlist-item=_*(ibv|verbs|IBV|VERBS)_.*|rdma_driver_id")
        .arg("--output")
        .arg(&bindings)
        .arg("--")
        .args(
            [&include, &fallback, &source, &source.join("kernel-headers")]
                .map(|path| format!("-I{}", path.display())),
        ))?;

    // The symbol's name carries the version, so that a provider for another one fails to load.
    let alias = format!("pub use verbs_register_driver_{version} as verbs_register_driver;\n");
    fs::write(Path::new(&out).join("version.rs"), alias)?;
    println!("cargo::rustc-check-cfg=cfg(interface, values(any()))");
    println!("cargo::rustc-cfg=interface=\"{version}\"");
    println!("cargo::rerun-if-env-changed=RDMA_CORE_LIB");
    if let Ok(directory) = env::var("RDMA_CORE_LIB") {
        println!("cargo::rustc-link-search=native={directory}");
    }
    println!("cargo::rustc-link-lib=ibverbs");
    Ok(())
}
