#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# The verbs of kernel clients. The cases are in the module that is built from this directory.
#
# usage: verbs.sh [CASE...]    `bench` is not a test: it prints rows for `make bench`
#                              `failed_allocations` runs only when debug/sweep.sh names it
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
parameters=/sys/module/kverbs/parameters

in_kernel() {
	local status=0
	echo "$1" >$parameters/run || status=1
	cat $parameters/run
	return $status
}

await find_port
insmod "$build/tests/kernel/kverbs.ko" device="$device" gid_index="$gid_index" || exit
trap 'rmmod kverbs' EXIT

if [[ $* == bench ]]; then
	in_kernel bench
else
	while read -r name; do
		[[ $name == bench || ($name == failed_allocations && $* != "$name") ]] || add_case "$name" in_kernel "$name"
	done <$parameters/cases
	run_cases "$@"
fi
