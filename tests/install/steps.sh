#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Runs one of its functions, as a service of the guest. It sets no variable that libibverbs reads.
set -eEuxo pipefail
trap 'cat /var/lib/dkms/qedr-rs/*/build/make.log || true' ERR
cd /root
# rdma-core's udev rule renames qedr0 after its place on the bus, under either driver.
renamed=rocep1s0

await() {
	local deadline=$((SECONDS + 180))
	until "$@" &>/dev/null; do
		((SECONDS < deadline)) || return
		sleep 1
	done
}

is_listening() { [[ $(rdma resource show cm_id) == *LISTEN* ]]; }

# runs_on MODULE NAME: that module is loaded and not the other, its device has that name, and rping works.
runs_on() {
	local netdev device=/sys/class/infiniband/$2
	await test -e "$device" -a -e /dev/infiniband/rdma_cm
	udevadm settle
	[[ $(cd /sys/module && echo qedr*) == "$1" ]]
	netdev=$(ls "$device/device/net")
	ip address add 192.0.2.1/24 dev "$netdev"
	ip link set "$netdev" up
	await grep ACTIVE "$device/ports/1/state"
	timeout 120 rping -s -V -a 192.0.2.1 -C 10 &
	await is_listening
	[[ $(timeout 120 rping -c -V -v -a 192.0.2.1 -C 10 | grep -c '^ping data') == 10 ]]
	wait $!
}

# It fails unless programs get our provider.
is_ready() { qedrctl doctor; }

ours() { find /etc /usr /var/lib -path /var/lib/dpkg -prune -o \( -name '*qedr?rs*' -o -name 'qedrctl*' -o -name 'qedsim*' -o -name 'qedr.driver*' \) -print | sort; }

apt_install() { DEBIAN_FRONTEND=noninteractive apt-get -y --no-install-recommends install ./*.deb; }

# This one runs outside the guest: see boot.sh.
compile_the_module() {
	apt_install
	xz -dcf /lib/modules/*/updates/dkms/qedr_rs.ko* >compiled
}

install_the_packages() {
	runs_on qedr $renamed
	ours >before
	[[ ! -e compiled ]] || echo 'MAKE[0]="cp /root/compiled qedr_rs.ko"' >/etc/dkms/qedr-rs.conf
	apt_install
	rm -f /etc/dkms/qedr-rs.conf
}

use_them() {
	runs_on qedr_rs $renamed
	is_ready
	ln -s /dev/null /etc/udev/rules.d/60-rdma-persistent-naming.rules
}

use_and_remove_them() {
	runs_on qedr_rs qedr0
	is_ready
	apt-get -y remove qedr-rs-dkms libqedr-rs qedrctl qedsim
}

use_the_c_stack_again() {
	runs_on qedr qedr0
	ours | diff before -
	[[ ! $(dpkg-divert --list '*qedr*') ]]
	dpkg --verify ibverbs-providers | diff /dev/null -
}

"$1"
set +x
echo "$1 has passed"
