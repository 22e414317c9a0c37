#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# What sysfs says of an adapter, and two adapters in one machine.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
find_port

sysfs() {
	local directory=/sys/class/infiniband/$device
	has "$device" '^qedr[0-9]+$'
	has "$(<"$directory/hw_rev")" '^0x[0-9a-f]+$'
	has "$(<"$directory/hca_type")" '^FastLinQ QL[0-9a-f]+ '"$(is_iwarp && echo iWARP || echo RoCE)\$"
	has "$(<"$directory/fw_ver")" '^[1-9][0-9]*(\.[0-9]+){3}$'
	is "$(cat "$directory"/device/infiniband_verbs/*/abi_version)" 8
	is_iwarp || is "$(<"$port/pkeys/0")" 0xffff
}

# Gives the second adapter an address, and leaves its name and PCI address in `second` and `slot`.
second_adapter_up() {
	local devices=(/sys/class/infiniband/*) interface
	((${#devices[@]} > 1)) || skip 'there is only one adapter'
	second=${devices[1]##*/} slot=$(basename "$(realpath "${devices[1]}/device")")
	interface=$(ls "${devices[1]}/device/net")
	ip address replace 203.0.113.1/24 dev "$interface"
	ip link set "$interface" up
	(QEDR_TEST_DEVICE=$second await find_port)
}

traffic() { QEDR_TEST_DEVICE=$1 "$build/tests/verbs/transfer" send write read; }

two_adapters_work_at_once() {
	second_adapter_up
	traffic "$second" &
	traffic "$device"
	wait $!
}

one_goes_and_comes_back() {
	second_adapter_up
	echo "$slot" >/sys/bus/pci/drivers/qede/unbind
	is "$(ls /sys/class/infiniband)" "$device"
	traffic "$device"
	echo "$slot" >/sys/bus/pci/drivers/qede/bind
	second_adapter_up
	traffic "$second"
}

a_recovery_brings_both_back_if_the_other_is_idle() {
	second_adapter_up
	crash
	await_return
	await test -e "/sys/class/infiniband/$second/ports/1"
	second_adapter_up
	traffic "$device"
	traffic "$second"
}

# The other's program runs until its device goes, which the reload brings about.
a_recovery_spares_the_other_if_that_is_in_use() {
	second_adapter_up
	QEDR_TEST_DEVICE=$second start_outlive "$scratch/log"
	dmesg --clear
	crash
	await has_logged QEDR-0016
	is "$(ls /sys/class/infiniband)" "$second"
	traffic "$second"
	kill -0 $!
	reload_driver
	wait $! || fail "$(<"$scratch/log")"
	traffic "$device"
}

add_cases sysfs two_adapters_work_at_once one_goes_and_comes_back
add_cases a_recovery_brings_both_back_if_the_other_is_idle a_recovery_spares_the_other_if_that_is_in_use
run_cases "$@"
