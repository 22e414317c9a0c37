#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Judges what earlier suites left in build/logs: the capture of one, and the adapters' counters of others.
#
# usage: wire.sh capture|iwarp-capture DIRECTORY | wire.sh bytes DIRECTORY MEBIBYTES [lossy]
# shellcheck source=tests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
directory=$2

# tshark would guess that the 4- and 8-byte sends of `perftest -R` are RPC-over-RDMA headers, cut short.
dissect() {
	tshark -r "$directory/wire.pcap" -n --disable-heuristic rpcrdma_infiniband --disable-heuristic rpcrdma_iwarp "$@"
}

frames() { dissect -Y "$1" -T fields -e "${2:-frame.number}" | sort -u; }

no_frame_is_malformed() { is "$(frames _ws.malformed | head)" ''; }

every_operation_is_there() {
	local found opcode
	found=$(frames infiniband infiniband.bth.opcode)
	# SEND, WRITE and READ responses as first, middle, last and only; READ request; the two ACKs; fetch and add; and CM.
	for opcode in 0 1 2 4 6 7 8 10 12 13 14 15 16 17 18 20 100; do
		has "$found" "^$opcode\$"
	done
}

every_iwarp_message_is_there() {
	local found opcode
	found=$(frames iwarp_rdma iwarp_rdma.opcode)
	# Write, read request, read response, send, and send with invalidate.
	for opcode in 0 1 2 3 4; do
		has "$found" "\b0x0*$opcode\b"
	done
}

every_crc_is_good() {
	local checks
	checks=$(dissect -Y iwarp_mpa.fpdu -O iwarp_mpa | grep -oE '(Good|Bad) CRC32' | sort -u)
	is "$checks" 'Good CRC32'
}

has_frame() { [[ $(frames "$1") ]]; }
is_there() { has_frame "infiniband && $1"; }

counter() { awk -v name="$1" '$1 == name { value = $2 } END { print value }' "$directory/stats"; }
at_least() { (($(counter "$1") >= $2)) || fail "$1 is $(counter "$1"), and should be at least $2"; }

case $1 in
capture)
	add_case no_frame_is_malformed
	add_case every_operation_is_there
	add_case roce_v1 is_there 'eth.type == 0x8915'
	add_case roce_v2_over_ipv6 is_there ipv6
	add_case roce_in_a_vlan is_there 'vlan.id == 7'
	add_case enhanced_direct_push at_least enhanced_pushes 1
	;;
iwarp-capture)
	add_cases no_frame_is_malformed every_iwarp_message_is_there every_crc_is_good
	add_case iwarp_over_ipv6 has_frame 'iwarp_rdma && ipv6'
	add_case iwarp_in_a_vlan has_frame 'iwarp_rdma && vlan.id == 7'
	;;
bytes)
	add_case data_went_out at_least rdma_tx_bytes $(($3 << 20))
	add_case data_came_in at_least rdma_rx_bytes $(($3 << 20))
	[[ ! ${4-} ]] || add_case frames_were_lost at_least dropped_frames 1
	[[ ! ${4-} ]] || add_case frames_were_sent_again at_least retransmissions 1
	;;
esac
# shellcheck disable=SC2119 # All cases.
run_cases
