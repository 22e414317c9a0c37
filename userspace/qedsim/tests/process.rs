// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The binary, as QEMU and a user see it.

use std::{
    fs,
    io::{Read, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

const PROGRAM: &str = env!("CARGO_BIN_EXE_qedsim");
const REGION_READ: u32 = 9;
const CONFIG_SPACE: u32 = 7;

struct Served {
    process: Child,
    client: UnixStream,
    directory: PathBuf,
}

impl Served {
    fn start(name: &str) -> Self {
        let directory = std::env::temp_dir().join(format!("qedsim-{name}-{}", std::process::id()));
        fs::create_dir_all(&directory).unwrap();
        let arguments = "--socket adapter --mac 02:00:00:00:02:01 --wire-listen wire --stats stats";
        let mut command = Command::new(PROGRAM);
        command
            .args(arguments.split(' '))
            .current_dir(&directory)
            .stderr(Stdio::piped());
        let process = command.spawn().unwrap();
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
        (base.into(), "QEDR-0302: /nonexistent/adapter: "),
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
