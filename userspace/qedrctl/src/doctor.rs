// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `qedrctl doctor`: one function for each link of the chain.

use crate::{
    adapter::{Adapter, RdmaDevice},
    host, Fault, Report,
};
use messages::{driver, qedrctl::*};
use rustix::process::{getrlimit, Resource};
use serde_json::json;
use std::fmt::Write;

/// What was found to be right, or what is wrong.
pub(crate) type Finding = Result<String, Fault>;

const MIB: u64 = 1 << 20;
/// A CQ that ignores overruns pins 2 MiB, and the usual default of 8 leaves little for data.
const LEAST_LOCKABLE: u64 = 64 * MIB;

pub(crate) fn adapters(name: Option<&str>) -> Result<Vec<Adapter>, Fault> {
    let adapters = Adapter::find(name);
    match (adapters.is_empty(), name) {
        (false, _) => Ok(adapters),
        (true, None) => Err(Fault(NO_ADAPTER, "there is no FastLinQ adapter".into())),
        (true, Some(name)) => Err(Fault(
            NO_ADAPTER,
            format!("no FastLinQ adapter is called {name:?}"),
        )),
    }
}

fn firmware() -> Finding {
    let Some(names) = host::modinfo("qed", "firmware") else {
        return Err(Fault(KERNEL_UNFIT, "modinfo finds no module qed".into()));
    };
    let find = |name| {
        let path = host::find_firmware(name).map(|path| path.display().to_string());
        path.ok_or(Fault(
            NO_FIRMWARE,
            format!("/lib/firmware/{name} is missing"),
        ))
    };
    Ok(names
        .lines()
        .map(find)
        .collect::<Result<Vec<_>, _>>()?
        .join(", "))
}

fn kernel() -> Finding {
    let release = host::release();
    let lack = match host::is_loaded("qedr_rs") {
        false if !release.starts_with("7.3.") => "is not 7.3",
        false if host::kernel_has_rust() == Some(false) => "was built without Rust",
        _ => return Ok(format!("Linux {release}")),
    };
    Err(Fault(KERNEL_UNFIT, format!("Linux {release} {lack}")))
}

pub(crate) fn module() -> Finding {
    if host::is_loaded("qedr") {
        Err(Fault(C_DRIVER_LOADED, "the C driver qedr is loaded".into()))
    } else if host::is_loaded("qedr_rs") {
        Ok("qedr_rs is loaded".into())
    } else if host::modinfo("qedr_rs", "name").is_some() {
        Err(Fault(DRIVER_NOT_LOADED, "qedr_rs is not loaded".into()))
    } else {
        Err(Fault(
            DRIVER_NOT_LOADED,
            "qedr_rs is not installed for this kernel".into(),
        ))
    }
}

fn locked_memory() -> Finding {
    match getrlimit(Resource::Memlock).current {
        None => Ok("no limit on locked memory".into()),
        Some(limit @ LEAST_LOCKABLE..) => Ok(format!("{} MiB can be locked", limit / MIB)),
        Some(limit) => Err(Fault(
            LOW_MEMLOCK,
            format!("only {} KiB can be locked", limit >> 10),
        )),
    }
}

fn ethernet(adapter: &Adapter) -> Finding {
    match (adapter.driver().as_deref(), &adapter.interface) {
        (Some("qede"), Some(interface)) => Ok(format!("qede drives it as {interface}")),
        (Some("qede"), None) => Ok("qede drives it, in another network namespace".into()),
        (Some(other), _) => Err(Fault(QEDE_NOT_BOUND, format!("{other} drives it"))),
        (None, _) => Err(Fault(QEDE_NOT_BOUND, "it has no driver".into())),
    }
}

/// Nothing in sysfs tells the mode of an adapter that has no RDMA device. But the driver logs a
/// message about each adapter that qede offers it, and qede offers those that have RDMA.
fn why_absent(adapter: &Adapter) -> Fault {
    let log = match host::kernel_log() {
        Ok(log) => log,
        Err(error) => {
            let text =
                format!("it has no RDMA device, and the kernel's log cannot be read: {error}");
            return Fault(NO_RDMA_DEVICE, text);
        }
    };
    let causes = [
        (driver::IWARP_DECLINED, IWARP_MODE, "it is in iWARP mode"),
        (
            driver::ADAPTER_FAILED,
            NO_RDMA_DEVICE,
            "RoCE could not be started",
        ),
        (
            driver::ADAPTER_ADDED,
            NO_RDMA_DEVICE,
            "its RDMA device has been removed",
        ),
    ];
    let causes = causes.map(|(logged, id, text)| {
        (
            format!("{}: qedr_rs: {logged}", adapter.address),
            Fault(id, text.into()),
        )
    });
    let last = log
        .iter()
        .rev()
        .find_map(|record| causes.iter().find(|(mark, _)| record.contains(mark)));
    let off = || {
        Fault(
            RDMA_OFF,
            "it has no RDMA device, and the driver has logged nothing about it".into(),
        )
    };
    last.map_or_else(off, |(_, fault)| fault.clone())
}

pub(crate) fn roce(adapter: &Adapter) -> Result<&RdmaDevice, Fault> {
    let device = adapter.rdma.as_ref().ok_or_else(|| why_absent(adapter))?;
    match device.attribute("node_type").ends_with("RNIC") {
        true => Err(Fault(
            IWARP_MODE,
            format!("{} is in iWARP mode", device.name),
        )),
        false => Ok(device),
    }
}

pub(crate) fn provider(device: &RdmaDevice) -> Finding {
    let name = &device.name;
    let library = verbs_client::Context::open(name).and_then(|context| context.provider());
    let library = library.map_err(|error| {
        Fault(
            CANNOT_OPEN,
            format!("libibverbs cannot open {name}: {error}"),
        )
    })?;
    let text = format!("programs get {}", library.display());
    match library
        .file_name()
        .is_some_and(|file| file.as_encoded_bytes().starts_with(b"libqedr_rs"))
    {
        true => Ok(text),
        false => Err(Fault(WRONG_PROVIDER, text)),
    }
}

pub(crate) fn link(device: &RdmaDevice) -> Finding {
    match device.attribute("ports/1/state").ends_with("ACTIVE") {
        true => Ok(format!(
            "the port is active, at {}",
            device.attribute("ports/1/rate")
        )),
        false => Err(Fault(
            LINK_DOWN,
            format!("the port of {} is down", device.name),
        )),
    }
}

pub(crate) fn gid(device: &RdmaDevice) -> Result<(u8, std::net::IpAddr), Fault> {
    device.gid().ok_or(Fault(
        NO_GID,
        format!("{} has no GID from an IP address", device.name),
    ))
}

/// A check is left out where an earlier fault would make its answer meaningless.
fn examine(adapter: &Adapter) -> Vec<(&'static str, Finding)> {
    let mut findings = vec![("ethernet", ethernet(adapter))];
    if findings[0].1.is_err() || !(host::is_loaded("qedr_rs") || adapter.rdma.is_some()) {
        return findings;
    }
    match roce(adapter) {
        Err(fault) => findings.push(("roce", Err(fault))),
        Ok(device) => findings.extend([
            (
                "roce",
                Ok(format!(
                    "{}, with firmware {}",
                    device.name,
                    device.attribute("fw_ver")
                )),
            ),
            ("provider", provider(device)),
            ("link", link(device)),
            (
                "gid",
                gid(device).map(|(index, address)| format!("index {index} is {address}")),
            ),
        ]),
    }
    findings
}

pub(crate) fn run(name: Option<&str>) -> Report {
    let adapters = adapters(name);
    let addresses: Vec<_> = adapters.iter().flatten().map(|it| &*it.address).collect();
    let present = adapters.as_ref().map(|_| addresses.join(", "));
    let machine = vec![
        ("adapter", present.map_err(Fault::clone)),
        ("firmware", firmware()),
        ("kernel", kernel()),
        ("driver", module()),
        ("memlock", locked_memory()),
    ];
    let groups = adapters
        .iter()
        .flatten()
        .map(|adapter| (Some(&*adapter.address), examine(adapter)));

    let (mut text, mut checks, mut faults) = (String::new(), Vec::new(), 0);
    for (adapter, findings) in [(None, machine)].into_iter().chain(groups) {
        text.extend(adapter.map(|address| format!("\n{address}\n")));
        for (check, finding) in findings {
            let mut json = finding
                .as_ref()
                .map_or_else(Fault::json, |text| json!({ "text": text }));
            (json["check"], json["adapter"], json["ok"]) =
                (check.into(), adapter.into(), finding.is_ok().into());
            checks.push(json);
            faults += usize::from(finding.is_err());
            let _ = match finding {
                Ok(found) => writeln!(text, "ok    {check:9} {found}"),
                Err(fault) => writeln!(
                    text,
                    "FAIL  {check:9} {}: {}\n      Fix: {}",
                    fault.0,
                    fault.1,
                    fault.remedy()
                ),
            };
        }
    }
    text += &match faults {
        0 => "\nReady.\n".into(),
        1 => "\nNot ready: 1 fault.\n".into(),
        _ => format!("\nNot ready: {faults} faults.\n"),
    };
    let good = faults == 0;
    Report {
        text,
        json: json!({ "ready": good, "checks": checks }),
        good,
    }
}
