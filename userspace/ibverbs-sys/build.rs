// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Generates the bindings from a source tree of rdma-core, because no binary package has the
//! provider interface. `RDMA_CORE_SRC` names the tree.
//!
//! It runs the `bindgen` command, which a kernel build needs anyway, rather than compiling the
//! library of that name on every cold build.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::{env, error::Error, fs, os::unix::fs::symlink, path::Path, process::Command};

/// The releases that the safe layer has been checked against.
const KNOWN_RELEASES: RangeInclusive<u8> = 56..=65;

fn run(command: &mut Command) -> Result<(), Box<dyn Error>> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        outcome => Err(format!("{command:?} failed: {outcome:?}").into()),
    }
}

/// The tree's release, and the version of its private interface.
fn versions(source: &Path) -> Result<(u8, String), Box<dyn Error>> {
    let path = source.join("CMakeLists.txt");
    println!("cargo::rerun-if-changed={}", path.display());
    let text = fs::read_to_string(&path).map_err(|error| {
        format!(
            "{}: {error}; set RDMA_CORE_SRC to rdma-core's source",
            path.display()
        )
    })?;
    let setting = |name| {
        let start = format!("set({name} \"");
        text.lines()
            .find_map(|line| line.strip_prefix(&start)?.strip_suffix("\")"))
    };
    let release = setting("PACKAGE_VERSION").and_then(|it| it.split('.').next()?.parse().ok());
    let release = release.filter(|it| KNOWN_RELEASES.contains(it));
    let versions = release.zip(setting("IBVERBS_PABI_VERSION").map(String::from));
    Ok(versions.ok_or(format!(
        "this rdma-core is no release in {KNOWN_RELEASES:?}"
    ))?)
}

/// Makes the `libibverbs.so` to link with. It has the real one's names, but the private ones have
/// no version, so that the result loads under every interface.
fn make_link_library(source: &Path, interface: &str, out: &Path) -> Result<(), Box<dyn Error>> {
    let map = fs::read_to_string(source.join("libibverbs/libibverbs.map.in"))?;
    let map = map.replace("@IBVERBS_PABI_VERSION@", interface);
    // Of a name's versions, the last is the default.
    let (mut versions, mut version) = (BTreeMap::new(), "");
    for line in map.lines() {
        if let Some(name) = line.strip_suffix(" {") {
            version = name;
        } else if let Some(name) = line.strip_prefix("\t\t").and_then(|it| it.split_once(';')) {
            versions.insert(name.0, version);
        }
    }
    let (mut code, mut nodes) = (String::new(), BTreeMap::<_, String>::new());
    for (name, version) in versions {
        code += &format!("void {name}(void) {{}}\n");
        if !version.contains("PRIVATE") {
            *nodes.entry(version).or_default() += &format!("{name}; ");
        }
    }
    let script = nodes
        .iter()
        .map(|(version, names)| format!("{version} {{ {names}}};\n"));
    fs::write(out.join("link.map"), script.collect::<Vec<_>>().concat())?;
    fs::write(out.join("link.c"), code)?;
    run(
        Command::new(env::var("RUSTC_LINKER").unwrap_or("cc".into()))
            .current_dir(out)
            .args(["-shared", "-nostdlib", "link.c", "-o", "libibverbs.so"])
            .arg("-Wl,-soname,libibverbs.so.1,--version-script,link.map"),
    )
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=RDMA_CORE_SRC");
    let source = env::var("RDMA_CORE_SRC").unwrap_or("/opt/rdma-core".into());
    let source = Path::new(&source).canonicalize().unwrap_or(source.into());
    let (release, interface) = versions(&source)?;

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
        format!("#define IBVERBS_PABI_VERSION {interface}\n"),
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
        .arg(format!("--target={}", env::var("TARGET")?))
        .args(
            [&include, &fallback, &source, &source.join("kernel-headers")]
                .map(|path| format!("-I{}", path.display())),
        ))?;

    let constant = format!("pub const RELEASE: u8 = {release};\n");
    fs::write(Path::new(&out).join("release.rs"), constant)?;
    make_link_library(&source, &interface, Path::new(&out))?;
    println!("cargo::rustc-link-search=native={out}");
    println!("cargo::rustc-link-lib=ibverbs");
    Ok(())
}
