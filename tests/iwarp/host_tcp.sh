#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# iWARP and the host's TCP on one address, between two machines.
# shellcheck source=tests/lib/wire.sh
. "$(dirname "$0")/../lib/wire.sh"

# beside_rping TCP_PORT: a file goes to that port of the server's host while rping listens on 7174. Then rping runs.
beside_rping() {
	local rping
	if serving; then
		timeout 200 rping -s -V -a "$address" -p 7174 -C 5 &
		rping=$!
		await cm_is_listening 7174
		serve is_listening "$1" socat -u "TCP-LISTEN:$1,reuseaddr" "CREATE:$scratch/got"
		is "$(md5sum <"$scratch/got")" "$(hear sum)"
		wait $rping
	else
		head -c 300K /dev/urandom >"$scratch/sent"
		connect socat -u "$scratch/sent" "TCP:$remote:$1"
		tell sum "$(md5sum <"$scratch/sent")"
		is "$(timeout 200 rping -c -V -v -a "$remote" -p 7174 -C 5 | grep -c '^ping data')" 5
	fi
}

mapper_is_listening() { grep -q ":$(printf %04X 3935) " /proc/net/udp; }

# The port mapper moves the listener to a port that it reserves, so the host can have the very same number.
# Linux does not cope with a second start of it, so this is one case, and the last of a boot.
with_the_port_mapper() {
	iwpmd --systemd &
	await mapper_is_listening
	tell mapping
	hear mapping >/dev/null
	beside_rping 7174
	# The other way round. siw's listeners are not moved.
	notes=$notes.back server=peer beside_rping 5001
	tell finished
	hear finished >/dev/null
}

add_wire_case on_another_port main beside_rping 5001
add_wire_case on_the_same_port main with_the_port_mapper
run_cases "$@"
