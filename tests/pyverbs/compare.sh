#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Runs rdma-core's pyverbs suite on the C stack and on ours, and compares.
# The results stay in build/logs, as pyverbs-c.txt and pyverbs-rust.txt.
# shellcheck source=tests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

results=$build/logs/pyverbs

# names STACK pass|skip|fail
names() { awk -v outcome="$2" '$2 == outcome { print $1 }' "$results-$1.txt" | sort; }
count() { names "$@" | wc -l; }

# The suite asks for max_cqe. C qedr then sends firmware a page count that has wrapped to 0, and the adapter objects.
only_the_page_count_was_wrong() {
	has "$(<"$scratch/errors")" 'a ring of 0 pages'
	is "$(grep QEDR- "$scratch/errors" | grep -vE 'a ring of 0 pages|no such CQ|QEDR-0909')" ''
}

run_suite() {
	mkdir -p "${results%/*}"
	if ! "$tests/../scripts/vm" --driver "$1" --provider "$1" --atomics --timeout 1800 -- tests/pyverbs/guest.sh \
		>"$results-$1.txt" 2>"$scratch/errors"; then
		[[ $1 == c ]] || fail "$(<"$scratch/errors")"
		only_the_page_count_was_wrong
	fi
	echo "# $(count "$1" pass) pass, $(count "$1" fail) fail, $(count "$1" skip) skip"
	(($(count "$1" pass) > 0))
}

we_pass_all_that_the_c_stack_passes() { is "$(comm -23 <(names c pass) <(names rust pass))" ''; }

both_ran_the_same_tests() { diff <(cut -d ' ' -f 1 "$results-c.txt") <(cut -d ' ' -f 1 "$results-rust.txt"); }

we_fail_no_more() { (($(count rust fail) <= $(count c fail))); }

# Also: no test that the list names passes, and no line of the list is idle.
each_skip_and_failure_has_its_cause() {
	local outcomes=() patterns=() name outcome detail index pattern expected status=0
	local -A used=()
	while read -r outcome pattern _; do
		outcomes+=("$outcome") patterns+=("$pattern")
	done < <(grep -E '^(skip|fail)' "$tests/pyverbs/causes.txt")
	while read -r name outcome detail; do
		expected=pass
		for index in "${!patterns[@]}"; do
			pattern=${patterns[index]}
			# shellcheck disable=SC2053 # It is a pattern.
			[[ $name != $pattern ]] || { expected=${outcomes[index]} && used[$pattern]=1 && break; }
		done
		[[ $outcome == "$expected" ]] || { echo "$name: expected $expected, got $outcome $detail" && status=1; }
	done <"$results-rust.txt"
	for pattern in "${patterns[@]}"; do
		[[ ${used[$pattern]-} ]] || fail "no test matches $pattern"
	done
	return $status
}

add_case runs_on_the_c_stack run_suite c
add_case runs_on_ours run_suite rust
add_cases both_ran_the_same_tests we_pass_all_that_the_c_stack_passes we_fail_no_more
add_cases each_skip_and_failure_has_its_cause
run_cases "$@"
