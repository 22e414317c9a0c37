#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Where programs run: without privileges, in a container, on a VLAN, and on a bond. The bond needs a second wire, on eth1.
# shellcheck source=tests/lib/wire.sh
. "$(dirname "$0")/../lib/wire.sh"
# shellcheck source=tests/lib/fio.sh
. "$tests/lib/fio.sh"
# shellcheck source=tests/lib/nvme.sh
. "$tests/lib/nvme.sh"

[[ $role == main ]] && host=1 || host=2

has_listener() { "$@" rdma resource show cm_id | grep -q 'LISTEN.*:7174 '; }

# verified_rping SERVER_ADDRESS [PREFIX]...: PREFIX is a command that runs rping.
verified_rping() {
	local rping=(timeout 60 "${@:2}" rping -V -a "$1" -p 7174 -C 10 -S 3000)
	if serving; then
		"${rping[@]}" -s &
		await has_listener "${in_namespace[@]}"
		tell listening
		wait $!
	else
		is "$(connect "${rping[@]}" -c -v | grep -c '^ping data')" 10
	fi
	meet finished
}

as_nobody() {
	local server_address=$remote
	! serving || server_address=$address
	verified_rping "$server_address" prlimit --memlock=$((8 << 20)) setpriv --reuid nobody --regid nogroup --clear-groups
}

# container LINK_TYPE...
container() {
	local group=/sys/fs/cgroup/test in_namespace=(ip netns exec test) enter output
	mountpoint -q /sys/fs/cgroup || mount -t cgroup2 cgroup2 /sys/fs/cgroup
	echo +rdma >/sys/fs/cgroup/cgroup.subtree_control
	mkdir -p $group
	echo "$device hca_handle=2 hca_object=16" >$group/rdma.max
	enter=(sh -c "echo \$\$ >$group/cgroup.procs && exec \"\$@\"" sh "${in_namespace[@]}")
	await lacks_gid ffff:cb00:71
	ip netns add test
	trap 'ip -netns test link del inner; ip netns delete test' EXIT
	ip link add link "$netdev" name inner netns test type "$@"
	printf 'link set lo up\nlink set inner up\naddress add 203.0.113.%d/24 dev inner\n' "$host" | ip -netns test -batch -
	await has_gid ffff:cb00:71
	meet configured
	verified_rping 203.0.113.2 "${enter[@]}"

	if output=$("${enter[@]}" timeout 60 ibv_srq_pingpong -d "$device" -q 16 2>&1); then fail 'the limit did not hold'; fi
	has "$output" "Couldn't create QP\[1[0-5]\]"
	await grep -qx "$device hca_handle=0 hca_object=0 *" $group/rdma.current
}

# nvme_at ADDRESS COMMAND...: the host runs COMMAND while fio writes.
nvme_at() {
	if serving; then
		address=0.0.0.0 start_nvme_target "$mebibytes"
		tell listening
		"${@:2}"
		hear 'done' >/dev/null
		stop_nvme_target
	else
		connect_nvme_host "$1"
		start_writing "$disk"
		"${@:2}"
		wait $!
		nvme disconnect --nqn test
		tell 'done'
	fi
}

vlan() {
	ip link add link "$netdev" name test7 up type vlan id 7
	ip address add "198.51.100.$host/24" dev test7
	await has_gid ffff:c633:64
	meet configured
	nvme_at 198.51.100.2 true
	ip link del test7
}

is_active() { [[ $(</sys/class/net/bond0/bonding/active_slave) == "$1" ]]; }

# The cable is pulled at one end, as if a switch had failed, and so the other end loses its link too.
fail_over() {
	is_active eth0
	meet failing
	if serving; then ip link set eth0 down; else order link down; fi
	await is_active eth1
}

bond() {
	local slave
	modprobe bonding max_bonds=0
	ip link add bond0 up type bond mode active-backup miimon 100 primary eth0
	for slave in eth0 eth1; do
		ip link set $slave down
		ip link set $slave master bond0
	done
	ip address add "198.51.100.$host/24" dev bond0
	await is_active eth0
	await has_gid ffff:c633:64
	meet configured
	nvme_at 198.51.100.2 fail_over
	meet finished
	serving || order link up
	ip link del bond0
	ip link set eth0 up
	await find_port
}

await find_port
add_wire_case unprivileged peer as_nobody
add_wire_case container_on_ipvlan peer container ipvlan mode l2
add_wire_case container_on_macvlan peer container macvlan mode bridge
add_wire_case vlan peer vlan
add_wire_case bond peer bond
run_cases "$@"
