#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# For an adapter in iWARP mode, with qedr_rs.ko loaded.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"

is_declined_with_a_message() {
	has "$(dmesg)" 'QEDR-[0-9]{4}.*iWARP'
	is "$(ls /sys/class/infiniband)" ''
	rmmod qedr_rs
	insmod "$module"
}

add_case is_declined_with_a_message
run_cases "$@"
