#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# The port's `counters` directory, and Prometheus' node exporter. wire/programs.sh counts RDMA traffic.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
find_port

# Nobody answers, so each of these is one frame of 1,042 bytes.
send_frames() {
	local absent=${address%.*}.77
	ip neighbour replace "$absent" lladdr 02:00:00:00:02:4d dev "$netdev"
	ping -q -c "$1" -i 0.01 -W 0.1 -s 1000 "$absent" || true
	ip neighbour del "$absent" dev "$netdev"
}

frames_are_counted() {
	local packets words
	packets=$(<"$port/counters/unicast_xmit_packets") words=$(<"$port/counters/port_xmit_data")
	send_frames 20
	is $(($(<"$port/counters/unicast_xmit_packets") - packets)) 20
	# The host sends a little of its own.
	is $((($(<"$port/counters/port_xmit_data") - words) * 4 / 1042)) 20
}

node_exporter() {
	local metrics
	send_frames 1
	prometheus-node-exporter --collector.disable-defaults --collector.infiniband --web.listen-address 127.0.0.1:9100 &
	await is_listening 9100
	metrics=$(busybox wget -qO - http://127.0.0.1:9100/metrics | grep infiniband)
	has "$metrics" '^node_scrape_collector_success.collector="infiniband". 1$'
	has "$metrics" "^node_infiniband_port_data_transmitted_bytes_total.device=\"$device\",port=\"1\". [1-9]"
	has "$metrics" "^node_infiniband_state_id.device=\"$device\",port=\"1\". 4$"
}

add_cases frames_are_counted node_exporter
run_cases "$@"
