// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `qedrctl` does without an adapter.

use std::process::Command;

/// The exit status, the output and the errors.
fn qedrctl(arguments: &[&str]) -> (i32, String, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_qedrctl"))
        .args(arguments)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

#[test]
fn explain_takes_an_id_as_people_copy_it() {
    let entry = messages::entries()
        .find(|entry| entry.id.number() == 12)
        .unwrap();
    for word in [
        "QEDR-0012",
        "qedr-0012",
        "QEDR-0012:",
        " QEDR-12 ",
        "0012",
        "12",
    ] {
        let (status, output, _) = qedrctl(&["explain", word]);
        assert_eq!(status, 0, "{word}");
        assert!(
            output.contains(entry.meaning) && output.contains(entry.remedy),
            "{output}"
        );
    }
}

#[test]
fn explain_refuses_what_is_no_id() {
    for word in ["QEDR-9999", "QEDR-", "", "twelve", "65548", "QEDR-QEDR-12"] {
        let (status, output, errors) = qedrctl(&["explain", word]);
        assert_eq!((status, &*output), (2, ""), "{word}");
        assert!(errors.starts_with("qedrctl: QEDR-0415"), "{errors}");
    }
}

#[test]
fn json_is_json_wherever_the_flag_stands() {
    let json =
        |arguments| serde_json::from_str::<serde_json::Value>(&qedrctl(arguments).1).unwrap();
    assert_eq!(json(&["--json", "explain", "6"])["id"], "QEDR-0006");
    assert_eq!(
        json(&["explain", "0", "--json"])["error"]["id"],
        "QEDR-0415"
    );
    assert_eq!(
        json(&["explain", "--json"]).as_array().unwrap().len(),
        messages::entries().count()
    );
    assert_eq!(
        json(&["doctor", "--json", "no such"])["checks"][0]["id"],
        "QEDR-0401"
    );
}

#[test]
fn help_completions_and_the_man_page_know_every_command() {
    let shells = ["bash", "zsh", "fish"].map(|shell| vec!["completions", shell]);
    for arguments in [vec!["--help"], vec!["man"]].iter().chain(&shells) {
        let (status, output, _) = qedrctl(arguments);
        assert_eq!(status, 0);
        for word in ["doctor", "explain", "qualify", "json"] {
            assert!(output.contains(word), "{arguments:?} lacks {word}");
        }
    }
}

#[test]
fn a_wrong_command_line_is_status_2() {
    for arguments in [
        &[][..],
        &["heal"],
        &["qualify", "--yes", "--no"],
        &["completions", "ed"],
    ] {
        assert_eq!(qedrctl(arguments).0, 2, "{arguments:?}");
    }
}
