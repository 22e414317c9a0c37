#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# The device of `main` goes while connections are open, half-open, and waiting for an answer. unsettled.c has them.
# shellcheck source=tests/lib/wire.sh
. "$(dirname "$0")/../lib/wire.sh"
# shellcheck source=tests/lib/usage.sh
. "$tests/lib/usage.sh"

# under_connections REMOVAL RETURN [ARGUMENT_OF_UNSETTLED]
under_connections() {
	local pinned took
	pinned=$(pinned_pages)
	"$build/tests/iwarp/unsettled" "${@:3}" >"$scratch/log" &
	await test -s "$scratch/log"
	is "$(<"$scratch/log")" running
	time_removal "$1"
	wait $! || fail "$(<"$scratch/log")"
	is "$(pinned_pages)" "$pinned"
	$2
	check_traffic
	check_removal_time
}

add_wire_case rmmod peer with_puppet under_connections unload_driver reload_driver answered
add_wire_case crash peer with_puppet under_connections crash await_return
run_cases "$@"
