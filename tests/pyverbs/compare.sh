#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Runs rdma-core's pyverbs suite on the C stack and on ours, and compares.
# The results go to QEDR_TEST_SHARE (default /mnt/share), as pyverbs-c.txt and pyverbs-rust.txt.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"

results=${QEDR_TEST_SHARE:-/mnt/share}/pyverbs

# names STACK pass|skip|fail
names() { awk -v outcome="$2" '$2 == outcome { print $1 }' "$results-$1.txt" | sort; }
count() { names "$@" | wc -l; }

run_suite() {
	use_driver "$1"
	use_provider "$1"
	cp -r /usr/share/doc/rdma-core/tests "$scratch"
	gunzip "$scratch"/tests/*.gz
	# This file would import every vendor's tests.
	: >"$scratch/tests/__init__.py"
	python3 "$tests/pyverbs/suite.py" "$scratch/tests" --dev "$device" --gid "$gid_index" >"$results-$1.txt"
	echo "# $(count "$1" pass) pass, $(count "$1" fail) fail, $(count "$1" skip) skip"
	(($(count "$1" pass) > 0))
}

we_pass_all_that_the_c_stack_passes() { is "$(comm -23 <(names c pass) <(names rust pass))" ''; }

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
add_case we_pass_all_that_the_c_stack_passes
add_case we_fail_no_more
add_case each_skip_and_failure_has_its_cause
run_cases "$@"
