#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# The device goes, in each way that it can, under programs that hold its doorbells. outlive.c judges what they see.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
# shellcheck source=tests/lib/usage.sh
. "$tests/lib/usage.sh"
# shellcheck source=tests/lib/nvme.sh
. "$tests/lib/nvme.sh"
find_port

function=$(pci_function)
prefix=$(ip -o -4 address show dev "$netdev" | awk '{ print $4; exit }')
qede=/sys/bus/pci/drivers/qede

unbind() { echo "$function" >$qede/unbind; }
remove() { echo 1 >"/sys/bus/pci/devices/$function/remove"; }

# slot_power 0|1
slot_power() {
	local slot
	slot=$(grep -lsx "${function%.*}" /sys/bus/pci/slots/*/address) || skip 'the adapter is not in a hot-plug slot'
	echo "$1" >"${slot%/*}/power"
}
unplug() { slot_power 0 && [[ ! -e /sys/bus/pci/devices/$function ]]; }

configure() {
	ip address add "$prefix" dev "$netdev"
	ip link set "$netdev" up
	await find_port
}
bind() { echo "$function" >$qede/bind && configure; }
rescan() { echo 1 >/sys/bus/pci/rescan && configure; }
plug() { slot_power 1 && configure; }
rebind() { unbind && bind; }
# After the removal qed loads firmware again, which is no part of the time limit.
once_recovered() { await_recovery && "$1"; }

is_stopped() { [[ $(<"/proc/$1/stat") == *') T '* ]]; }

# under_load REMOVAL RETURN
under_load() {
	local index pids=() pinned took name=$device
	pinned=$(pinned_pages)
	for index in 0 1 2 3; do
		start_outlive "$scratch/$index"
		pids+=($!)
	done
	for index in 0 1; do
		kill -STOP "${pids[index]}"
		await is_stopped "${pids[index]}"
	done

	time_removal "$1"
	is "$(pinned_pages)" "$pinned"

	# The stopped programs still have their mappings when the device is back.
	$2
	is "$device" "$name"
	check_traffic
	kill -CONT "${pids[@]:0:2}"
	for index in 0 1 2 3; do wait "${pids[index]}" || fail "$(<"$scratch/$index")"; done
	"$build/tests/verbs/cm" connect_with_private_data_and_disconnect
	check_removal_time
}

# under_nvme REMOVAL RETURN: both ends of an NVMe connection are kernel clients of the device, and are busy.
under_nvme() {
	start_nvme_target 16
	modprobe nvme-rdma
	# With dead firmware, the host's removal waits for its commands to time out.
	echo 10 | tee /sys/module/nvme_core/parameters/{admin,io}_timeout
	nvme connect --transport rdma --traddr "$address" --trsvcid 4420 --nqn test --keep-alive-tmo 120 --queue-size 16
	await find_disk
	dd if="$disk" of=/dev/null iflag=direct bs=64k count=4
	while dd if="$disk" of=/dev/null iflag=direct bs=64k; do :; done &
	note_device
	$1
	has_gone
	nvme disconnect --nqn test
	wait $!
	stop_nvme_target
	$2
	check_traffic
}

deregistration_during_a_recovery() {
	local status=0
	note_device
	"$build/tests/stack/recovering" || status=$?
	await_return
	check_traffic
	return $status
}

add_case rmmod under_load unload_driver reload_driver
add_case unbind under_load unbind bind
add_case pci_remove under_load remove rescan
add_case rmmod_under_nvme under_nvme unload_driver reload_driver
add_case hot_unplug under_load unplug plug
add_case crash_and_return under_load crash await_return
add_case crash_and_reload under_load crash 'once_recovered reload_driver'
add_case crash_and_rebind under_load crash 'once_recovered rebind'
add_case deregistration_during_a_recovery
add_case crash_under_nvme under_nvme crash await_return
run_cases "$@"
