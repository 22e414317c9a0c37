#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# An iWARP port reaches each of its own addresses, and calls nobody whom it cannot reach.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
# shellcheck source=tests/lib/usage.sh
. "$tests/lib/usage.sh"
find_port

# rping_looped ADDRESS_TO_LISTEN_ON ADDRESS_TO_CALL
rping_looped() {
	timeout 120 rping -s -V -a "$1" -p 7174 -C 3 &
	await cm_is_listening 7174
	is "$(timeout 120 rping -c -V -v -a "$2" -p 7174 -C 3 | grep -c '^ping data')" 3
	wait $!
}

own_ipv6_address() {
	ip address add 2001:db8::1/64 dev "$netdev"
	rping_looped 2001:db8::1 2001:db8::1
	rping_looped :: 2001:db8::1
	ip address del 2001:db8::1/64 dev "$netdev"
}

own_address_on_a_vlan() {
	ip link add link "$netdev" name test7 up type vlan id 7
	ip address add 198.51.100.1/24 dev test7
	rping_looped 198.51.100.1 198.51.100.1
	rping_looped 0.0.0.0 198.51.100.1
	ip link del test7
}

# sends_nothing ADDRESS LINE: the address has a made-up neighbour while it is resolved. Then LINE runs.
sends_nothing() {
	local offloads resources
	resources=$(rdma resource show "$device") offloads=$(adapter_counter tcp_offloads)
	[[ $offloads ]]
	ip neighbour replace "$1" lladdr 02:00:00:00:02:4d dev "$netdev"
	"$build/tests/iwarp/astray" "$1" "ip neighbour del $1 dev $netdev && $2"
	is "$(adapter_counter tcp_offloads)" "$offloads"
	is "$(rdma resource show "$device")" "$resources"
}

unresolved_neighbour() { sends_nothing "${address%.*}.77" true; }

over_ipv6() {
	ip address add 2001:db8:1::1/64 dev "$netdev"
	sends_nothing 2001:db8:1::77 "$1"
	ip address del 2001:db8:1::1/64 dev "$netdev"
}

add_cases own_ipv6_address own_address_on_a_vlan unresolved_neighbour
add_case unresolved_ipv6_neighbour over_ipv6 true
add_case unroutable_ipv6_address over_ipv6 "ip route del 2001:db8:1::/64 dev $netdev"
run_cases "$@"
