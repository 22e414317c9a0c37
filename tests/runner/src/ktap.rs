// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads KTAP, the kernel's test output format. Subtests are indented by two spaces.

use std::{iter::Peekable, mem, str::Lines};

use crate::outcome::{any_failed, Outcome, Status};

/// The leaf results of `text`. A missing or broken plan, at any level, is a failed test `plan`.
pub fn parse(text: &str) -> Vec<Outcome> {
    parse_level(&mut text.lines().peekable(), "")
}

fn parse_level(lines: &mut Peekable<Lines<'_>>, indent: &str) -> Vec<Outcome> {
    let deeper = format!("{indent}  ");
    let (mut outcomes, mut children) = (Vec::new(), Vec::new());
    let (mut planned, mut seen, mut detail) = (None, 0, String::new());

    while let Some(line) = lines.peek().and_then(|line| line.strip_prefix(indent)) {
        if line.starts_with("  KTAP version") {
            children.extend(parse_level(lines, &deeper));
            continue;
        }
        lines.next();
        if let Some(count) = line.strip_prefix("1..") {
            planned = count.trim().parse::<usize>().ok();
        } else if let Some((name, status, directive)) = parse_result(line) {
            seen += 1;
            let own = Outcome::new(name, status, mem::take(&mut detail) + directive);
            // A parent counts by itself only where its children do not tell the story.
            let unexplained = status == Status::Fail && !any_failed(&children);
            let counts = unexplained || children.is_empty();
            outcomes.extend(children.drain(..).map(|child: Outcome| child.under(name)));
            outcomes.extend(counts.then_some(own));
        } else if !line.starts_with("KTAP version") {
            detail.extend([line, "\n"]);
        }
    }

    if planned != Some(seen) || seen == 0 || !children.is_empty() {
        let plan = planned.map_or("no plan".into(), |count| format!("a plan of {count}"));
        let detail = format!("{detail}{seen} results and {plan}");
        outcomes.append(&mut children);
        outcomes.push(Outcome::new("plan", Status::Fail, detail));
    }
    outcomes
}

/// Splits `ok 3 name # directive`.
fn parse_result(line: &str) -> Option<(&str, Status, &str)> {
    let (passed, rest) = match line.strip_prefix("not ") {
        Some(rest) => (false, rest),
        None => (true, line),
    };
    let (number, rest) = rest.strip_prefix("ok ")?.split_once(' ')?;
    number.parse::<usize>().ok()?;
    let (name, directive) = rest.split_once(" # ").unwrap_or((rest, ""));
    let status = match (passed, directive.starts_with("SKIP")) {
        (false, _) => Status::Fail,
        (true, true) => Status::Skip,
        (true, false) => Status::Pass,
    };
    Some((name.trim(), status, directive))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(lines: &[&str]) -> Vec<String> {
        let outcomes = parse(&lines.join("\n"));
        let describe = |test: &Outcome| format!("{} {:?}", test.name, test.status);
        outcomes.iter().map(describe).collect()
    }

    #[test]
    fn subtests_are_named_after_their_parent() {
        let lines = [
            "KTAP version 1",
            "1..2",
            "  KTAP version 1",
            "  1..2",
            "  not ok 1 a",
            "  ok 2 b # SKIP no peer",
            "not ok 1 one",
            "ok 2 two",
        ];
        assert_eq!(summary(&lines), ["one/a Fail", "one/b Skip", "two Pass"]);
    }

    #[test]
    fn a_parent_can_fail_by_itself() {
        let lines = [
            "1..1",
            "  KTAP version 1",
            "  1..1",
            "  ok 1 a",
            "not ok 1 one",
        ];
        assert_eq!(summary(&lines), ["one/a Pass", "one Fail"]);
    }

    #[test]
    fn a_broken_plan_fails() {
        assert_eq!(summary(&[]), ["plan Fail"]);
        assert_eq!(summary(&["1..0"]), ["plan Fail"]);
        assert_eq!(summary(&["ok 1 a"]), ["a Pass", "plan Fail"]);
        assert_eq!(summary(&["1..2", "ok 1 a"]), ["a Pass", "plan Fail"]);
        let lines = ["1..1", "  KTAP version 1", "  1..2", "  ok 1 a", "ok 1 one"];
        assert_eq!(summary(&lines), ["one/a Pass", "one/plan Fail"]);
    }

    #[test]
    fn output_belongs_to_the_next_result() {
        let outcomes = parse("1..2\nok 1 a\n# got 3\nnot ok 2 b # TIMEOUT\n");
        assert_eq!(outcomes[0].detail, "");
        assert_eq!(outcomes[1].detail, "# got 3\nTIMEOUT");
    }
}
