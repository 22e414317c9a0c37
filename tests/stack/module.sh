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

overrun_cqe_has_exact_limits() {
	local value
	rmmod qedr_rs
	for value in 0 8388224; do
		if insmod "$module" overrun_cqe=$value; then fail "overrun_cqe=$value was taken"; fi
		has "$(dmesg | grep QEDR-0005 | tail -n 1)" "QEDR-0005: overrun_cqe=$value is not from 1 to 8388223\$"
	done
	for value in 1 8388223; do
		insmod "$module" overrun_cqe=$value
		is "$(</sys/module/qedr_rs/parameters/overrun_cqe)" $value
		rmmod qedr_rs
	done
	use_driver rust
}

# flags_are LARGE_PAGES MEMORY_WINDOWS ARGUMENT...
flags_are() {
	local parameters=/sys/module/qedr_rs/parameters windows=0
	reload_driver "${@:3}"
	is "$(<$parameters/large_pages) $(<$parameters/memory_windows)" "$1 $2"
	[[ $2 == N ]] || windows='[1-9][0-9]*'
	has "$(ibv_devinfo -v -d "$device")" "max_mw:\s+$windows\$"
}

booleans_are_the_kernels() {
	flags_are Y Y large_pages memory_windows
	flags_are Y N large_pages=on memory_windows=y memory_windows=off
	flags_are N Y large_pages=n memory_windows=1
	flags_are N N
	is "$(modinfo -F parm "$module" | grep -cE '^(large_pages|memory_windows):.+ \(bool\)$')" 2
}

find_port
add_cases twenty_rounds_of_load_traffic_and_removal overrun_cqe_has_exact_limits booleans_are_the_kernels
add_cases beside_the_c_driver
run_cases "$@"
