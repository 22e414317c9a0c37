#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Traffic between two machines under loss, kills, link flaps and doorbell drops. Nothing is lost, wrong or leaked.
# tests/host/soak starts the guests, and sets QEDR_TEST_SECONDS, QEDR_TEST_QPS and QEDR_TEST_SEED.
# shellcheck source=tests/lib/wire.sh
. "$(dirname "$0")/../lib/wire.sh"
# shellcheck source=tests/lib/usage.sh
. "$tests/lib/usage.sh"

export QEDR_TEST_CONTROL=$share/$role.control QEDR_TEST_STATS=$share/$role.stats

soak() {
	local part=lead lost dropped
	! serving || part=follow
	"$build/tests/soak/load" warm "$QEDR_TEST_QPS"
	note_usage
	tell measured
	hear measured >/dev/null
	"$build/tests/soak/load" $part "$remote" "$QEDR_TEST_QPS" "$QEDR_TEST_SECONDS" "$QEDR_TEST_SEED" >"$scratch/report" ||
		fail "$(<"$scratch/report")"
	cat "$scratch/report"
	check_usage

	lost=$(adapter_counter dropped_frames) dropped=$(adapter_counter dropped_doorbells)
	((lost > 0 && dropped > 0)) || fail "the adapter lost $lost frames and $dropped doorbells"
	{
		echo "$lost of $(adapter_counter tx_frames) frames lost, $dropped doorbell writes dropped"
		echo "before: $(summarise_usage "$scratch/usage.before")"
		echo "after:  $(summarise_usage "$scratch/usage.after")"
	} >>"$scratch/report"
	tell report "$(sed "s/^/# $role: /" "$scratch/report")"
	cat "$notes.$role.report"
	hear report
}

add_wire_case nothing_is_lost_wrong_or_leaked peer soak
run_cases "$@"
