# SPDX-License-Identifier: GPL-2.0 OR MIT
# shellcheck shell=bash
# For tests between two machines. Both run the same script with the same cases, one as `main` and one as `peer`.
#
# QEDR_TEST_SHARE is a directory that both see (default /mnt/share), through which they keep in step.
# QEDR_TEST_ROLE is main or peer (default: the host name, which scripts/vm sets so).
# shellcheck source=tests/lib/stack.sh
. "$(dirname "${BASH_SOURCE[0]}")/stack.sh"

share=${QEDR_TEST_SHARE:-/mnt/share}
role=${QEDR_TEST_ROLE:-$HOSTNAME}
[[ $role == main ]] && other_role=peer || other_role=main

# tell NAME [TEXT]: leaves a note for the other side's `hear`.
tell() { echo "${2-.}" >"$notes.$role.$1"; }

# hear NAME: waits for the note and prints it. It gives up only if the other side's part has ended.
hear() {
	until [[ -s $notes.$other_role.$1 ]]; do
		[[ ! -s $notes.$other_role.status || -s $notes.$other_role.$1 ]] || fail "$other_role ended before '$1'"
		sleep 0.1
	done
	cat "$notes.$other_role.$1"
}

# meet NAME: returns when both sides have come here.
meet() { tell "$1" && hear "$1" >/dev/null; }

serving() { [[ $role == "$server" ]]; }

# by_role SERVER CLIENT
by_role() { if serving; then "$1"; else "$2"; fi; }

serve_until_done() {
	tell listening
	hear 'done' >/dev/null
}

# start_notes NAME: tests/run numbers its programs, so that one can run more than once.
start_notes() { notes=$share/${QEDR_TEST_NUMBER-}${0##*/}.$1; }

exchange_addresses() {
	find_port
	tell address "$address"
	remote=$(hear address)
}

# Runs this side's part of a case. The case fails on both sides if either part does.
# A part learns from `serving` which it is, and finds the other machine at $remote.
both_sides() {
	local status notes server=$2
	start_notes "$1"
	exchange_addresses
	shift 2
	set +e
	trap - ERR
	(run_case "${*@Q}") &>"$scratch/part"
	status=$?
	cp "$scratch/part" "$notes.$role.log"
	tell status $status
	cat "$scratch/part"
	[[ $(hear status) == 0 ]] || fail "$(sed "s/^/$other_role: /" "$notes.$other_role.log" | tail -n 30)"
	exit $status
}

# add_wire_case NAME SERVER COMMAND...: SERVER is the role of the side that serves.
add_wire_case() { add_case "$1" both_sides "$@"; }

# in_both_roles NAME COMMAND...
in_both_roles() {
	add_wire_case "$1_as_client" peer "${@:2}"
	add_wire_case "$1_as_server" main "${@:2}"
}

# with_puppet COMMAND...: `main` runs COMMAND, which may use tests/lib/stranger.h, and `peer` serves that.
with_puppet() {
	if [[ $role == main ]]; then
		hear listening >/dev/null
		QEDR_TEST_REMOTE=$remote "$@"
	else
		"$build/tests/iwarp/puppet" "$address" &
		await is_listening 19500
		tell listening
		hear status >/dev/null
		kill $!
		wait $! || true
	fi
}

# serve READY_CHECK PORT COMMAND...: runs COMMAND, and tells the client once it listens.
serve() {
	timeout 200 "${@:3}" &
	await "$1" "$2"
	tell listening
	wait $!
}

# connect COMMAND...: runs COMMAND once the server listens.
connect() {
	hear listening >/dev/null
	timeout 200 "$@"
}

# serve_or_connect READY_CHECK PORT CHECK COMMAND...: for a program that is the client if its last argument is the server's
# address. CHECK judges the client's output. Each side's output is left in $scratch/out.
serve_or_connect() {
	if serving; then
		serve "$1" "$2" "${@:4}" 2>&1 | tee "$scratch/out"
	else
		connect "${@:4}" "$remote" 2>&1 | tee "$scratch/out"
		"$3" "$(<"$scratch/out")"
	fi
}
