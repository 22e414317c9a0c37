#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Runs the cases about service levels on VLAN 7, where they become priorities.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"

await find_port
ip link add link "$netdev" name test7 up type vlan id 7 || exit
trap 'ip link del test7' EXIT
ip address add 198.51.100.1/24 dev test7
await find_gid '*ffff:c633:6401' v2
export QEDR_TEST_GID_INDEX=$gid_index

add_case user_qp "$build/tests/verbs/address" service_level
add_case kernel_qp "$tests/kernel/verbs.sh" connection_with_a_service_level
add_case qp1 "$tests/kernel/verbs.sh" datagram_with_a_service_level
add_case change_in_sqd "$build/tests/verbs/address" change_in_sqd_is_made_or_refused
run_cases "$@"
