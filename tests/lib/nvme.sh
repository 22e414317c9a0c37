# SPDX-License-Identifier: GPL-2.0 OR MIT
# shellcheck shell=bash disable=SC2154 # It is sourced after stack.sh.
# An NVMe target named "test" on port 4420 of the RDMA port's address.

nvmet=/sys/kernel/config/nvmet

# start_nvme_target MEBIBYTES
start_nvme_target() {
	modprobe nvmet-rdma
	mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
	mkdir -p $nvmet/subsystems/test/namespaces/1 $nvmet/ports/1
	truncate -s "$1M" "$scratch/disk"
	echo 1 >$nvmet/subsystems/test/attr_allow_any_host
	echo 1 >$nvmet/subsystems/test/namespaces/1/buffered_io
	echo -n "$scratch/disk" >$nvmet/subsystems/test/namespaces/1/device_path
	echo 1 >$nvmet/subsystems/test/namespaces/1/enable
	echo rdma >$nvmet/ports/1/addr_trtype
	echo ipv4 >$nvmet/ports/1/addr_adrfam
	echo "$address" >$nvmet/ports/1/addr_traddr
	echo 4420 >$nvmet/ports/1/addr_trsvcid
	ln -s $nvmet/subsystems/test $nvmet/ports/1/subsystems/test
}

stop_nvme_target() {
	rm $nvmet/ports/1/subsystems/test
	rmdir $nvmet/ports/1 $nvmet/subsystems/test{/namespaces/1,}
}

# Sets disk to the block device that a host has for the target.
find_disk() {
	local subsystem
	subsystem=$(grep -lsx test /sys/class/nvme-subsystem/*/subsysnqn) &&
		disk=$(compgen -G "${subsystem%/*}/nvme*n1") && disk=/dev/${disk##*/} && [[ -b $disk ]]
}

# connect_nvme_host ADDRESS: for tests between two machines. Sets disk.
connect_nvme_host() {
	modprobe nvme-rdma
	connect nvme connect --transport rdma --traddr "$1" --trsvcid 4420 --nqn test --keep-alive-tmo 120 --queue-size 32
	await find_disk
}
