#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# The newest rustc in backports builds the kernel's Rust metadata, and then the module and the sample without a warning.
# shellcheck source=tests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
# shellcheck source=scripts/lib/common.sh
. "$tests/../scripts/lib/common.sh"
# shellcheck source=scripts/lib/kernel.sh
. "$tests/../scripts/lib/kernel.sh"

"$tests/../scripts/add-on" rustc || exit
old=$(rustc --version) prefix=/opt/rustc-newest/usr release=$(</etc/qedr-kernel-release) tree=/opt/rustc-newest/obj
export PATH=$prefix/bin:$PATH LD_LIBRARY_PATH=$prefix/lib/x86_64-linux-gnu MAKEFLAGS=''

need_a_newer_rustc() { [[ $(rustc --version) != "$old" ]] || skip "backports had nothing newer than $old"; }

prepares() {
	need_a_newer_rustc
	echo "# $(rustc --version)"
	make_metadata "$release" "/usr/src/linux-headers-$release" /opt/linux/src $tree
	is "$(setting $tree RUSTC_VERSION_TEXT)" "$(rustc --version)"
}

# builds DIRECTORY OBJECT: the running kernel's symbols have other names, so nothing is linked against those.
builds() {
	need_a_newer_rustc
	# shellcheck disable=SC2046 # One word for each.
	make -s -j"$(nproc)" -C $tree $(kernel_flags "$release" $tree) M="$(realpath "$1")" MO="$scratch" KRUSTFLAGS=-Dwarnings "$2" \
		2>&1 | tee "$scratch/log"
	is "$(<"$scratch/log")" ''
}

add_case prepares
add_case module builds "$tests/.." qedr_rs.o
add_case sample builds "$tests/../samples/rdma_null" rust_rdma_null.o
run_cases "$@"
