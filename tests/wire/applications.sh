#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# libfabric and qperf, between two machines.
# shellcheck source=tests/lib/wire.sh
. "$(dirname "$0")/../lib/wire.sh"

check_fabric() { has "$1" '^1m +10 +=10 '; }

# fabric ENDPOINT_TYPE: pingpongs of each of the usual sizes, with their data checked.
fabric() { serve_or_connect is_listening 47592 check_fabric fi_pingpong -p verbs -d "$device" -e "$1" -c -I 10; }

# The server serves any number of tests, until the test `quit`.
qperf_tests() {
	if serving; then
		serve is_listening 19765 env LD_PRELOAD="$build/tests/wire/listen_at_bind.so" qperf
	else
		connect qperf "$remote" --use_cm 1 --time 1 --timeout 60 --msg_size 4096 "$@" quit | tee "$scratch/out"
		is "$(grep -cE '^ +(bw|latency|msg_rate) += +[0-9.]*[1-9]' "$scratch/out")" $#
	fi
}

await find_port
add_wire_case fi_pingpong peer fabric msg
add_wire_case qperf peer qperf_tests rc_{bw,bi_bw,lat} rc_rdma_{read_bw,read_lat,write_bw,write_lat,write_poll_lat}
is_iwarp || add_wire_case qperf_atomics peer qperf_tests rc_{compare_swap,fetch_add}_mr ver_rc_{compare_swap,fetch_add}
run_cases "$@"
