// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The check on small crates with planted panics.

use std::{fs, path::Path, process::Command};

const INDEX: &str = "bytes[n].into()";

/// Builds a crate whose one function has that `body`, and returns the check's status and output.
fn check(name: &str, emit: &str, body: &str, list: &str) -> (i32, String) {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let source = format!(
        "#[inline(never)] fn work(bytes: &[u8], n: usize) -> usize {{ {body} }}
         #[no_mangle] pub fn entry(bytes: &[u8], n: usize) -> usize {{ work(bytes, n) }}"
    );
    fs::create_dir_all(&directory).unwrap();
    fs::write(directory.join("planted.rs"), source).unwrap();
    fs::write(directory.join("list"), list).unwrap();
    let run = |program: &str, arguments: &str| {
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).current_dir(&directory);
        command.output().unwrap()
    };
    let flags = "--crate-type=cdylib -O -Cpanic=abort -Coverflow-checks -Cstrip=debuginfo";
    let built = run("rustc", &format!("{flags} --emit={emit}=out planted.rs"));
    assert!(built.status.success(), "{built:?}");
    let ours = if emit == "obj" { "all" } else { "planted" };
    let output = run(
        env!("CARGO_BIN_EXE_qedr-test-panics"),
        &format!("list {ours} out"),
    );
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[track_caller]
fn assert_fails((status, text): (i32, String), part: &str) {
    assert!(status == 1 && text.contains(part), "{status}: {text}");
}

#[test]
fn an_index_fails_and_get_passes() {
    for emit in ["link", "obj"] {
        let outcome = check("index", emit, INDEX, "");
        assert_fails(outcome.clone(), "core::panicking::panic_bounds_check");
        assert_fails(outcome, "at planted.rs:1");
        let (status, text) = check("index", emit, "bytes.get(n).map_or(0, |&it| it.into())", "");
        assert_eq!(status, 0, "{text}");
    }
}

#[test]
fn a_panic_inside_the_library_fails() {
    let body = "String::from_utf8_lossy(bytes).len() ^ n";
    assert_fails(check("library", "link", body, ""), "from_utf8_lossy");
}

#[test]
fn an_entry_allows_only_its_own_caller_and_file() {
    let function = "# Why.\n* -> core::panicking::panic_bounds_check\n";
    let list = |line: &str| format!("{function}{line}");
    assert_eq!(
        check("entry", "link", INDEX, &list("work -> planted.rs")).0,
        0
    );
    for line in ["other -> planted.rs", "work -> other.rs"] {
        assert_fails(
            check("entry", "link", INDEX, &list(line)),
            "at planted.rs:1",
        );
    }
}

#[test]
fn a_stale_entry_fails_and_one_without_a_reason_is_refused() {
    let body = "bytes.len() ^ n";
    assert_fails(check("stale", "obj", body, "# Why.\n* -> abort"), "stale");
    assert_eq!(check("stale", "obj", body, "* -> abort").0, 2);
}
