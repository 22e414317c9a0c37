// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The rows of `docs/firmware-assumptions.md`, each with its probe.

use super::{
    connections, failures, keys, open_questions as open, queues,
    rig::{Outcome, Rig},
};
use serde_json::Value;
use Group::*;
use Protocol::*;
use Test::{Ask, Check};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Group {
    Relied,
    OptIn,
    Open,
    Tests,
}

impl Group {
    pub(super) fn heading(self) -> &'static str {
        match self {
            Relied => "The driver or the provider relies on these",
            OptIn => "Features that are off by default",
            Open => "Either answer is handled",
            Tests => "Only the project's tests rely on these",
        }
    }
}

pub(super) enum Test {
    Check(fn(&Rig) -> Outcome),
    Ask(fn(&Rig) -> Outcome<Value>),
    None(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Roce,
    Iwarp,
}

pub(super) struct Assumption {
    pub(super) number: u8,
    pub(super) group: Group,
    pub(super) title: &'static str,
    pub(super) test: Test,
    /// Whether it may overflow a CQ, or send firmware what the C driver never does.
    pub(super) disturbs: bool,
    /// The one that it is about, unless it is about both.
    pub(super) protocol: Option<Protocol>,
}

impl Assumption {
    const fn on(mut self, protocol: Protocol) -> Self {
        self.protocol = Some(protocol);
        self
    }
}

const fn safe(number: u8, group: Group, title: &'static str, test: Test) -> Assumption {
    Assumption {
        number,
        group,
        title,
        test,
        disturbs: false,
        protocol: None,
    }
}

const fn risky(number: u8, group: Group, title: &'static str, test: Test) -> Assumption {
    Assumption {
        disturbs: true,
        ..safe(number, group, title, test)
    }
}

#[rustfmt::skip]
pub(super) const ALL: &[Assumption] = &[
    risky(1, Relied, "A request yields at most one entry", Check(queues::one_entry_each)),
    safe(2, Relied, "Valid entries are left alone", Check(queues::entries_survive_closing_up)),
    safe(3, Relied, "No entry follows a reset", Check(failures::no_entry_after_reset)).on(Roce),
    safe(4, Relied, "A failed QP leaves its buffers alone", Check(failures::buffers_rest_after_failure)),
    risky(5, Relied, "A CQ holds what it reports, lap after lap", Check(queues::cq_holds_its_size)),
    safe(6, Relied, "Arming a CQ that has entries notifies", Check(queues::arming_sees_old_entries)),
    safe(7, Relied, "Polling does not disarm", Check(queues::polling_leaves_it_armed)),
    safe(8, Relied, "A work ring can be filled", Check(queues::rings_fill_up)),
    safe(9, Relied, "One doorbell announces many receives", Check(queues::one_doorbell_for_a_list)),
    safe(10, Relied, "Unused fields of a request may be zero", Check(keys::every_operation)),
    safe(11, Relied, "An SRQ's requests are fetched in order", Check(queues::srq_slots_are_reused)),
    safe(12, Relied, "A failed QP's last SRQ entry comes first", Check(failures::last_srq_entry_comes_first)),
    safe(13, Relied, "A connection id can be used again", Check(failures::reconnects)).on(Roce),
    safe(14, Relied, "Events name their objects", Check(failures::events_name_their_objects)),
    safe(15, Relied, "Requests to a failed QP are flushed", Check(failures::late_requests_are_flushed)),
    safe(16, Relied, "The layout of QP1's packets", Test::None("it needs another vendor's card")).on(Roce),
    risky(17, Relied, "A program can invalidate a key", Check(keys::local_invalidate)),
    safe(38, Relied, "A region in use goes after a drain", Test::None("it cannot be brought about at will")),
    safe(39, Relied, "DMA can be stopped during a recovery", Test::None("it needs a firmware recovery")),
    safe(40, Relied, "A QP's VLAN tag carries its priority", Test::None("it needs a capture of the wire")).on(Roce),
    risky(64, Relied, "A key can be registered again", Check(keys::registers_again)),
    safe(65, Relied, "The MAC's counters include RDMA", Test::None("it needs a second machine")),
    safe(66, Relied, "A QP can have another MAC address", Test::None("it needs a second machine")).on(Roce),
    risky(18, OptIn, "A region can have large pages", Check(keys::large_pages)),
    risky(19, OptIn, "Memory windows work", Check(keys::windows)),
    risky(20, Open, "Entries by which a CQ overflows early", Ask(open::overflow_slack)),
    risky(21, Open, "The overflowing entry is written", Ask(open::overflow_is_written)),
    risky(22, Open, "The overflow event repeats", Ask(open::overflow_repeats)),
    risky(23, Open, "A CQ works after an overflow", Ask(open::overflow_recovers)),
    risky(24, Open, "Firmware fails the QPs of such a CQ", Ask(open::overflow_fails_qps)),
    safe(25, Open, "LAST_WQE_REACHED is sent", Ask(open::last_wqe_is_sent)).on(Roce),
    safe(26, Open, "COMM_EST is sent", Ask(open::established_is_sent)).on(Roce),
    risky(27, Open, "One entry flushes many requests", Ask(open::flushes_are_merged)),
    safe(28, Tests, "Errors have the usual statuses", Check(failures::usual_statuses)).on(Roce),
    safe(29, Tests, "Both halves of a QP fail together", Check(failures::halves_fail_together)).on(Roce),
    safe(30, Tests, "Stray doorbells are dropped", Test::None("it needs a changed provider")).on(Roce),
    safe(31, Tests, "An interrupted push is a doorbell", Test::None("it cannot be brought about at will")),
    safe(32, Tests, "Any change ends the draining state", Check(failures::any_change_ends_draining)).on(Roce),
    safe(33, Tests, "The rules of fast registration", Test::None("it needs a kernel client")),
    safe(34, Tests, "Read depths are not enforced", Test::None("firmware might assert")).on(Roce),
    safe(35, Tests, "An empty SRQ only refuses the sender", Check(failures::empty_srq_is_not_ready)).on(Roce),
    safe(36, Tests, "The timeout is not shorter than asked", Check(failures::timeout_is_kept)).on(Roce),
    safe(37, Tests, "Malformed requests are errors", Test::None("firmware might assert")),
    safe(41, Relied, "SYNs are steered to qed, and back to the host", Test::None("it needs a second machine")).on(Iwarp),
    safe(42, Relied, "Each connection id is given back", Test::None("only unloading shows it")).on(Iwarp),
    safe(43, Relied, "Each step of a handshake times out", Test::None("it needs a peer that misbehaves")).on(Iwarp),
    safe(44, Relied, "Remote reads and writes need no enabling", Check(keys::every_operation)).on(Iwarp),
    safe(45, Relied, "Receives count that precede the connection", Check(connections::early_receives_count)).on(Iwarp),
    safe(46, Relied, "A QP that never connected is flushed", Check(connections::unconnected_qp_is_flushed)).on(Iwarp),
    safe(47, Relied, "A waiting request gets no event", Test::None("it needs a peer that misbehaves")).on(Iwarp),
    safe(48, Relied, "A rejection reaches the other end", Check(connections::rejection_arrives)).on(Iwarp),
    safe(49, Relied, "A close ends both QPs", Check(connections::close_ends_both_qps)).on(Iwarp),
    safe(50, Relied, "A read can have four buffers", Check(connections::read_scatters)).on(Iwarp),
    safe(51, Relied, "Firmware follows a reply's terms", Test::None("firmware might assert")).on(Iwarp),
    safe(52, Relied, "A connection to the port's own address loops back", Check(connections::loops_back)).on(Iwarp),
    safe(53, Open, "A read's buffers need remote write access", Ask(connections::read_needs_remote_write)).on(Iwarp),
    risky(54, Open, "An overflow is reported only for the QPs", Ask(open::overflow_names_only_qps)).on(Iwarp),
    safe(55, Tests, "Exceptions have the usual causes", Test::None("the driver hides them")).on(Iwarp),
    safe(56, Tests, "A write succeeds before it is placed", Test::None("it is a matter of timing")).on(Iwarp),
    safe(57, Tests, "Immediates and atomics fail", Test::None("it needs a changed provider")).on(Iwarp),
    safe(58, Tests, "A close lets started requests finish", Test::None("it is a matter of timing")).on(Iwarp),
    safe(59, Tests, "A failed handshake flushes its QP", Test::None("the driver hides it")).on(Iwarp),
    safe(60, Tests, "Read depths are enforced", Test::None("firmware might assert")).on(Iwarp),
    safe(61, Tests, "A peer that owes data is timed out", Test::None("it needs a peer that misbehaves")).on(Iwarp),
    safe(62, Tests, "Bad terms fail a handshake", Test::None("it needs a peer that misbehaves")).on(Iwarp),
    safe(63, Tests, "Firmware reassembles segments alone", Test::None("it needs a wire that loses frames")).on(Iwarp),
];

#[test]
fn the_manual_has_the_same_rows() {
    // The tables for both protocols, and then those for iWARP.
    let mut groups = [Relied, OptIn, Open, Tests, Relied, Open, Tests].into_iter();
    let (mut group, mut rows) = (None, Vec::new());
    for line in include_str!("../../../../docs/firmware-assumptions.md").lines() {
        if line.starts_with("| # |") {
            group = groups.next();
        }
        let cell = line.split('|').nth(1).unwrap_or_default().trim();
        let number = cell.strip_suffix(" R").unwrap_or(cell).parse::<u8>().ok();
        rows.extend(number.map(|number| (number, group, cell.ends_with('R'))));
    }
    let row = |it: &Assumption| (it.number, Some(it.group), it.protocol == Some(Roce));
    assert_eq!(rows, ALL.iter().map(row).collect::<Vec<_>>());
}
