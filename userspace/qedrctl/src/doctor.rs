// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `qedrctl doctor`: one function for each link of the chain.

use crate::{
    adapter::{self, Adapter, RdmaDevice},
    host, loopback, Fault, Report,
};
use messages::{driver, qedrctl::*};
use rustix::process::{getrlimit, Resource};
use serde_json::json;
use std::{fmt::Write, io, net::IpAddr};

/// What was found to be right, or what is wrong.
pub(crate) type Finding = Result<String, Fault>;

const MIB: u64 = 1 << 20;
/// The usual limit of 8 MiB is enough to run, but not for a program that registers much data.
const AMPLE_LOCKABLE: u64 = 64 * MIB;

enum Verdict {
    Good(String),
    /// Programs run, but the operator should know.
    Advice(Fault),
    Bad(Fault),
}

impl From<Finding> for Verdict {
    fn from(finding: Finding) -> Self {
        finding.map_or_else(Self::Bad, Self::Good)
    }
}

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

/// `[7, 3]` for 7.3.8+deb13-amd64.
fn series(release: &str) -> Vec<u32> {
    let numbers = release.split(|it: char| !it.is_ascii_digit()).take(2);
    numbers.map_while(|it| it.parse().ok()).collect()
}

fn kernel() -> Finding {
    let tested = include_str!("../../../scripts/lib/series.txt").split_whitespace();
    let oldest = tested.map(series).min().unwrap_or_default();
    let release = host::release();
    let lack = match host::is_loaded("qedr_rs") {
        false if series(&release) < oldest => "is too old",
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
        Some(limit @ AMPLE_LOCKABLE..) => Ok(format!("{} MiB can be locked", limit / MIB)),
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

/// That an adapter has no RDMA device is the fault. The log can only add why, which sysfs does not
/// tell: the driver logs each adapter that qede offers it, and qede offers those that have RDMA.
fn why_absent(adapter: &Adapter) -> Fault {
    let absent = |id, detail: &str| Fault(id, format!("it has no RDMA device{detail}"));
    let log = match host::kernel_log() {
        Ok(log) => log,
        Err(error) => {
            let detail = format!(", and the kernel's log cannot be read: {error}");
            return absent(NO_RDMA_DEVICE, &detail);
        }
    };
    let causes = [
        (
            driver::IWARP_DECLINED,
            IWARP_MODE,
            ": iWARP is not allowed on its two engines",
        ),
        (
            driver::ADAPTER_FAILED,
            NO_RDMA_DEVICE,
            ": RDMA could not be started",
        ),
        (driver::ADAPTER_ADDED, NO_RDMA_DEVICE, " any more"),
    ];
    let cause = |record: &String| {
        let mark = |logged| format!("{}: qedr_rs: {logged}", adapter.address);
        causes
            .iter()
            .find(|(logged, ..)| record.contains(&mark(logged)))
    };
    // Silence means something only if the log reaches back to qede's offers.
    let has_offers = || {
        log.iter()
            .any(|it| it.contains("qedr: discovered and registered"))
    };
    match log.iter().rev().find_map(cause) {
        Some(&(_, id, detail)) => absent(id, detail),
        None if has_offers() => absent(RDMA_OFF, ": qede has not offered it to the driver"),
        None => absent(NO_RDMA_DEVICE, ", and the kernel's log no longer tells why"),
    }
}

fn elsewhere(adapters: &str) -> Fault {
    Fault(
        OTHER_NAMESPACE,
        format!("only another network namespace can use {adapters}"),
    )
}

pub(crate) fn rdma_device(adapter: &Adapter) -> Result<&RdmaDevice, Fault> {
    if adapter.is_elsewhere() {
        return Err(elsewhere(&adapter.address));
    }
    adapter.rdma.as_ref().ok_or_else(|| why_absent(adapter))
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

pub(crate) fn gid(device: &RdmaDevice) -> Result<(u8, IpAddr), Fault> {
    let lack = match device.is_iwarp() {
        true => "IP address",
        false => "GID from an IP address",
    };
    let fault = || Fault(NO_GID, format!("{} has no {lack}", device.name));
    device.gid().ok_or_else(fault)
}

fn standby(bond: adapter::Bond) -> Finding {
    let adapter::Bond { name, active } = bond;
    match adapter::address_of(&name).is_some() {
        true => Ok(format!("it stands by in {name}, whose GIDs go to {active}")),
        false => Err(Fault(NO_GID, format!("its bond {name} has no IP address"))),
    }
}

fn connection(device: &RdmaDevice, (index, address): (u8, IpAddr)) -> Finding {
    match (loopback::run(&device.name, index, address), locked_memory()) {
        (Ok(true), _) => Ok(format!(
            "rdma_cm connects to {address}, and a message arrives"
        )),
        (Ok(false), _) => Ok(format!(
            "a message to {address} arrives; rdma_cm starts from another port"
        )),
        (Err(error), Err(Fault(id, limit))) if error.kind() == io::ErrorKind::OutOfMemory => {
            Err(Fault(
                id,
                format!("{limit}, which is too little for one connection"),
            ))
        }
        (Err(error), _) => Err(Fault(
            CANNOT_CONNECT,
            format!(
                "{} cannot reach its own address {address}: {error}",
                device.name
            ),
        )),
    }
}

/// A check is left out where an earlier fault would make its answer meaningless.
fn examine(adapter: &Adapter) -> Vec<(&'static str, Finding)> {
    let mut findings = vec![("ethernet", ethernet(adapter))];
    if findings[0].1.is_err() || !(host::is_loaded("qedr_rs") || adapter.rdma.is_some()) {
        return findings;
    }
    if adapter.is_elsewhere() {
        findings.push((
            "roce",
            Ok("not checked: it is another network namespace's".into()),
        ));
        return findings;
    }
    let device = match rdma_device(adapter) {
        Ok(device) => device,
        Err(fault) => {
            findings.push(("roce", Err(fault)));
            return findings;
        }
    };
    let (name, firmware) = (&device.name, device.attribute("fw_ver"));
    let (provider, link) = (provider(device), link(device));
    let is_usable = link.is_ok() && !matches!(provider, Err(Fault(CANNOT_OPEN, _)));
    let protocol = if device.is_iwarp() { "iwarp" } else { "roce" };
    findings.extend([
        (protocol, Ok(format!("{name}, with firmware {firmware}"))),
        ("provider", provider),
        ("link", link),
    ]);
    match (adapter.standby_in(), gid(device)) {
        (Some(bond), Err(_)) => findings.push(("gid", standby(bond))),
        (None, Err(fault)) => findings.push(("gid", Err(fault))),
        // rdma_cm uses a GID that was left on a port that stands by, so that one must work too.
        (_, Ok(gid @ (index, address))) => {
            let found = match device.is_iwarp() {
                true => format!("the port has the address {address}"),
                false => format!("index {index} is {address}"),
            };
            findings.push(("gid", Ok(found)));
            findings.extend(is_usable.then(|| ("connect", connection(device, gid))));
        }
    }
    findings
}

fn presence(adapters: &[Adapter]) -> Finding {
    let addresses: Vec<_> = adapters.iter().map(|it| &*it.address).collect();
    match adapters.iter().all(Adapter::is_elsewhere) {
        true => Err(elsewhere(&addresses.join(", "))),
        false => Ok(addresses.join(", ")),
    }
}

pub(crate) fn run(name: Option<&str>) -> Report {
    let adapters = adapters(name);
    let machine = vec![
        (
            "adapter",
            adapters
                .as_deref()
                .map_err(Fault::clone)
                .and_then(presence)
                .into(),
        ),
        ("firmware", firmware().into()),
        ("kernel", kernel().into()),
        ("driver", module().into()),
        (
            "memlock",
            locked_memory().map_or_else(Verdict::Advice, Verdict::Good),
        ),
    ];
    let groups = adapters.iter().flatten().map(|adapter| {
        let findings = examine(adapter).into_iter();
        let verdicts = findings.map(|(check, finding)| (check, finding.into()));
        (Some(&*adapter.address), verdicts.collect())
    });

    let (mut text, mut checks, mut faults) = (String::new(), Vec::new(), 0);
    for (adapter, verdicts) in [(None, machine)].into_iter().chain(groups) {
        text.extend(adapter.map(|address| format!("\n{address}\n")));
        for (check, verdict) in verdicts {
            let (mark, found, mut json) = match &verdict {
                Verdict::Good(found) => ("ok", found.clone(), json!({ "text": found })),
                Verdict::Advice(fault @ Fault(id, found)) => (
                    "ok",
                    format!("{found}\n      Advice: {id}: {}", fault.remedy()),
                    json!({ "text": found, "advice": fault.json() }),
                ),
                Verdict::Bad(fault @ Fault(id, found)) => (
                    "FAIL",
                    format!("{id}: {found}\n      Fix: {}", fault.remedy()),
                    fault.json(),
                ),
            };
            let is_ok = !matches!(verdict, Verdict::Bad(_));
            (json["check"], json["adapter"], json["ok"]) =
                (check.into(), adapter.into(), is_ok.into());
            checks.push(json);
            faults += usize::from(!is_ok);
            let _ = writeln!(text, "{mark:5} {check:9} {found}");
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
