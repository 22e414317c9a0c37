#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Boots a copy of /mnt/pristine once for each step in steps.sh. The adapter is the packaged qedsim, started as its
# manual says. The consoles stay in build/logs/install.
#
# On an emulated CPU the compilers need hours. So without KVM the packages are first installed natively in a copy of that
# root, and the guest's DKMS takes the module from there.
# shellcheck source=tests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
# shellcheck source=scripts/lib/boot.sh
. "$tests/../scripts/lib/boot.sh"
logs=$build/logs/install release=$(</etc/qedr-kernel-release)
kernel=/lib/modules/$release/vmlinuz

compile_natively() {
	local root=$scratch/root
	mount -t tmpfs tmpfs "$scratch"
	mkdir "$scratch"/{upper,work,root}
	mount -t overlay -o "lowerdir=/mnt/pristine,upperdir=$scratch/upper,workdir=$scratch/work" overlay "$root"
	mount --rbind /dev "$root/dev"
	mount --rbind /proc "$root/proc"
	mount --bind /mnt/pristine/root "$root/root"
	env -i PATH=/usr/sbin:/usr/bin chroot "$root" /root/steps.sh compile_the_module
	umount --lazy "$scratch"
}

prepare() {
	rm -rf "$logs"
	mkdir -p "$logs"
	dpkg-deb -x "$build"/deb/qedsim_*.deb /tmp/qedsim
	"$tests/../scripts/guest/make-initramfs" "$release" /tmp/initramfs "$tests/install/initramfs-init" virtio_blk ext4
	mount -t tmpfs tmpfs /mnt/pristine/root
	cp "$build"/deb/*.deb "$tests/install/steps.sh" /mnt/pristine/root
	kvm_works "$kernel" || compile_natively
	mke2fs -q -t ext4 -O ^has_journal -d /mnt/pristine "$logs/disk" 8G
}

step() {
	# On a busy host without KVM, Linux now and then hangs while it starts a second CPU.
	local console=$logs/$1 machine=(-accel tcg -cpu 'Haswell-v4,check=off' -smp 1)
	! kvm_works "$kernel" || machine=(-accel kvm -cpu host -smp 2)
	cd "$scratch"
	/tmp/qedsim/usr/bin/qedsim --socket adapter.sock --mac 02:00:00:00:02:01 &
	await test -S adapter.sock
	timeout 3600 qemu-system-x86_64 "${machine[@]}" -nodefaults -display none -no-reboot -serial "file:$console" \
		-M q35,memory-backend=ram -object memory-backend-memfd,id=ram,size=6G,share=on \
		-device pcie-root-port,id=rp,chassis=1 \
		-device '{"driver":"vfio-user-pci","bus":"rp","x-no-posted-writes":true,"socket":{"type":"unix","path":"adapter.sock"}}' \
		-drive "file=$logs/disk,if=virtio,format=raw,cache=unsafe" -kernel "$kernel" -initrd /tmp/initramfs \
		-append "console=ttyS0 loglevel=5 panic=-1 oops=panic mitigations=off no_timer_check systemd.show_status=false
			systemd.run=\"/root/steps.sh $1\" systemd.run_success_action=reboot systemd.run_failure_action=reboot"
	wait $!
	tail -n 40 "$console"
	grep -aq "$1 has passed" "$console"
	if grep -aE 'WARNING:|BUG:|Oops' "$console"; then fail 'the kernel warned'; fi
}

trap 'rm -f "$logs/disk"' EXIT
add_case prepare
for name in install_the_packages use_them use_and_remove_them use_the_c_stack_again; do add_case $name step $name; done
run_cases
