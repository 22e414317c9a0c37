// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The binary, as QEMU and a user see it.

use rustix::process::{kill_process, Pid, Signal};
use std::{
    fs,
    io::{Read, Write},
    os::unix::{net::UnixStream, process::ExitStatusExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

const PROGRAM: &str = env!("CARGO_BIN_EXE_qedsim");
const REGION_READ: u32 = 9;
const CONFIG_SPACE: u32 = 7;

fn directory(name: &str) -> PathBuf {
    let directory = std::env::temp_dir().join(format!("qedsim-{name}-{}", std::process::id()));
    fs::create_dir_all(&directory).unwrap();
    directory
}

fn spawn(directory: &Path, more: &str) -> Child {
    let arguments = "--socket adapter --mac 02:00:00:00:02:01 --wire-listen wire --stats stats";
    Command::new(PROGRAM)
        .args(arguments.split(' ').chain(more.split_whitespace()))
        .current_dir(directory)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

fn await_file(path: &Path) {
    let exists = |_| {
        sleep(Duration::from_millis(5));
        path.exists()
    };
    assert!((0..10_000).any(exists), "{path:?} is missing");
}

/// What an instance says that must not start.
fn refusal(directory: &Path, more: &str) -> String {
    let output = spawn(directory, more).wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    String::from_utf8(output.stderr).unwrap()
}

struct Served {
    process: Child,
    client: UnixStream,
    directory: PathBuf,
}

impl Served {
    fn start(name: &str) -> Self {
        let directory = directory(name);
        Self::connect(spawn(&directory, ""), directory)
    }

    fn connect(process: Child, directory: PathBuf) -> Self {
        let connect = |_| {
            sleep(Duration::from_millis(5));
            UnixStream::connect(directory.join("adapter")).ok()
        };
        let client = (0..10_000).find_map(connect).expect("no socket");
        Self {
            process,
            client,
            directory,
        }
    }

    /// Sends a request in pieces, and returns the reply's words.
    fn ask(&mut self, command: u32, body: &[u32]) -> Vec<u32> {
        let header = [(command << 16) | 42, 16 + 4 * body.len() as u32, 0, 0];
        let request: Vec<_> = header
            .iter()
            .chain(body)
            .flat_map(|it| it.to_le_bytes())
            .collect();
        request
            .chunks(13)
            .for_each(|part| self.client.write_all(part).unwrap());
        let mut word = || {
            let mut bytes = [0; 4];
            self.client.read_exact(&mut bytes).unwrap();
            u32::from_le_bytes(bytes)
        };
        assert_eq!(word(), header[0]);
        (2..word() / 4).map(|_| word()).collect()
    }

    /// Disconnects, and returns the exit status, standard error and the counters.
    fn finish(self) -> (Option<i32>, String, String) {
        drop(self.client);
        let output = self.process.wait_with_output().unwrap();
        let stats = fs::read_to_string(self.directory.join("stats")).unwrap();
        assert_eq!(
            fs::read_dir(&self.directory).unwrap().count(),
            1,
            "sockets are left"
        );
        fs::remove_dir_all(&self.directory).unwrap();
        (
            output.status.code(),
            String::from_utf8(output.stderr).unwrap(),
            stats,
        )
    }
}

#[test]
fn a_good_run_is_silent_and_needs_no_peer() {
    let mut served = Served::start("good");
    let reply = served.ask(REGION_READ, &[0, 0, CONFIG_SPACE, 4]);
    assert_eq!(reply, [1, 0, 0, 0, CONFIG_SPACE, 4, 0x8070_1077]);
    // An unknown command, and one that is cut short, get errors.
    assert_eq!(
        [served.ask(99, &[]), served.ask(REGION_READ, &[0])],
        [[0x21, 95], [0x21, 22]]
    );
    let (status, errors, stats) = served.finish();
    assert_eq!((status, errors.as_str()), (Some(0), ""));
    assert!(stats.starts_with("tx_frames 0\n"), "{stats}");
}

#[test]
fn a_violation_is_printed_and_fails_the_run() {
    let mut served = Served::start("violation");
    served.ask(REGION_READ, &[4096, 0, CONFIG_SPACE, 4]);
    let (status, errors, _) = served.finish();
    assert_eq!(status, Some(1));
    assert!(errors.starts_with("qedsim: QEDR-0304: "), "{errors}");
}

#[test]
fn mistakes_of_the_user_are_named() {
    let base = "--socket /nonexistent/adapter --mac 02:00:00:00:02:01";
    for (arguments, complaint) in [
        (
            "--socket x".into(),
            "QEDR-0301: --socket and --mac are required",
        ),
        (
            "--mac 03:00:00:00:02:01".into(),
            "not a unicast Ethernet address",
        ),
        (format!("{base} --loss 101"), "not a percentage"),
        (
            format!("{base} --wire-listen a --wire-connect b"),
            "only one wire",
        ),
        (format!("{base} --frobnicate"), "QEDR-0301: invalid option"),
        (base.into(), "QEDR-0302: --socket /nonexistent/adapter: "),
        ("--trace --pcap x".into(), "--trace needs a path"),
        (
            format!("{base} --control /dev/null"),
            "--control /dev/null: it is not a regular file",
        ),
    ] {
        let output = Command::new(PROGRAM)
            .args(arguments.split(' '))
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && errors.contains(complaint),
            "{arguments}: {errors}"
        );
    }
}

#[test]
fn every_bad_value_names_its_option() {
    let help = Command::new(PROGRAM).arg("--help").output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    let options: Vec<_> = help
        .lines()
        .filter_map(|line| line.strip_prefix("  --")?.split_once(' '))
        .filter(|(_, rest)| !rest.starts_with(' '))
        .map(|(name, _)| format!("--{name}"))
        .collect();
    assert!(options.len() >= 14, "{options:?}");
    for option in options {
        for value in ["/nonexistent/x", ""] {
            let output = Command::new(PROGRAM)
                .args([
                    "--socket",
                    "/nonexistent/adapter",
                    "--mac",
                    "02:00:00:00:02:01",
                    &option,
                    value,
                ])
                .output()
                .unwrap();
            let errors = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(2));
            assert!(
                errors.contains(&format!(": {option} ")),
                "{option}: {errors}"
            );
        }
    }
}

#[test]
fn it_starts_again_after_it_was_killed() {
    let directory = directory("killed");
    let mut first = spawn(&directory, "");
    await_file(&directory.join("adapter"));
    first.kill().unwrap();
    first.wait().unwrap();
    let served = Served::connect(spawn(&directory, ""), directory);
    UnixStream::connect(served.directory.join("wire")).unwrap();
    assert_eq!(served.finish().0, Some(0));
}

#[test]
fn ctrl_c_removes_the_sockets_and_writes_the_counters() {
    for (signal, has_client) in [(Signal::INT, false), (Signal::TERM, true)] {
        let directory = directory("signal");
        let mut process = spawn(&directory, "");
        await_file(&directory.join("adapter"));
        let mut _client = None;
        if has_client {
            let mut served = Served::connect(process, directory.clone());
            served.ask(REGION_READ, &[0, 0, CONFIG_SPACE, 4]);
            (process, _client) = (served.process, Some(served.client));
        }
        kill_process(Pid::from_child(&process), signal).unwrap();
        assert_eq!(process.wait().unwrap().signal(), Some(signal.as_raw()));
        let stats = directory.join("stats");
        assert!(fs::read(&stats).unwrap().starts_with(b"tx_frames 0"));
        fs::remove_file(stats).unwrap();
        fs::remove_dir(directory).expect("sockets are left");
    }
}

#[test]
fn a_second_start_leaves_a_live_instance_alone() {
    let directory = directory("live");
    let first = spawn(&directory, "");
    await_file(&directory.join("adapter"));
    fs::write(directory.join("stats"), "kept").unwrap();
    let is_refused = |more, option| {
        let errors = refusal(&directory, more);
        assert!(
            errors.contains(option) && errors.contains("a running process"),
            "{errors}"
        );
        assert_eq!(fs::read(directory.join("stats")).unwrap(), b"kept");
    };
    is_refused("", "--socket adapter");
    is_refused("--socket other", "--wire-listen wire");
    // The first still waits for its client, and keeps its sockets once it has one.
    let mut served = Served::connect(first, directory.clone());
    served.ask(REGION_READ, &[0, 0, CONFIG_SPACE, 4]);
    is_refused("", "--socket adapter");
    assert_eq!(served.finish().0, Some(0));
}

#[test]
fn a_file_that_is_no_socket_is_never_removed() {
    let directory = directory("file");
    for name in ["adapter", "wire"] {
        let path = directory.join(name);
        fs::write(&path, "kept").unwrap();
        assert!(refusal(&directory, "").contains("is not a socket"));
        assert_eq!(fs::read(&path).unwrap(), b"kept");
        fs::remove_file(path).unwrap();
    }
    // Nor is one that has taken the socket's name meanwhile.
    let mut served = Served::connect(spawn(&directory, ""), directory.clone());
    let wire = directory.join("wire");
    fs::remove_file(&wire).unwrap();
    fs::write(&wire, "kept").unwrap();
    drop(served.client);
    served.process.wait().unwrap();
    assert_eq!(fs::read(wire).unwrap(), b"kept");
    fs::remove_dir_all(directory).unwrap();
}

/// Has `save` put each of `versions` into the control file. Returns the marks, and standard error.
fn obey(name: &str, versions: &[&[u8]], save: fn(&Path, &[u8])) -> (String, String) {
    let directory = directory(name);
    let process = spawn(&directory, "--control control --trace trace");
    let mut served = Served::connect(process, directory.clone());
    for version in versions {
        save(&directory.join("control"), version);
        served.ask(REGION_READ, &[0, 0, CONFIG_SPACE, 4]);
    }
    let trace = fs::read_to_string(directory.join("trace")).unwrap();
    for name in ["control", "trace"] {
        fs::remove_file(directory.join(name)).unwrap();
    }
    (trace.replace("mark ", ""), served.finish().1)
}

fn overwrite(path: &Path, contents: &[u8]) {
    fs::write(path, contents).unwrap();
}

fn replace(path: &Path, contents: &[u8]) {
    overwrite(&path.with_extension("new"), contents);
    fs::rename(path.with_extension("new"), path).unwrap();
}

#[test]
fn orders_are_obeyed_however_the_file_is_saved() {
    let versions: [&[u8]; 4] = [
        b"mark a\n",
        b"mark a\nmark b\n",
        b"mark c\n",
        b"\xef\xbb\xbfmark d\r\n\r\n mark\te \rmark f\r",
    ];
    for save in [overwrite, replace] {
        let expected = ("a\nb\nc\nd\ne\nf\n".into(), String::new());
        assert_eq!(obey("saved", &versions, save), expected);
    }
}

#[test]
fn an_order_that_is_not_obeyed_says_why() {
    for (contents, complaint) in [
        (
            &b"stats\r\nloss 1,5\r\n"[..],
            "control:2: \"loss 1,5\" does not fit `loss PERCENT`",
        ),
        (b"Link up\n", "does not fit `link up | link down`"),
        (b"unplug\n", "unknown order \"unplug\""),
        (b"mark caf\xe9\n", "control:1: it is not UTF-8"),
        (b"s\0t\0a\0t\0s\0\n\0", "control:1: it is not UTF-8"),
        (b"mark a", "no newline follows"),
    ] {
        let (marks, errors) = obey("refused", &[contents], overwrite);
        assert!(marks.is_empty() && errors.contains(complaint), "{errors}");
    }
}

#[test]
fn the_manual_has_every_option_of_the_help() {
    let help =
        String::from_utf8(Command::new(PROGRAM).arg("--help").output().unwrap().stdout).unwrap();
    let manual =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/qedsim.md")).unwrap();
    let options: Vec<_> = help
        .split_whitespace()
        .filter(|word| word.starts_with("--"))
        .collect();
    assert!(options.contains(&"--control"));
    for option in options {
        assert!(manual.contains(&format!("`{option}")), "{option}");
    }
}
