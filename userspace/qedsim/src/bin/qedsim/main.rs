// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Serves an emulated FastLinQ adapter to QEMU over vfio-user.
//!
//! One thread waits for the guest, the wire, the control file and the adapter's next deadline.

#![deny(unsafe_code)]

mod control;
#[allow(unsafe_code)]
mod memory;
mod options;
mod outputs;
mod signals;
mod socket;
mod vfio;
mod wire;

use control::{Control, Order};
use memory::GuestMemory;
use messages::qedsim::{HOST_IO, USAGE};
use options::Options;
use outputs::Outputs;
use qedsim::Adapter;
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use signals::Signals;
use socket::Listener;
use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    path::Path,
    process::ExitCode,
    rc::Rc,
    time::{Duration, Instant},
};
use vfio::Client;
use wire::{Attachment, Wire};

fn main() -> ExitCode {
    let options = match Options::parse(std::env::args_os().skip(1)) {
        Ok(Some(options)) => options,
        Ok(None) => {
            print!("{}", options::HELP);
            return ExitCode::SUCCESS;
        }
        Err(error) => {
            eprintln!("qedsim: {USAGE}: {error}");
            return ExitCode::from(2);
        }
    };
    let outcome = Signals::catch().and_then(|signals| {
        let complaints = serve(options, &signals)?;
        signals.raise_again().map(|()| complaints)
    });
    match outcome {
        Ok(0) => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("qedsim: {HOST_IO}: {error}");
            ExitCode::from(2)
        }
    }
}

/// Makes an error say which option's file it is about.
fn about<'a>(option: &'a str, path: &'a Path) -> impl Fn(io::Error) -> io::Error + 'a {
    move |error| {
        io::Error::new(
            error.kind(),
            format!("{option} {}: {error}", path.display()),
        )
    }
}

fn directory_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|it| !it.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// Waits until one of the sources has an event that it asks for, and says which have.
fn wait<const N: usize>(
    sources: [Option<(BorrowedFd<'_>, PollFlags)>; N],
    timeout: Option<Duration>,
) -> io::Result<[bool; N]> {
    let present = sources.iter().flatten();
    let mut fds: Vec<_> = present
        .map(|&(fd, flags)| PollFd::from_borrowed_fd(fd, flags))
        .collect();
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    rustix::io::retry_on_intr(|| poll(&mut fds, timeout.as_ref()))?;
    let mut ready = fds.iter().map(|fd| !fd.revents().is_empty());
    Ok(sources.map(|source| source.is_some() && ready.next() == Some(true)))
}

/// Serves one client, and returns the number of violations.
fn serve(options: Options, signals: &Signals) -> io::Result<u64> {
    // These come first, so that a second start by mistake does not empty the first one's files.
    let about_socket = about("--socket", &options.socket);
    socket::remove_stale(&options.socket).map_err(&about_socket)?;
    if let Attachment::Listen(path) = &options.wire {
        socket::remove_stale(path).map_err(about("--wire-listen", path))?;
    }
    let mut outputs = Outputs::create(&options)?;
    let mut control = options
        .control
        .as_deref()
        .map(|path| Control::create(path).map_err(about("--control", path)))
        .transpose()?;
    let mut wire = Wire::open(&options.wire)?;
    // Whoever starts us takes this socket as the sign that everything is there.
    let listener = Listener::bind(&options.socket).map_err(&about_socket)?;

    let memory = Rc::new(GuestMemory::default());
    let mut adapter = Adapter::new(options.config, memory.clone());
    let knock = (listener.as_fd(), PollFlags::IN);
    if let [true, _] = wait([Some(signals.source()), Some(knock)], None)? {
        outputs.write_stats(&adapter, &memory)?;
        return Ok(0);
    }
    let mut client = Client::new(listener.accept().map_err(&about_socket)?, memory.clone());
    let start = Instant::now();
    loop {
        let timeout = adapter
            .deadline()
            .map(|due| due.saturating_sub(start.elapsed()));
        let sources = [
            control.as_ref().map(Control::source),
            wire.source(),
            Some(client.source()),
            Some(signals.source()),
        ];
        let [ordered, arrived, accessed, stopped] = wait(sources, timeout)?;

        // Frames come before timeouts: if the host has kept us waiting, both are due.
        adapter.set_time(start.elapsed());
        for order in control
            .as_mut()
            .filter(|_| ordered)
            .map_or(Ok(Vec::new()), Control::read)?
        {
            match order {
                Ok(Order::Link(up)) => adapter.set_link(up),
                Ok(Order::Mark(text)) => adapter.mark(&text),
                Ok(Order::Stats) => outputs.write_stats(&adapter, &memory)?,
                Ok(Order::Fault(fault)) => adapter
                    .inject(fault)
                    .unwrap_or_else(|text| outputs.complain(USAGE, text)),
                Err(text) => outputs.complain(USAGE, &text),
            }
        }
        if arrived {
            wire.receive(&mut adapter)?;
        }
        if stopped || (accessed && !client.receive(&mut adapter)?) {
            break;
        }
        // The guest gets its replies last, so that whatever is quick is done when it goes on.
        adapter.run();
        wire.send(&mut adapter);
        client.interrupt(adapter.take_interrupts())?;
        outputs.collect(&mut adapter)?;
        client.reply();
    }
    if let Some(text) = control.and_then(|control| control.unfinished()) {
        outputs.complain(USAGE, &text);
    }
    outputs.collect(&mut adapter)?;
    outputs.write_stats(&adapter, &memory)?;
    Ok(outputs.complaints())
}
