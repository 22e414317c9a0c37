#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Each firmware command of each verb is late, fails, or is never answered. misfire.c judges the outcome.
# A lost command takes until qed gives up, and what firmware may still use stays pinned until the next boot.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
find_port
function=$(pci_function)

misfire=$build/tests/stack/misfire
mapfile -t targets < <("$misfire")

every_command_is_late() {
	"$misfire" late "${targets[@]}"
	check_traffic
}

# Firmware and driver may disagree afterwards, until the RDMA function is started anew.
failed() {
	local status=0
	"$misfire" fail "$1" || status=$?
	reload_driver
	check_traffic
	return $status
}

# After a lost command qed dumps the adapter's registers, which is slow, and has it recover.
auto_recover() { devlink health set "pci/$function" reporter fw_fatal auto_dump false auto_recover "$1"; }

# There may be no device, so the driver is loaded anew.
recover() {
	[[ ! -e $port ]] || note_device
	devlink health recover "pci/$function" reporter fw_fatal
	await_recovery
	reload_driver
	check_traffic
}

# The recovery is put off, so that firmware lives on with what it was not told to forget.
lost() {
	local status=0
	auto_recover false
	"$misfire" lose "$1" && check_traffic || status=$?
	recover
	return $status
}

lost_command_leads_to_a_recovery() {
	auto_recover true
	start_outlive "$scratch/log"
	note_device
	order command lose register_mr
	if check_traffic; then fail 'a region was registered'; fi
	await_return
	wait $! || fail "$(<"$scratch/log")"
	check_traffic
}

start_is_lost() {
	auto_recover false
	unload_driver
	order command lose func_init
	insmod "$module"
	has_no_device
	has "$(dmesg | grep -o 'QEDR-....' | tail -n 2 | xargs)" 'QEDR-0009 QEDR-0004'
	recover
}

stop_is_lost() {
	auto_recover false
	order command lose func_close
	unload_driver
	has "$(dmesg | grep QEDR- | tail -n 1)" 'QEDR-0009.*RDMA function'
	recover
}

kernel_doorbells_are_dropped() {
	order doorbells drop
	"$tests/kernel/verbs.sh" send_gathers_and_scatters
}

# A kernel client ignores the result, so the driver tries again itself.
kernel_deregistration_is_refused() {
	local counters=$port/hw_counters abandoned failures
	echo 0 >"$counters/lifespan"
	abandoned=$(<"$counters/abandoned_objects") failures=$(<"$counters/command_failures")
	order command fail deregister_mr
	"$tests/kernel/verbs.sh" send_gathers_and_scatters
	is "$(<"$counters/command_failures")" $((failures + 1))
	is "$(<"$counters/abandoned_objects")" "$abandoned"
}

add_cases every_command_is_late kernel_deregistration_is_refused kernel_doorbells_are_dropped
for target in "${targets[@]}"; do add_case "fail_$target" failed "$target"; done
add_case lost_command_leads_to_a_recovery
for target in "${targets[@]}"; do add_case "lose_$target" lost "$target"; done
add_cases start_is_lost stop_is_lost
run_cases "$@"
