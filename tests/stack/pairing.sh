#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Unmodified programs from rdma-core and perftest, looped back on the port.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
find_port

# Without this, a provider that failed to load would leave libqedr to pass every test.
the_selected_provider_drives_the_device() {
	local refused=''
	"$build/tests/verbs/cq_ex" fields_of_a_receive || refused=1
	# Only libqedr lacks extended CQs.
	is "${RDMAV_DRIVERS:+ours}" "$([[ $refused ]] || echo ours)"
}

devinfo() {
	local output
	output=$(ibv_devinfo -v -d "$device")
	has "$output" 'state:\s+PORT_ACTIVE'
	has "$output" 'link_layer:\s+Ethernet'
	has "$output" 'vendor_id:\s+0x1077'
	has "$output" 'fw_ver:\s+[1-9][0-9]*(\.[0-9]+){3}'
	has "$output" "::ffff:$address, RoCE v2"
}

bandwidth() {
	local output
	output=$(set -e; looped 18515 "$1" -d "$device" -x "$gid_index" "${perftest_options[@]}")
	check_perftest "$output"
}

add_cases the_selected_provider_drives_the_device devinfo
add_case pingpong_polled pingpong
add_case pingpong_with_events pingpong -e
[[ ! ${RDMAV_DRIVERS-} ]] || add_case pingpong_with_ibv_wr pingpong -N
for program in ib_{send,write,read}_bw; do
	add_case "$program" bandwidth "$program"
done
run_cases "$@"
