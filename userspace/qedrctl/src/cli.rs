// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The command line, from which the help, the completions and the man page are made.

use clap::{arg, value_parser, ArgMatches, Command};
use clap_complete::Shell;

const NAME: &str = "qedrctl";

const DOCTOR: &str = "\
Checks the chain from the adapter to a verbs program: the adapter and its mode, the firmware file, the kernel, the driver,
the provider, the link, the GIDs and the locked-memory limit. Then it connects each port to its own address, and moves a
message. It names the fix for each fault, changes no setting, and sends nothing to any other address.
Run it as the user and in the environment of your programs. The exit status is 0 only if all is ready, and else 1.";

const QUALIFY: &str = "\
Tests on a card, in loopback, what the driver assumes of its firmware, and prints a report to attach to a bug.
Some tests overflow a completion queue on purpose. Faulty firmware could then stop, and with it all traffic of the
adapter, so they run only after you agree. Those that read firmware's events from the tracepoints need root.
The exit status is 1 if the driver relies on something that does not hold, or a test could not finish.";

pub(crate) fn command() -> Command {
    let adapter = arg!([adapter] "An RDMA device, a network interface or a PCI address")
        .value_name("ADAPTER");
    let doctor = Command::new("doctor")
        .about("Check that the stack is ready, and name the fix for each fault")
        .long_about(DOCTOR)
        .arg(&adapter);
    let explain = Command::new("explain")
        .about("Give a message's meaning and remedy")
        .arg(arg!([id] "Such as QEDR-0012, or 12. Without one, all messages").value_name("ID"));
    let qualify = Command::new("qualify")
        .about("Test what the driver assumes of the adapter's firmware")
        .long_about(QUALIFY)
        .arg(adapter)
        .arg(arg!(-y --yes "Run the tests that could disturb traffic, without asking"))
        .arg(arg!(-n --no "Leave them out, without asking").conflicts_with("yes"));
    let completions = Command::new("completions")
        .about("Print a shell's completion script")
        .arg(
            arg!(<shell>)
                .value_name("SHELL")
                .value_parser(value_parser!(Shell)),
        );
    Command::new(NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .about("Check and explain the Rust RDMA stack for FastLinQ adapters")
        .after_help("The exit status is 0 for good news, 1 for bad news, and 2 if the command could not run.")
        .arg(arg!(--json "Print one JSON value").global(true))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .disable_help_subcommand(true)
        .subcommands([doctor, explain, qualify, completions])
        .subcommand(Command::new("man").about("Print the man page"))
}

pub(crate) fn completions(arguments: &ArgMatches) -> Vec<u8> {
    let mut script = Vec::new();
    if let Some(&shell) = arguments.get_one::<Shell>("shell") {
        clap_complete::generate(shell, &mut command(), NAME, &mut script);
    }
    script
}

/// One page, with a section for each command.
pub(crate) fn man_page() -> Vec<u8> {
    let mut page = Vec::new();
    let mut render = || {
        let top = clap_mangen::Man::new(command()).section("8");
        top.render_title(&mut page)?;
        top.render_name_section(&mut page)?;
        top.render_synopsis_section(&mut page)?;
        top.render_options_section(&mut page)?;
        for part in command().get_subcommands() {
            let (name, mut text) = (part.get_name(), Vec::new());
            let part = part
                .clone()
                .bin_name(format!("{NAME} {name}"))
                .disable_help_flag(true);
            let part = clap_mangen::Man::new(part);
            part.render_synopsis_section(&mut text)?;
            part.render_description_section(&mut text)?;
            part.render_options_section(&mut text)?;
            let text = String::from_utf8_lossy(&text)
                .replace(".SH SYNOPSIS", &format!(".SH {}", name.to_uppercase()))
                .replace(".SH DESCRIPTION", ".PP")
                .replace(".SH OPTIONS\n", "");
            page.extend(text.bytes());
        }
        top.render_extra_section(&mut page)
    };
    render().expect("a Vec takes every write");
    String::from_utf8_lossy(&page)
        .replace(".SH EXTRA", ".SH EXIT STATUS")
        .into_bytes()
}
