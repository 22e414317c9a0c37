#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Brings about each fault that `qedrctl doctor` knows. The cases `iwarp_*` and `*_mode` need an adapter that is set up so, and
# `two_*` a second adapter.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"

# finds 'ID...' [PREFIX...]: doctor, run after PREFIX, reports those faults with their fixes, and no others.
# It looks at $adapter, or at all, and its text is left in $output.
finds() {
	local status=0
	output=$("${@:2}" qedrctl doctor ${adapter:+"$adapter"}) || status=$?
	echo "$output"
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
	has "$output" "^ok +connect +rdma_cm connects to $address"
	has "$(qedrctl doctor "$netdev")" "programs get .*/libqedr_rs-rdmav34.so"
	qedrctl doctor --json "$device" | python3 -c 'import json, sys; assert json.load(sys.stdin)["ready"] is True'
}

no_adapter() { finds QEDR-0401 hiding /sys/bus/pci/devices "$scratch"; }
no_firmware() { finds QEDR-0404 hiding /lib/firmware/qed "$scratch"; }
wrong_provider() { finds QEDR-0411 env -u RDMAV_DRIVERS; }
cannot_open() { finds QEDR-0410 hiding /dev/infiniband "$scratch"; }

# limited BYTES COMMAND...: root is exempt from the limit only by its capability.
limited() { prlimit --memlock="$1" setpriv --bounding-set -ipc_lock "${@:2}"; }

low_locked_memory_limit() {
	finds '' limited 8388608
	has "$output" 'Advice: QEDR-0414: .*LimitMEMLOCK'
	limited 8388608 qedrctl doctor --json | python3 -c 'import json, sys
report = json.load(sys.stdin)
check, = (it for it in report["checks"] if it["check"] == "memlock")
assert report["ready"] and check["ok"] and "id" not in check and check["advice"]["id"] == "QEDR-0414"'
	finds QEDR-0414 limited 4096
}

connections_fail() {
	finds QEDR-0419 hiding /dev/infiniband/rdma_cm /dev/null
	order command fail register_mr
	finds QEDR-0419
	order cqe status 5
	finds QEDR-0419
	finds ''
}

link_down() {
	find_port
	order link down
	await port_is DOWN
	finds QEDR-0412
	order link up
	await find_port
}

no_address() {
	find_port
	ip address del "$address/24" dev "$netdev"
	finds QEDR-0413
	ip link add link "$netdev" name tagged type vlan id 7
	ip link set tagged up
	ip address add 198.51.100.1/24 dev tagged
	finds ''
	has "$output" 'rdma_cm connects to 198.51.100.1'
	ip link del tagged
	ip address add "$address/24" dev "$netdev"
}

no_gid() {
	find_port
	ip address del "$address/24" dev "$netdev"
	await lacks_gid ffff:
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

# The other adapter is in use, so the driver does not add this one again.
device_lost_in_a_recovery() {
	local adapter
	find_port
	adapter=$(pci_function)
	ip address flush dev eth1
	give_address eth1 203.0.113.1
	await is_active eth1
	QEDR_TEST_DEVICE=$(ls /sys/class/net/eth1/device/infiniband) start_outlive "$scratch/log"
	crash
	await has_logged QEDR-0016
	finds QEDR-0409
	reload_driver
	finds ''
	ip address flush dev eth1
}

qede_not_bound() {
	use_driver rust
	pci_function >/sys/bus/pci/drivers/qede/unbind
	finds QEDR-0408
}

# The namespace `inside` lasts as long as the case.
add_namespace() {
	[[ -e /sys/class/net/eth1 ]] || skip 'there is only one adapter'
	trap 'ip netns delete inside; await eval "test -e /sys/class/net/eth1 && rdma system set netns shared"' EXIT
	ip netns add inside
}

inside() { ip netns exec inside "$@"; }

# give_address INTERFACE ADDRESS [PREFIX...]: waits for the GID too.
give_address() {
	local gid
	# shellcheck disable=SC2086 # One word for each byte.
	printf -v gid 'ffff:%02x%02x:%02x%02x' ${2//./ }
	"${@:3}" ip address add "$2/24" dev "$1"
	"${@:3}" ip link set "$1" up
	await "${@:3}" sh -c "grep -qs $gid /sys/class/infiniband/*/ports/1/gids/?"
}

is_active() { [[ $("${@:2}" rdma link) =~ ACTIVE[^$'\n']*netdev\ $1 ]]; }

exclusive_namespace() {
	await rdma system set netns exclusive
	add_namespace
	finds QEDR-0418 inside
	rdma dev set "$(ls /sys/class/net/eth1/device/infiniband)" netns inside
	ip link set eth1 netns inside
	give_address eth1 203.0.113.1 inside
	await is_active eth1 inside
	finds '' inside
	has "$output" 'connects to 203.0.113.1'
	finds ''
	has "$output" 'connects to 192.0.2.1'
	adapter=$(basename "$(realpath /sys/class/net/eth0/device)") finds QEDR-0418 inside
}

# The port's first GID is from an address outside.
shared_namespace() {
	add_namespace
	modprobe 8021q
	ip link add link eth0 name eth0.5 type vlan id 5
	ip link set eth0.5 netns inside
	give_address eth0.5 198.51.100.1 inside
	finds '' inside
	has "$output" 'connects to 198.51.100.1'
}

remove_bond() {
	ip link delete bond0
	ip link set eth1 down
	give_address eth0 192.0.2.1
	await find_port
}

# add_bond MODE
add_bond() {
	[[ -e /sys/class/net/eth1 ]] || skip 'there is only one adapter'
	modprobe bonding max_bonds=0
	ip link add bond0 type bond mode "$1" miimon 100
	trap remove_bond EXIT
	ip address flush dev eth0
	for netdev in eth0 eth1; do
		ip link set $netdev down
		ip link set $netdev master bond0
	done
	ip link set bond0 up
	await is_active eth0
	await is_active eth1
}

has_bond_gid() { grep -qs ffff:c633 "/sys/class/net/$1"/device/infiniband/*/ports/1/gids/?; }

active_backup_bond() {
	add_bond active-backup
	finds 'QEDR-0413 QEDR-0413'
	modprobe 8021q
	ip link add link bond0 name bond0.5 type vlan id 5
	give_address bond0.5 198.51.100.1
	for netdev in eth0 eth1; do
		await ip link set bond0 type bond active_slave $netdev
		await has_bond_gid $netdev
		finds ''
		has "$output" "stands by in bond0, whose GIDs go to $netdev"
		has "$output" 'connects to 198.51.100.1'
	done
}

load_balancing_bond() {
	add_bond balance-xor
	give_address bond0 198.51.100.1
	await has_bond_gid eth0
	await has_bond_gid eth1
	finds ''
	is "$(grep -c '^ok  *connect' <<<"$output")" 2
}

# Without the log, the mode cannot be told.
in_mode() {
	finds "$1"
	finds QEDR-0409 hiding /dev/kmsg /dev/null
	sysctl -q kernel.dmesg_restrict=1
	finds QEDR-0409 as_nobody
}

for name in ready no_adapter no_firmware wrong_provider cannot_open low_locked_memory_limit connections_fail link_down \
	no_gid c_driver no_driver unfit_kernel qede_not_bound; do
	add_case "roce_$name" $name
done
for name in device_lost_in_a_recovery exclusive_namespace shared_namespace active_backup_bond load_balancing_bond; do
	add_case "two_$name" $name
done
for name in ready wrong_provider link_down no_address; do
	add_case "iwarp_$name" $name
done
add_case ethernet_mode in_mode QEDR-0402
run_cases "$@"
