#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Programs that are killed at any moment, and that may have forked, leave nothing behind.
# QEDR_TEST_KILLS is how many (default 40).
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
# shellcheck source=tests/lib/usage.sh
. "$tests/lib/usage.sh"
find_port

killed_programs_leave_nothing() {
	local resources
	"$build/tests/soak/load" warm 1
	"$build/tests/stack/churn" 0 0
	resources=$(rdma resource show "$device")
	note_usage
	"$build/tests/stack/churn" "${QEDR_TEST_KILLS:-40}" 1
	check_usage
	is "$(rdma resource show "$device")" "$resources"
	check_traffic
}

# The measures see a program that is alive.
usage_is_measured() {
	note_usage
	start_outlive "$scratch/log"
	usage >"$scratch/usage.during"
	is "$(comm -13 <(sort "$scratch/usage.before") <(sort "$scratch/usage.during") | cut -d ' ' -f 1 | uniq | xargs)" \
		"dma_bytes pinned_pages$(is_debug_kernel || echo ' slab')"
}

add_cases killed_programs_leave_nothing usage_is_measured
run_cases "$@"
