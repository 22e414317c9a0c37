#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Loading and removing qedr_rs.ko. A kernel warning fails the whole guest, so no case looks for one.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"

twenty_rounds_of_load_traffic_and_removal() {
	for _ in {1..20}; do
		rmmod qedr_rs
		has_no_device
		use_driver rust
		check_traffic
	done
}

beside_the_c_driver() {
	use_driver c
	echo 'qedr-rs test: beside the C driver' >/dev/kmsg
	if insmod "$module"; then fail 'both drivers loaded'; fi
	has "$(dmesg | sed -n '/beside the C driver/,$p')" 'QEDR-[0-9]{4}.*(rmmod|modprobe -r) qedr'
	check_traffic
	use_driver rust
}

find_port
add_case twenty_rounds_of_load_traffic_and_removal
add_case beside_the_c_driver
run_cases "$@"
