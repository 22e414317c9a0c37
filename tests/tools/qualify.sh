#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# `qedrctl qualify` finds out how the emulated adapter is set up. QEDR_TEST_SWITCHES has the options that it was given.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"

# rows VERDICT REPORT: their numbers.
rows() { awk -v verdict="$1" '$2 == verdict { print $1 }' <<<"$2" | xargs; }

tells_the_switches() {
	local report switches="${QEDR_TEST_SWITCHES-} " expected=0 name
	[[ ! $switches =~ --cq-overflow-slack\ ([0-9]+) ]] || expected=${BASH_REMATCH[1]}
	for name in cq-overflow-{write,repeat,recover,fails-qps} last-wqe comm-est merge-flushes; do
		[[ $switches == *"--$name "* ]] && expected+=' yes' || expected+=' no'
	done
	report=$(qedrctl qualify --yes) || fail "$report"
	is "$(awk '$2 == "answered" { print $NF }' <<<"$report" | xargs)" "$expected"
	is "$(rows holds "$report")" "$(echo {1..15} 28 29 32 35 36 64)"
	is "$(ls /sys/kernel/tracing/instances)" ''
}

iwarp_tells_the_switches() {
	local report switches="${QEDR_TEST_SWITCHES-} " expected=0 name broken='' status=0
	# Such firmware has nobody to tell of an overflow once the connection has ended, so row 27 loses flushes.
	[[ $switches != *only-qps* ]] || switches+='--cq-overflow-fails-qps ' broken=27
	for name in cq-overflow-{write,repeat,recover,fails-qps} merge-flushes read-needs-remote-write cq-overflow-only-qps; do
		[[ $name != merge-flushes || ! $broken ]] || continue
		[[ $switches == *"--$name "* ]] && expected+=' yes' || expected+=' no'
	done
	report=$(qedrctl qualify --yes) || status=$?
	is "$status $(rows broken "$report")$(rows failed "$report")" "$((broken != 0)) $broken"
	is "$(awk '$2 == "answered" { print $NF }' <<<"$report" | xargs)" "$expected"
	is "$(rows holds "$report")" "$(echo 1 2 {4..12} 14 15 {44..46} {48..50} 52 64)"
}

overruns() { cat "$port/hw_counters/cq_overruns"; }

asks_before_it_disturbs() {
	local before report
	find_port
	before=$(overruns)
	report=$(qedrctl qualify 2>"$scratch/question" </dev/null)
	has "$(<"$scratch/question")" "on $device\\? \\[y/N\\]"
	is "$(rows skipped "$report")" '1 5 17 18 19 20 21 22 23 24 27 64'
	is "$(overruns)" "$before"
	qedrctl qualify --json <<<y >"$scratch/json"
	python3 -c 'import json, sys; assert json.load(sys.stdin)["assumptions"][19]["detail"] == 0' <"$scratch/json"
	(($(overruns) > before))
}

reports_what_does_not_hold() {
	local report status=0
	order cqe status 5
	report=$(qedrctl qualify --no) || status=$?
	is "$status $(rows broken "$report")" '1 2'
}

tests_the_features_that_are_on() {
	has " $(rows holds "$(qedrctl qualify --yes)") " ' 17 18 19 '
}

add_cases {,iwarp_}tells_the_switches asks_before_it_disturbs reports_what_does_not_hold tests_the_features_that_are_on
run_cases "$@"
