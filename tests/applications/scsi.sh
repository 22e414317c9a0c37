#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# iSER and SRP with the kernel's target. The initiator's cable is pulled while fio writes, until the connection has failed.
# shellcheck source=tests/lib/wire.sh
. "$(dirname "$0")/../lib/wire.sh"
# shellcheck source=tests/lib/fio.sh
. "$tests/lib/fio.sh"

config=/sys/kernel/config/target
store=$config/core/rd_mcp_0/test
iqn=iqn.2001-04.com.example:test

# add_lun PORTAL_GROUP
add_lun() {
	mkdir -p $store "$1/lun/lun_0"
	echo "rd_pages=$((mebibytes << 8))" >$store/control
	echo 1 >$store/enable
	ln -s $store "$1/lun/lun_0/disk"
}

# remove_lun PORTAL_GROUP
remove_lun() {
	rm "$1/lun/lun_0/disk"
	rmdir "$1/lun/lun_0" "$1" "${1%/*}" $store
}

load_target() {
	modprobe -a target_core_mod "$@"
	mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
}

find_scsi_disk() {
	local vendor
	vendor=$(grep -ls LIO-ORG /sys/block/sd*/device/vendor) && disk=/dev/$(cut -d / -f 4 <<<"$vendor") && [[ -b $disk ]]
}

# write_across_a_flap LOG_TEXT: the kernel logs that when it has lost the connection.
write_across_a_flap() {
	await find_scsi_disk
	dmesg --clear
	start_writing "$disk"
	order link down
	await has_logged "$1"
	order link up
	wait $!
}

iser_target() {
	local group=$config/iscsi/$iqn/tpgt_1
	load_target iscsi_target_mod ib_isert
	mkdir -p "$group/np/$address:3260"
	add_lun $group
	echo 1 >"$group/np/$address:3260/iser"
	echo 0 | tee $group/attrib/{authentication,demo_mode_write_protect}
	echo 1 | tee $group/attrib/generate_node_acls $group/enable
	serve_until_done
	echo 0 >$group/enable
	rmdir "$group/np/$address:3260"
	remove_lun $group
}

iser_initiator() {
	local node=(iscsiadm --mode node --targetname "$iqn" --portal "$remote" --interface iser)
	modprobe -a ib_iser sd_mod
	mkdir -p /etc/iscsi /run/lock
	echo InitiatorName=iqn.2001-04.com.example:initiator >/etc/iscsi/initiatorname.iscsi
	# It signals its whole process group when it ends.
	setsid iscsid --foreground &
	"${node[@]}" --op new
	connect "${node[@]}" --login
	has "$(iscsiadm --mode session)" '^iser:'
	write_across_a_flap 'detected conn error'
	"${node[@]}" --logout
	tell 'done'
}

srp_target() {
	local gid guid group
	gid=$(<"$port/gids/0")
	group=$config/srpt/${gid:20}/tpgt_1
	load_target ib_srpt
	# With rdma_cm, the target names a session by its own address.
	mkdir -p "$group/acls/$address/lun_0"
	add_lun "$group"
	ln -s "$group/lun/lun_0" "$group/acls/$address/lun_0/disk"
	echo 1 >"$group/enable"
	echo 5555 >$config/srpt/discovery_auth/rdma_cm_port
	guid=$(</sys/module/ib_srpt/parameters/srpt_service_guid)
	tell guid "${guid#0x}"
	serve_until_done
	echo 0 | tee "$group/enable" $config/srpt/discovery_auth/rdma_cm_port
	rm "$group/acls/$address/lun_0/disk"
	rmdir "$group/acls/$address"{/lun_0,}
	remove_lun "$group"
}

srp_initiator() {
	local guid
	modprobe sd_mod
	modprobe ib_srp fast_io_fail_tmo=off reconnect_delay=5
	guid=$(hear guid)
	connect tee "/sys/class/infiniband_srp/srp-$device-1/add_target" <<<"id_ext=$guid,ioc_guid=$guid,dest=$remote:5555"
	write_across_a_flap 'ib_srp: failed'
	echo 1 >"$(compgen -G '/sys/class/srp_remote_ports/*/delete')"
	tell 'done'
}

await find_port
add_wire_case iser peer by_role iser_target iser_initiator
add_wire_case srp peer by_role srp_target srp_initiator
run_cases "$@"
