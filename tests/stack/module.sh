#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Loading and removing qedr_rs.ko. A kernel warning fails the whole guest, so no case looks for one.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"

has_no_device() { [[ ! $(ls /sys/class/infiniband) ]]; }

twenty_rounds_of_load_traffic_and_removal() {
	for _ in {1..20}; do
		rmmod qedr_rs
		has_no_device
		use_driver rust
		"$build/tests/verbs/transfer" scatter_and_gather
	done
}

beside_the_c_driver() {
	use_driver c
	echo 'qedr-rs test: beside the C driver' >/dev/kmsg
	if insmod "$module"; then fail 'both drivers loaded'; fi
	has "$(dmesg | sed -n '/beside the C driver/,$p')" 'QEDR-[0-9]{4}.*(rmmod|modprobe -r) qedr'
	"$build/tests/verbs/transfer" scatter_and_gather
	use_driver rust
}

# The program keeps its objects, its mappings and work in flight, and goes on ringing doorbells.
removal_under_a_running_program() {
	"$build/tests/stack/outlive" >"$scratch/log" &
	await grep -q running "$scratch/log"
	rmmod qedr_rs
	has_no_device
	wait $! || fail "$(<"$scratch/log")"
	use_driver rust
	pingpong
}

killed_program_leaves_nothing() {
	local before
	before=$(rdma resource show "$device")
	"$build/tests/stack/outlive" >"$scratch/log" &
	await grep -q running "$scratch/log"
	kill -KILL $!
	wait $! || true
	is "$(rdma resource show "$device")" "$before"
	pingpong
}

find_port
add_case twenty_rounds_of_load_traffic_and_removal
add_case beside_the_c_driver
add_case removal_under_a_running_program
add_case killed_program_leaves_nothing
run_cases "$@"
