#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Many connections open, carry checked data and close on a wire that loses frames, and `main` holds no more afterwards.
# QEDR_TEST_CONNECTIONS is how many (default 1000).
# shellcheck source=tests/lib/wire.sh
. "$(dirname "$0")/../lib/wire.sh"
# shellcheck source=tests/lib/usage.sh
. "$tests/lib/usage.sh"

# crowd COUNT ROUND
crowd() {
	if serving; then
		"$build/tests/iwarp/crowd" "$1" &
		await cm_is_listening 7175
		tell "listening.$2"
		wait $!
	else
		hear "listening.$2" >/dev/null
		"$build/tests/iwarp/crowd" "$1" "$remote"
	fi
}

has_no_connection() { [[ $(adapter_counter tcp_connections) == 0 ]]; }

measured_crowd() {
	local resources dropped
	resources=$(rdma resource show "$device") dropped=$(adapter_counter dropped_frames)
	note_usage
	order loss 2
	tell measured
	crowd "$1" measured
	await has_no_connection
	order loss 0
	(($(adapter_counter dropped_frames) > dropped)) || fail 'no frame was lost'
	check_usage
	is "$(rdma resource show "$device")" "$resources"
}

lossy_crowd() {
	local count=${QEDR_TEST_CONNECTIONS:-1000}
	# qed's contexts and the driver's tables grow to the most that was used, which is no leak.
	if [[ -e /run/crowded ]]; then crowd 2 first; else crowd "$count" first; fi
	touch /run/crowded
	if [[ $role == main ]]; then measured_crowd "$count"; else hear measured >/dev/null && crowd "$count" measured; fi
}

in_both_roles lossy_crowd lossy_crowd
run_cases "$@"
