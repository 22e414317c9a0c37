// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ways from our code to a panic.

use crate::{
    allowed::{allow, Allowed},
    graph::Graph,
};
use std::collections::{hash_map::Entry, HashMap, VecDeque};

/// Where every panic and every failed allocation ends.
const ENDS: &[&str] = &[
    "rust_begin_unwind",
    "std::panicking::rust_panic_with_hook",
    "alloc::alloc::handle_alloc_error",
    "rust_helper_BUG",
    "abort",
];

/// Whether the search ends at a node. A Rust function whose code is missing could do anything.
fn is_end(graph: &Graph, node: usize) -> bool {
    let node = &graph.nodes[node];
    ENDS.contains(&node.name.trim_start_matches("__rustc::"))
        || (node.file.is_none() && node.is_mangled)
}

/// Describes a shortest way for each reference by which `ours` can reach a panic. It marks the
/// entries of `allowed` that have cut one off.
pub fn panics(graph: &Graph, ours: &[bool], allowed: &mut [Allowed]) -> Vec<String> {
    let can_panic = can_panic(graph, ours);
    let mut found = Vec::new();
    for (caller, _) in graph.nodes.iter().zip(ours).filter(|(_, &ours)| ours) {
        // Code of other crates is inlined in ours. Only a panic's location says who wrote it.
        let locations = caller
            .edges
            .keys()
            .filter_map(|&to| graph.nodes[to].location.as_ref());
        for (file, line) in locations {
            if !allow(allowed, &caller.name, |name| file.ends_with(name)) {
                found.push(format!("{}\n    at {file}:{line}", caller.name));
            }
        }
        for (&first, offset) in caller.edges.iter().filter(|(&to, _)| can_panic[to]) {
            let mut came_from = HashMap::from([(first, first)]);
            let mut queue = VecDeque::from([first]);
            while let Some(node) = queue.pop_front() {
                if allow(allowed, &caller.name, |name| name == graph.nodes[node].name) {
                    continue;
                }
                if is_end(graph, node) {
                    let back = |&node: &usize| (node != first).then(|| came_from[&node]);
                    let way: Vec<_> = std::iter::successors(Some(node), back).collect();
                    let names: Vec<_> =
                        way.iter().rev().map(|&it| &*graph.nodes[it].name).collect();
                    found.push(format!(
                        "{}+{offset:#x}\n    {}",
                        caller.name,
                        names.join("\n    ")
                    ));
                    break;
                }
                for &next in graph.nodes[node].edges.keys().filter(|&&it| can_panic[it]) {
                    if let Entry::Vacant(entry) = came_from.entry(next) {
                        entry.insert(node);
                        queue.push_back(next);
                    }
                }
            }
        }
    }
    found
}

/// Which of the others' nodes lead to an end without passing through ours.
fn can_panic(graph: &Graph, ours: &[bool]) -> Vec<bool> {
    let mut callers = vec![Vec::new(); graph.nodes.len()];
    for (from, node) in graph.nodes.iter().enumerate().filter(|&(it, _)| !ours[it]) {
        node.edges.keys().for_each(|&to| callers[to].push(from));
    }
    let mut marked = vec![false; graph.nodes.len()];
    let mut work: Vec<_> = (0..marked.len()).filter(|&it| is_end(graph, it)).collect();
    while let Some(node) = work.pop() {
        if !std::mem::replace(&mut marked[node], true) {
            work.extend(&callers[node]);
        }
    }
    marked
}
