#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# The port follows the link and the addresses of its interface.
# QEDR_TEST_LINK is a command that takes "up" or "down" and acts as the cable. Without it, the interface is set up and down.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
find_port

set_link() {
	if [[ ${QEDR_TEST_LINK-} ]]; then $QEDR_TEST_LINK "$1"; else ip link set "$netdev" "$1"; fi
}

watch_events() {
	stdbuf -oL ibv_asyncwatch -d "$device" >"$scratch/events" &
	await grep -q 'async event FD' "$scratch/events"
}
count_events() { grep -c "$1" "$scratch/events"; }

down_and_up() {
	watch_events
	set_link down
	await port_is DOWN
	await count_events IBV_EVENT_PORT_ERR
	set_link up
	await find_port
	await count_events IBV_EVENT_PORT_ACTIVE
	pingpong
	is "$(count_events IBV_EVENT_PORT_ERR) $(count_events IBV_EVENT_PORT_ACTIVE)" '1 1'
}

load_with_the_link_down() {
	rmmod qedr_rs
	set_link down
	await grep -qv up "/sys/class/net/$netdev/operstate"
	insmod "$module"
	await test -e "$port/state"
	port_is DOWN
	has "$(<"$port/phys_state")" Disabled
	set_link up
	await find_port
	pingpong
}

flap() {
	until [[ -e $scratch/stop ]]; do
		set_link down
		sleep 0.03
		set_link up
		sleep 0.03
	done
}

flap_during_removal() {
	flap &
	for _ in {1..5}; do
		rmmod qedr_rs
		insmod "$module"
	done
	: >"$scratch/stop"
	wait $!
	sleep 1
	await find_port
	pingpong
}

addresses_come_and_go() {
	ip address add 198.51.100.7/24 dev "$netdev"
	await has_gid ffff:c633:6407
	ip address del 198.51.100.7/24 dev "$netdev"
	await lacks_gid ffff:c633:6407
}

# Each address takes two entries, one for each version of RoCE.
last_gid_works() {
	local count used host
	count=$(ibv_devinfo -v -d "$device" | awk '$1 == "gid_tbl_len:" { print $2 }')
	used=$(grep -l '[1-9a-f]' "$port"/gids/* | wc -l)
	for ((host = 1; host <= (count - used) / 2; host++)); do
		echo "address add 198.51.100.$host/32 dev $netdev"
	done >"$scratch/commands"
	ip -batch "$scratch/commands"
	await grep -q ffff:c633:64 "$port/gids/$((count - 1))"
	gid_index=$((count - 1)) pingpong
	ip address flush dev "$netdev" to 198.51.100.0/24
	await lacks_gid ffff:c633:64
}

mac_address_changes() {
	local old
	old=$(<"/sys/class/net/$netdev/address")
	ip link set "$netdev" address 02:00:00:12:34:56
	await has_gid 00ff:fe12:3456
	await find_port
	pingpong
	ip link set "$netdev" address "$old"
	await lacks_gid 00ff:fe12:3456
	await find_port
}

mtu_changes() {
	local old
	old=$(<"/sys/class/net/$netdev/mtu")
	ip link set "$netdev" mtu 9000
	await find_port
	has "$(ibv_devinfo -d "$device")" 'active_mtu:\s+4096'
	pingpong -m 4096 -s 20000
	ip link set "$netdev" mtu "$old"
	await find_port
}

add_cases down_and_up load_with_the_link_down flap_during_removal addresses_come_and_go last_gid_works
add_cases mac_address_changes mtu_changes
run_cases "$@"
