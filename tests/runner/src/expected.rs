// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The tests that are known to skip or fail, from `tests/expected.txt`.

use crate::outcome::Status;

/// Patterns of test names, and how such a test must end. Any other test must pass.
pub struct Expectations(Vec<(String, Status)>);

impl Expectations {
    /// Reads lines of `skip|fail PATTERN REASON`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let lines = text
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let entries = lines.map(
            |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["skip", pattern, _, ..] => Ok((pattern.into(), Status::Skip)),
                ["fail", pattern, _, ..] => Ok((pattern.into(), Status::Fail)),
                _ => Err(format!("expected `skip|fail PATTERN REASON`: {line}")),
            },
        );
        entries.collect::<Result<_, _>>().map(Self)
    }

    /// How the test `name` must end. The first pattern that matches decides.
    pub fn of(&self, name: &str) -> Status {
        let entry = self.0.iter().find(|(pattern, _)| matches(pattern, name));
        entry.map_or(Status::Pass, |&(_, status)| status)
    }
}

/// Whether `name` is `pattern`, in which `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == name;
    };
    name.strip_prefix(head).is_some_and(|rest| {
        (0..=rest.len()).any(|cut| rest.get(cut..).is_some_and(|end| matches(tail, end)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_tests_may_skip_or_fail() {
        let list =
            Expectations::parse("# Comment\n\nskip */atomic/* no atomics\nfail a/b bug").unwrap();
        assert_eq!(list.of("guest/atomic/add"), Status::Skip);
        assert_eq!(list.of("guest/atomics"), Status::Pass);
        assert_eq!(list.of("a/b"), Status::Fail);
        assert_eq!(list.of("a/bc"), Status::Pass);
    }

    #[test]
    fn an_entry_needs_a_reason() {
        assert!(Expectations::parse("skip a/b").is_err());
    }
}
