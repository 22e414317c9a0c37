#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# ib_write_bw with 64 KiB messages between two machines. The result is a KTAP comment.
# shellcheck source=tests/lib/wire.sh
. "$(dirname "$0")/../lib/wire.sh"

write_64_kib() {
	serve_or_connect is_listening 18515 check_perftest ib_write_bw -d "$device" -x "$gid_index" --CPU-freq --qp-timeout 20 --size 65536 \
		--tx-depth 16 --duration 12 --margin 2
	awk '$1 == 65536 { print "# MiB/s", $4 }' "$scratch/out"
}

add_wire_case write_64_kib peer write_64_kib
run_cases "$@"
