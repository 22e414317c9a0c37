// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The list of the panics that may stay.

/// A line `CALLER -> TARGET`. Functions of ours whose names contain `CALLER`, or all for `*`, may
/// reach the function `TARGET` and whatever that reaches; or, if `TARGET` ends the path of a source
/// file, may have panics that were written there.
pub struct Allowed {
    pub line: String,
    pub used: bool,
}

/// Whether an entry for `caller` has a target that `fits`. It then counts as used.
pub fn allow(entries: &mut [Allowed], caller: &str, fits: impl Fn(&str) -> bool) -> bool {
    let entry = entries.iter_mut().find(|entry| {
        let (part, target) = entry.line.split_once(" -> ").unwrap_or_default();
        (part == "*" || caller.contains(part)) && fits(target)
    });
    entry.map(|entry| entry.used = true).is_some()
}

/// Each paragraph is a reason, in lines that start with `#`, and then its entries.
pub fn parse(text: &str) -> Result<Vec<Allowed>, String> {
    let mut entries = Vec::new();
    for paragraph in text.split("\n\n").map(str::trim) {
        for line in paragraph.lines().filter(|line| !line.starts_with('#')) {
            if !paragraph.starts_with('#') || !line.contains(" -> ") {
                return Err(format!(
                    "expected a reason and then `CALLER -> FUNCTION`: {line}"
                ));
            }
            entries.push(Allowed {
                line: line.into(),
                used: false,
            });
        }
    }
    Ok(entries)
}
