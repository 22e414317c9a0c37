// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What one test reported, whatever the format of its suite.

/// How a test ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Pass,
    Fail,
    Skip,
}

/// The result of one test.
#[derive(Debug)]
pub struct Outcome {
    /// The test's path, with `/` between the levels.
    pub name: String,
    pub status: Status,
    /// The output that belongs to the test.
    pub detail: String,
}

impl Outcome {
    pub fn new(name: &str, status: Status, detail: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            status,
            detail: detail.into(),
        }
    }

    /// The same result as a child of `parent`.
    pub fn under(mut self, parent: &str) -> Self {
        self.name = format!("{parent}/{}", self.name);
        self
    }
}

/// Whether any of `outcomes` is a failure.
pub fn any_failed(outcomes: &[Outcome]) -> bool {
    outcomes.iter().any(|test| test.status == Status::Fail)
}
