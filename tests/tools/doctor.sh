#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Brings about each fault that `qedrctl doctor` knows. The cases `*_mode` need an adapter that is set up so.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"

# finds 'ID...' [PREFIX...]: doctor, run after PREFIX, reports those faults with their fixes, and no others.
finds() {
	local output status=0
	output=$("${@:2}" qedrctl doctor) || status=$?
	is "$(sed -n 's/^FAIL.*\(QEDR-....\):.*/\1/p' <<<"$output" | xargs)" "$1"
	is "$(grep -c '^ *Fix: .' <<<"$output")" "$(wc -w <<<"$1")"
	is $status "$([[ $1 ]] && echo 1 || echo 0)"
}

# hiding PATH WITH COMMAND...: runs COMMAND with a file or a directory replaced.
# shellcheck disable=SC2016 # The inner shell expands these.
hiding() { unshare --mount sh -c 'mount --bind "$1" "$0" && shift && exec "$@"' "$@"; }

as_nobody() { setpriv --reuid nobody --regid nogroup --clear-groups "$@"; }

ready() {
	find_port
	finds ''
	has "$(qedrctl doctor "$netdev")" "programs get .*/libqedr_rs-rdmav34.so"
	qedrctl doctor --json "$device" | python3 -c 'import json, sys; assert json.load(sys.stdin)["ready"] is True'
}

no_adapter() { finds QEDR-0401 hiding /sys/bus/pci/devices "$scratch"; }
no_firmware() { finds QEDR-0404 hiding /lib/firmware/qed "$scratch"; }
wrong_provider() { finds QEDR-0411 env -u RDMAV_DRIVERS; }
cannot_open() { finds QEDR-0410 hiding /dev/infiniband "$scratch"; }
low_locked_memory_limit() { finds QEDR-0414 prlimit --memlock=8388608; }

link_down() {
	find_port
	order link down
	await grep -q DOWN "$port/state"
	finds QEDR-0412
	order link up
	await find_port
}

no_gid() {
	find_port
	ip address del "$address/24" dev "$netdev"
	await eval '! has_gid ffff:'
	finds QEDR-0413
	ip address add "$address/24" dev "$netdev"
	await find_port
}

c_driver() {
	use_driver c
	finds QEDR-0406
}

no_driver() {
	unload_driver
	finds QEDR-0407
}

unfit_kernel() {
	unload_driver
	head -n 1000 /proc/kallsyms | grep -v rust >"$scratch/symbols" || true
	finds 'QEDR-0405 QEDR-0407' hiding /proc/kallsyms "$scratch/symbols"
	echo 6.12.0 >"$scratch/release"
	finds 'QEDR-0405 QEDR-0407' hiding /proc/sys/kernel/osrelease "$scratch/release"
}

device_lost_in_a_recovery() {
	use_driver rust
	devlink health set "pci/$(pci_function)" reporter fw_fatal auto_dump false
	order crash
	await_recovery
	finds QEDR-0409
	reload_driver
	finds ''
}

qede_not_bound() {
	use_driver rust
	pci_function >/sys/bus/pci/drivers/qede/unbind
	finds QEDR-0408
}

# Without the log, the mode cannot be told.
in_mode() {
	finds "$1"
	sysctl -q kernel.dmesg_restrict=1
	finds QEDR-0409 as_nobody
}

for name in ready no_adapter no_firmware wrong_provider cannot_open low_locked_memory_limit link_down no_gid c_driver \
	no_driver unfit_kernel device_lost_in_a_recovery qede_not_bound; do
	add_case "roce_$name" $name
done
add_case iwarp_mode in_mode QEDR-0403
add_case ethernet_mode in_mode QEDR-0402
run_cases "$@"
