// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `qedrctl qualify`: runs the probes, and reports.

mod assumptions;
mod connections;
mod failures;
mod keys;
mod open_questions;
mod queues;
mod rig;
mod trace;

use crate::{adapter::Adapter, doctor, host, Fault, Report};
use assumptions::{Assumption, Group, Protocol, Test};
use messages::qedrctl::WHICH_ADAPTER;
use rig::{Rig, Stop, Target};
use serde_json::{json, Value};
use std::{fmt::Write, io};

fn ask(device: &str) -> bool {
    eprint!(
        "Some tests overflow a completion queue on purpose. Faulty firmware could then stop, and with it\n\
         all traffic of the adapter, Ethernet included. Run them on {device}? [y/N] "
    );
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok()
        && ["y", "yes"].contains(&&*answer.trim().to_lowercase())
}

/// Gives the verdict, and the answer or the reason.
fn judge(assumption: &Assumption, target: &Target, may_disturb: bool) -> (&'static str, Value) {
    let outcome = match assumption.test {
        Test::None(reason) => return ("untestable", reason.into()),
        _ if assumption.disturbs && !may_disturb => {
            return ("skipped", "it could disturb traffic".into())
        }
        Test::Check(probe) => Rig::new(target)
            .and_then(|rig| probe(&rig))
            .map(|()| ("holds", Value::Null)),
        Test::Ask(probe) => Rig::new(target)
            .and_then(|rig| probe(&rig))
            .map(|answer| ("answered", answer)),
    };
    outcome.unwrap_or_else(|stop| match stop {
        Stop::Skipped(reason) => ("skipped", reason.into()),
        Stop::Differs(text) if assumption.group == Group::Tests => ("differs", text.into()),
        Stop::Differs(text) => ("broken", text.into()),
        Stop::Failed(error) => ("failed", error.to_string().into()),
    })
}

/// Nothing here identifies the machine or its network.
fn facts(adapter: &Adapter, firmware: String, provider: String) -> Vec<(&'static str, String)> {
    let ids = [
        "vendor",
        "device",
        "subsystem_vendor",
        "subsystem_device",
        "revision",
    ];
    vec![
        ("qedrctl", env!("CARGO_PKG_VERSION").into()),
        ("kernel", host::release()),
        (
            "pci_ids",
            ids.map(|name| adapter.attribute(name).replace("0x", ""))
                .join(":"),
        ),
        ("firmware", firmware),
        (
            "provider",
            provider.rsplit('/').next().unwrap_or_default().into(),
        ),
    ]
}

pub(crate) fn run(name: Option<&str>, consent: Option<bool>) -> Result<Report, Fault> {
    let adapters = doctor::adapters(name)?;
    let [adapter] = &adapters[..] else {
        let addresses: Vec<_> = adapters.iter().map(|adapter| &*adapter.address).collect();
        return Err(Fault(
            WHICH_ADAPTER,
            format!("there are several adapters: {}", addresses.join(", ")),
        ));
    };
    doctor::module()?;
    let device = doctor::rdma_device(adapter)?;
    let provider = doctor::provider(device)?;
    doctor::link(device)?;
    let (gid_index, ip) = doctor::gid(device)?;
    let target = Target {
        device: device.name.clone(),
        address: adapter.address.clone(),
        gid_index,
        ip,
    };
    let may_disturb = consent.unwrap_or_else(|| ask(&device.name));

    let (mut text, mut json) = (String::new(), json!({}));
    for (name, value) in facts(adapter, device.attribute("fw_ver"), provider) {
        let _ = writeln!(text, "{name:9} {value}");
        json[name] = value.into();
    }
    // Should firmware stop, the harmless tests have been run by then.
    let mut order: Vec<_> = assumptions::ALL
        .iter()
        .filter(|it| {
            it.protocol
                .is_none_or(|protocol| (protocol == Protocol::Iwarp) == device.is_iwarp())
        })
        .collect();
    order.sort_by_key(|assumption| assumption.disturbs);
    let mut results: Vec<_> = order
        .into_iter()
        .map(|it| (it, judge(it, &target, may_disturb)))
        .collect();
    results.sort_by_key(|(assumption, _)| assumption.number);

    let (mut group, mut rows, mut good) = (None, Vec::new(), true);
    for (
        Assumption {
            number,
            title,
            group: own,
            ..
        },
        (verdict, detail),
    ) in results
    {
        if group.replace(own) != Some(own) {
            let _ = writeln!(text, "\n{}", own.heading());
        }
        let shown = match &detail {
            Value::Null => String::new(),
            Value::Bool(yes) => format!(": {}", if *yes { "yes" } else { "no" }),
            Value::String(reason) => format!(": {reason}"),
            other => format!(": {other}"),
        };
        let _ = writeln!(text, "{number:3}  {verdict:10}  {title}{shown}");
        good &= !["broken", "failed"].contains(&verdict);
        rows.push(
            json!({ "number": number, "title": title, "verdict": verdict, "detail": detail }),
        );
    }
    text += match good {
        true => "\nNo test contradicts what the driver relies on.\n",
        false => "\nA test is broken or has failed. Please report this output.\n",
    };
    (json["passed"], json["assumptions"]) = (good.into(), rows.into());
    Ok(Report { text, json, good })
}
