#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# The sample driver works without qed. `make sample` builds it.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
export QEDR_TEST_DEVICE=null0
sample=$build/sample/rust_rdma_null.ko

needs_only_the_core() { is "$(modinfo -F depends "$sample" | tr , '\n' | grep -v '^ib_' || true)" ''; }

serves_the_core() {
	insmod "$sample"
	await find_port
	is "$netdev $address" 'lo 127.0.0.1'
	has "$(rdma -dd resource show qp link null0/1 | xargs)" 'lqpn 1 type GSI state RTS.*receive_depth [1-9]'
	has "$(rdma resource show qp link null0/2 | xargs)" 'lqpn 1 type GSI state RTS'
	has "$(rdma statistic show link null0/2 | xargs)" 'qps_created 2 gids [1-9]'
	rmmod rust_rdma_null
}

serves_a_program() {
	insmod "$sample"
	await find_port
	"$build/tests/stack/null_client" "/dev/infiniband/$(ls "$port/../../device/infiniband_verbs")" "$gid_index"
	rmmod rust_rdma_null
}

serves_a_kernel_client() {
	insmod "$sample"
	"$tests/kernel/verbs.sh" 'drain_when_*'
	rmmod rust_rdma_null
}

add_case needs_only_the_core
add_case serves_the_core
add_case serves_a_program
add_case serves_a_kernel_client
run_cases "$@"
