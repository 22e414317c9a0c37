#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Unmodified programs from rdma-core and perftest, between two machines.
# shellcheck source=tests/lib/wire.sh
. "$(dirname "$0")/../lib/wire.sh"

ethernet() {
	ping -c 3 -i 0.2 -w 60 -s 3000 "$remote"
	if serving; then
		serve is_listening 5001 socat -u TCP-LISTEN:5001,reuseaddr "CREATE:$scratch/got"
		is "$(md5sum <"$scratch/got")" "$(hear sum)"
	else
		head -c 2M /dev/urandom >"$scratch/sent"
		connect socat -u "$scratch/sent" "TCP:$remote:5001"
		tell sum "$(md5sum <"$scratch/sent")"
	fi
}

# over_tcp CHECK COMMAND...: for rdma-core's pingpongs, whose servers report too.
over_tcp() {
	serve_or_connect is_listening 18515 "$@" -d "$device" -g "$gid_index" -n 50
	! serving || "$1" "$(<"$scratch/out")"
}

pingpong_program() { over_tcp check_pingpong "$@"; }

# Uses the link-local address, as RoCE version $1.
pingpong_ipv6() {
	find_gid 'fe80:*' "$1"
	pingpong_program ibv_rc_pingpong -c
}

check_success() { has "$1" '^success$'; }
xsrq_pingpong() { over_tcp check_success ibv_xsrq_pingpong; }

perftest() {
	serve_or_connect is_listening 18515 check_perftest "$1" -d "$device" -x "$gid_index" "${perftest_options[@]}" "${@:2}"
}

perftest_with_cm() { serve_or_connect cm_is_listening 18515 check_perftest "$@" -R -d "$device" "${perftest_options[@]}"; }

# rping_at ADDRESS_OF_THE_SERVER
rping_at() {
	if serving; then
		serve cm_is_listening 7174 rping -s -V -a "$1" -p 7174 -C 10 -S 3000
	else
		connect rping -c -V -v -a "$1" -p 7174 -C 10 -S 3000 >"$scratch/out"
		is "$(grep -c '^ping data' "$scratch/out")" 10
	fi
}
rping_ipv4() { if serving; then rping_at "$address"; else rping_at "$remote"; fi; }

# rping_on_link LINK PREFIX SUFFIX GID_PATTERN: gives both sides a new address on LINK.
rping_on_link() {
	local host=2
	! serving || host=1
	ip address add "$2$host$3" dev "$1"
	is_iwarp || await has_gid "$4"
	meet configured
	ping -c 1 -w 60 "${2}1"
	rping_at "${2}1"
	meet finished
	ip address del "$2$host$3" dev "$1"
}

rping_ipv6() { rping_on_link "$netdev" 2001:db8:: /64 ^2001:0db8; }

rping_vlan() {
	ip link add link "$netdev" name test7 up type vlan id 7
	rping_on_link test7 198.51.100. /24 ffff:c633:64
	ip link del test7
}

ucmatose_test() {
	if serving; then
		serve cm_is_listening 7471 ucmatose -b "$address" -c 4 -C 10 -S 1000
	else
		connect ucmatose -s "$remote" -c 4 -C 10 -S 1000 | tee "$scratch/out"
		has "$(<"$scratch/out")" 'return status 0'
	fi
}

# traffic_is_counted VERB COUNTER: `main` moves 200 messages of 64 KiB. The counters are in words.
traffic_is_counted() {
	local verb=$1 counter=$port/counters/$2 words
	if [[ $role == main ]]; then words=$(<"$counter"); fi
	perftest_with_cm "ib_${verb}_bw"
	[[ $role == peer ]] || (($(<"$counter") - words >= 200 * 65536 / 4)) || fail "$2 went from $words to $(<"$counter")"
}

atomic() {
	[[ $(ibv_devinfo -v -d "$device") != *ATOMIC_NONE* ]] || skip 'the device has no atomics on this machine'
	"$@"
}

await find_port
add_wire_case ethernet peer ethernet
in_both_roles rping rping_ipv4
add_wire_case rping_ipv6 peer rping_ipv6
add_wire_case rping_vlan peer rping_vlan
add_wire_case ucmatose peer ucmatose_test
for verb in send write read; do
	add_wire_case "${verb}_bw_with_cm" peer perftest_with_cm "ib_${verb}_bw"
done
add_wire_case traffic_is_counted_out peer traffic_is_counted write port_xmit_data
add_wire_case traffic_is_counted_in peer traffic_is_counted read port_rcv_data
if is_iwarp; then
	# Listening and calling are different code here.
	add_wire_case rping_ipv6_as_server main rping_ipv6
	add_wire_case rping_vlan_as_server main rping_vlan
	# Its server sends first, so the client must offer an RTR, which siw does not.
	add_wire_case ucmatose_as_server main ucmatose_test
	add_wire_case inline_writes peer perftest_with_cm ib_write_lat -s 64 -I 64
else
	in_both_roles rc_pingpong pingpong_program ibv_rc_pingpong -c
	add_wire_case rc_pingpong_ipv6 peer pingpong_ipv6 v2
	add_wire_case rc_pingpong_roce_v1 peer pingpong_ipv6 v1
	add_wire_case srq_pingpong peer pingpong_program ibv_srq_pingpong -c
	add_wire_case xsrq_pingpong peer xsrq_pingpong
	add_wire_case inline_writes peer perftest ib_write_lat -s 64 -I 64
	add_wire_case small_reads peer perftest ib_read_lat -s 64
	for verb in send write read; do
		add_wire_case "${verb}_bw" peer perftest "ib_${verb}_bw"
	done
	add_wire_case atomic_bw peer atomic perftest ib_atomic_bw
	add_wire_case atomic_bw_with_cm peer atomic perftest_with_cm ib_atomic_bw
fi
run_cases "$@"
