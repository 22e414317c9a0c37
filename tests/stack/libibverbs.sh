#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# The provider under other releases of libibverbs: forky's, which the build root has, and those in build/rdma-core.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
find_port

# under PREFIX COMMAND...
under() {
	export PATH=$1/bin:$PATH LD_LIBRARY_PATH=$1/lib:$1/lib/x86_64-linux-gnu
	has "$(ldd "$(command -v qedrctl)")" "libibverbs.so.1 => $1/"
	has "$(qedrctl doctor)" 'programs get .*/libqedr_rs-rdmav[0-9]+.so'
	"${@:2}"
}

selftests() {
	local name
	for name; do "$build/tests/verbs/$name"; done
}

for prefix in /opt/rdma-core-65/root/usr "$build"/rdma-core/*; do
	[[ $prefix != *\* ]] || continue
	[[ $prefix == /opt/* ]] && name=forky || name=release_${prefix##*/}
	add_case "${name}_rc_pingpong" under "$prefix" pingpong
	add_case "${name}_rc_pingpong_with_new_calls" under "$prefix" pingpong --events --new_send
	add_case "${name}_selftests" under "$prefix" selftests transfer builders cq_ex srq domains dmabuf
done
run_cases "$@"
