#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# NVMe and NFS over RDMA, the kernel's own clients of the driver.
# shellcheck source=tests/lib/wire.sh
. "$(dirname "$0")/../lib/wire.sh"
# shellcheck source=tests/lib/nvme.sh
. "$tests/lib/nvme.sh"
# shellcheck source=tests/lib/fio.sh
. "$tests/lib/fio.sh"

nvme_target() {
	start_nvme_target "$mebibytes"
	serve_until_done
	stop_nvme_target
}

# nvme_host [COMMAND...]: COMMAND runs while fio writes.
# shellcheck disable=SC2120 # It is optional.
nvme_host() {
	connect_nvme_host "$remote"
	if (($#)); then start_writing "$disk"; else write_and_verify "$disk"; fi
	(($# == 0)) || { "$@" && wait $!; }
	nvme disconnect --nqn test
	tell 'done'
}

has_received() { (($(<"$port/counters/port_rcv_data") >= $1)); }

# Firmware crashes when a quarter has been written, and nobody is told to do anything about it. Linux's target drops a
# listener with its device, unless it is on the wildcard address.
nvme_target_that_crashes() {
	local quarter=$(($(<"$port/counters/port_rcv_data") + (mebibytes << 20) / 4 / 4))
	address=0.0.0.0 start_nvme_target "$mebibytes"
	tell listening
	await has_received $quarter
	crash
	[[ ! -s $notes.$other_role.done ]] || fail 'the crash came too late'
	hear 'done' >/dev/null
	stop_nvme_target
}

nvme_host_that_crashes() { nvme_host crash; }

nfs_server() {
	modprobe -a nfsd rpcrdma
	mount -t tmpfs tmpfs "$scratch"
	mountpoint -q /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd
	exportfs -o rw,fsid=0,insecure,no_root_squash,no_subtree_check "$remote:$scratch"
	rpc.mountd --foreground --no-nfs-version 3 &
	rpc.nfsd --no-nfs-version 3 --rdma=20049 --grace-time 10 --lease-time 90 2
	echo Y >/proc/fs/nfsd/v4_end_grace || true
	serve_until_done
	rpc.nfsd 0
	exportfs -u "$remote:$scratch"
	umount -l "$scratch"
}

nfs_client() {
	modprobe -a nfsv4 rpcrdma
	mkdir "$scratch/mount"
	connect mount -t nfs -o vers=4.2,proto=rdma,port=20049 "$remote:/" "$scratch/mount"
	has "$(</proc/mounts)" "$scratch/mount .*proto=rdma"
	write_and_verify "$scratch/mount/file"
	umount "$scratch/mount"
	tell 'done'
}

in_both_roles nvme by_role nvme_target nvme_host
in_both_roles nfs by_role nfs_server nfs_client
if [[ ${QEDR_TEST_CONTROL-} ]]; then
	add_wire_case nvme_through_a_recovery_of_the_target main by_role nvme_target_that_crashes nvme_host
	add_wire_case nvme_through_a_recovery_of_the_host peer by_role nvme_target nvme_host_that_crashes
fi
run_cases "$@"
