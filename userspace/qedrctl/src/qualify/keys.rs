// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Probes of operations, regions and windows.

use super::rig::{expect, require, End, Outcome, Parts, Rig, Stop, BUFFER};
use crate::host;
use rustix::io::Errno;
use verbs_client::{Operation, Region, Span, Status, Window, Work};

/// Bytes with no short period.
pub(super) fn pattern(seed: usize) -> impl Fn(usize) -> u8 {
    move |offset| (offset % 251 + seed) as u8
}

fn require_pattern(region: &Region, offset: usize, seed: usize) -> Outcome {
    let expected = (0..BUFFER as usize).map(pattern(seed));
    require(
        region.read(offset).take(BUFFER as usize).eq(expected),
        "the data is wrong",
    )
}

fn lacks(parameter: &str) -> Stop {
    Stop::Skipped(format!("it needs qedr_rs to be loaded with {parameter}=1"))
}

pub(super) fn every_operation(rig: &Rig) -> Outcome {
    const IMMEDIATE: u32 = 0x0102_0304;
    let (a, b) = rig.pair(Parts::default())?;
    let remote = b.memory.span(0, 0);
    let operations = [
        (Operation::Send, Some(None)),
        (
            Operation::SendWithImmediate(IMMEDIATE),
            Some(Some(IMMEDIATE)),
        ),
        (Operation::Write(remote), None),
        (
            Operation::WriteWithImmediate(remote, IMMEDIATE),
            Some(Some(IMMEDIATE)),
        ),
    ];
    b.receive([0, 0, 0])?;
    for (seed, (operation, arrival)) in operations.into_iter().enumerate() {
        if rig.context.is_iwarp() && arrival.flatten().is_some() {
            continue;
        }
        a.memory.fill(pattern(seed));
        a.run(operation, BUFFER, Status::SUCCESS)?;
        if let Some(immediate) = arrival {
            require(
                expect(&b.receives, 0, Status::SUCCESS)?.immediate == immediate,
                "the immediate is wrong",
            )?;
        }
        a.memory.fill(|_| 0);
        a.run(Operation::Read(remote), BUFFER, Status::SUCCESS)?;
        require_pattern(&a.memory, 0, seed)?;
    }
    Ok(())
}

/// The key is used first, so that firmware may have it in a cache.
pub(super) fn registers_again(rig: &Rig) -> Outcome {
    let mut region = Region::new(&rig.context, 2 * BUFFER as usize)?;
    let [first, second] = [0, BUFFER as usize].map(|offset| region.span(offset, 0));
    let (a, _b) = rig.pair(Parts::default())?;
    a.run(Operation::Write(second), BUFFER, Status::SUCCESS)?;
    region.shorten(BUFFER as usize)?;
    a.memory.fill(pattern(3));
    a.run(Operation::Write(first), BUFFER, Status::SUCCESS)?;
    require_pattern(&region, 0, 3)?;
    a.write_in_vain(second, BUFFER)
}

/// The write crosses from the first huge page into the second.
pub(super) fn large_pages(rig: &Rig) -> Outcome {
    const SKIPPED: u16 = 12_345;
    const OFFSET: usize = (2 << 20) - SKIPPED as usize - 100;

    let huge = Region::huge(&rig.context, SKIPPED).map_err(|error| {
        Stop::Skipped(format!("it needs two free huge pages of 2 MiB: {error}"))
    })?;
    let own = std::process::id().to_string();
    let regions = host::output("rdma", &["-dd", "resource", "show", "mr", "pid", &own]);
    let regions = regions.ok_or(Stop::Skipped("it needs the program rdma".into()))?;
    if regions.contains("page_shift 12 ") {
        return Err(lacks("large_pages"));
    }
    require(regions.contains("page_shift"), "the region is not listed")?;
    let (a, _b) = rig.pair(Parts::default())?;
    a.memory.fill(pattern(1));
    a.run(
        Operation::Write(huge.span(OFFSET, 0)),
        BUFFER,
        Status::SUCCESS,
    )?;
    require_pattern(&huge, OFFSET, 1)
}

/// Gives `probe` the writer, the owner of a window that it has just written through, and where.
fn with_window(rig: &Rig, probe: impl FnOnce(&End, &End, Span) -> Outcome) -> Outcome {
    let region = Region::for_windows(&rig.context, 3 * BUFFER as usize)?;
    let window = Window::new(&rig.context).map_err(|error| match Errno::from_io_error(&error) {
        Some(Errno::OPNOTSUPP) => lacks("memory_windows"),
        _ => error.into(),
    })?;
    let (a, b) = rig.pair(Parts::default())?;
    let (buffer, key) = (region.span(BUFFER as usize, BUFFER), window.key(1));
    b.qp.send(Work {
        id: 0,
        operation: Operation::Bind(&window, &region, key),
        buffer,
        solicited: false,
    })?;
    expect(&b.sends, 0, Status::SUCCESS)?;

    let through = Span { key, ..buffer };
    a.memory.fill(pattern(2));
    a.run(Operation::Write(through), BUFFER, Status::SUCCESS)?;
    require_pattern(&region, BUFFER as usize, 2)?;
    probe(&a, &b, through)
}

pub(super) fn windows(rig: &Rig) -> Outcome {
    with_window(rig, |writer, _, window| {
        let past_the_end = Span {
            address: window.address + 1,
            ..window
        };
        writer.write_in_vain(past_the_end, BUFFER)
    })
}

pub(super) fn local_invalidate(rig: &Rig) -> Outcome {
    with_window(rig, |writer, owner, window| {
        owner.run(Operation::Invalidate(window.key), 0, Status::SUCCESS)?;
        writer.write_in_vain(window, 8)
    })
}
