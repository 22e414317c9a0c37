// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the machine says of its kernel.

use rustix::fs::OFlags;
use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    net::IpAddr,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::Command,
};

/// The contents of a small file without the line's end, or nothing if it cannot be read.
pub(crate) fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path)
        .unwrap_or_default()
        .trim_end()
        .into()
}

/// The sorted names in a directory, or none if it cannot be read.
pub(crate) fn list(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

pub(crate) fn open_without_waiting(path: impl AsRef<Path>) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(OFlags::NONBLOCK.bits() as i32)
        .open(path)
}

pub(crate) fn release() -> String {
    read("/proc/sys/kernel/osrelease")
}

/// `None` if the kernel does not list its symbols.
pub(crate) fn kernel_has_rust() -> Option<bool> {
    let mut symbols = BufReader::new(File::open("/proc/kallsyms").ok()?)
        .lines()
        .map_while(Result::ok);
    Some(symbols.any(|line| line.ends_with(" rust_fmt_argument")))
}

/// The IP addresses of this network namespace that rdma_cm can route to, with their interfaces.
pub(crate) fn addresses() -> Vec<(String, IpAddr)> {
    let all = if_addrs::get_if_addrs().into_iter().flatten();
    all.filter(|it| !matches!(it.ip(), IpAddr::V6(ip) if ip.is_unicast_link_local()))
        .map(|it| (it.name.clone(), it.ip()))
        .collect()
}

pub(crate) fn is_loaded(module: &str) -> bool {
    Path::new("/sys/module").join(module).exists()
}

/// A field of an installed module, or `None` if there is no such module.
pub(crate) fn modinfo(module: &str, field: &str) -> Option<String> {
    output("modinfo", &["-F", field, module])
}

/// What a system program prints, if it succeeds.
pub(crate) fn output(program: &str, arguments: &[&str]) -> Option<String> {
    let run = |program: &str| Command::new(program).args(arguments).output();
    // An ordinary user's path may lack it.
    let output = run(program)
        .or_else(|_| run(&format!("/sbin/{program}")))
        .ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).into())
}

/// Looks where the kernel does.
pub(crate) fn find_firmware(name: &str) -> Option<PathBuf> {
    let (custom, release) = (
        read("/sys/module/firmware_class/parameters/path"),
        release(),
    );
    let usual = [
        format!("updates/{release}"),
        "updates".into(),
        release,
        String::new(),
    ];
    let usual = usual.map(|directory| Path::new("/lib/firmware").join(directory));
    let directories = (!custom.is_empty())
        .then(|| custom.into())
        .into_iter()
        .chain(usual);
    directories
        .flat_map(|directory| {
            ["", ".zst", ".xz"].map(|suffix| directory.join(format!("{name}{suffix}")))
        })
        .find(|path| path.is_file())
}

/// The records that the kernel's log still has, oldest first.
pub(crate) fn kernel_log() -> io::Result<Vec<String>> {
    let mut log = open_without_waiting("/dev/kmsg")?;
    let (mut records, mut record) = (Vec::new(), [0; 8192]);
    loop {
        match log.read(&mut record) {
            Ok(length @ 1..) => records.push(String::from_utf8_lossy(&record[..length]).into()),
            // The next record has been overwritten.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            _ => return Ok(records),
        }
    }
}
