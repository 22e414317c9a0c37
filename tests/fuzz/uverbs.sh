#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Sends QEDR_FUZZ_COMMANDS generated uverbs commands for each seed in QEDR_FUZZ_SEEDS. Odd seeds get large pages.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"

generate() {
	reload_driver memory_windows=1 large_pages=$(($1 % 2))
	"$build/tests/fuzz/generator" "$1" "${QEDR_FUZZ_COMMANDS:-6000}"
	reload_driver
}

for seed in ${QEDR_FUZZ_SEEDS:-1}; do add_case "seed_$seed" generate "$seed"; done
run_cases "$@"
