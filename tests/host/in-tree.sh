#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# The driver, the sample and the selftests build in a Linux tree, and what is built there works.
# An overlay keeps the changes out of the build root's tree.
[[ ${QEDR_OWN_MOUNTS-} ]] || QEDR_OWN_MOUNTS=1 exec unshare --mount "$0" "$@"
# shellcheck source=tests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
cd "$tests/.." || exit
out=$build/logs/in-tree layers=$(mktemp -d)
mount -t tmpfs tmpfs "$layers" && mkdir "$layers"/{upper,work} &&
	mount -t overlay -o "lowerdir=/opt/linux,upperdir=$layers/upper,workdir=$layers/work" overlay /opt/linux || exit
rm -rf "$out" && mkdir -p "$out"

kbuild() {
	MAKEFLAGS='' make -s -j"$(nproc)" -C /opt/linux/obj CC=x86_64-linux-gnu-gcc-14 KERNELRELEASE="$(</etc/qedr-kernel-release)" "$@"
}

lays_it_in_once() {
	for _twice in 1 2; do scripts/into-linux /opt/linux/src; done
	is "$(cat /opt/linux/src/{drivers/infiniband/{Kconfig,hw/Makefile},tools/testing/selftests/Makefile} | grep -c qedr_rs)" 3
}

# Without vmlinux, modpost cannot check the symbols. Loading does. KBUILD_BUILTIN would ask for vmlinux, to make BTF.
modules_build() {
	local modules=(drivers/infiniband/hw/qedr_rs/qedr_rs.ko samples/rust/rdma_null/rust_rdma_null.ko)
	/opt/linux/src/scripts/config --file /opt/linux/obj/.config -m INFINIBAND_QEDR_RS -e SAMPLES -e SAMPLES_RUST \
		-m SAMPLE_RUST_RDMA_NULL -d MODULE_SIG_ALL
	kbuild olddefconfig
	kbuild KBUILD_BUILTIN= KBUILD_MODPOST_WARN=1 "${modules[@]}" 2>&1 | sed '/modpost:/d'
	cp "${modules[@]/#//opt/linux/obj/}" "$out"
}

selftests_build() {
	MAKEFLAGS='' make -s -j"$(nproc)" -C /opt/linux/src/tools/testing/selftests/drivers/qedr_rs OUTPUT="$out"
}

they_work() {
	scripts/vm --timeout 600 -- sh -ec "cd $out; rmmod qedr_rs; insmod qedr_rs.ko; ./verbs_transfer; ./abi_client_2016
		insmod rust_rdma_null.ko; test -e /sys/class/infiniband/null0"
}

add_cases lays_it_in_once modules_build selftests_build they_work
run_cases "$@"
