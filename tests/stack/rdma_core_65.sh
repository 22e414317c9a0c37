#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# The provider for interface 65, under the rdma-core 65 that the build root has. `make provider-65` builds it.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
root=/opt/rdma-core-65/root/usr
export PATH=$root/bin:$PATH LD_LIBRARY_PATH=$root/lib/x86_64-linux-gnu
find_port

is_chosen() { has "$(qedrctl doctor)" 'programs get .*/libqedr_rs-rdmav65.so'; }

selftests() {
	local name
	for name; do "$build/tests/verbs/$name"; done
}

add_case is_chosen
add_case rc_pingpong pingpong
add_case rc_pingpong_with_new_calls pingpong --events --new_send
add_case selftests selftests transfer builders cq_ex srq domains dmabuf
run_cases "$@"
