#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# The verbs of kernel clients. The cases are in the module that is built from this directory.
#
# usage: verbs.sh [CASE...]    `bench` is not a test: it prints rows for `make bench`
#                              `failed_allocations` runs only when debug/sweep.sh names it
#                              `failed_cq` and `overlong_receive` run only when named, and need QEDR_TEST_CONTROL
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
parameters=/sys/module/kverbs/parameters

in_kernel() {
	local status=0
	echo "$1" >$parameters/run || status=1
	cat $parameters/run
	return $status
}

has_srq() { rdma resource show srq | grep -q .; }

# Has firmware report an overflow of the case's CQ.
failed_cq() {
	local handle
	in_kernel failed_cq &
	await has_srq
	handle=$(rdma -dd resource show cq | tr '\n' ' ' | grep -oP ' cqe 1022 .*?event_handle \K\w+')
	order event 10 "$handle"
	wait $!
}

overlong_receive() { order cqe length 65 && in_kernel overlong_receive; }

await find_port
insmod "$build/tests/kernel/kverbs.ko" device="$device" address="$address" \
	gid_index="${QEDR_TEST_GID_INDEX:-$gid_index}" || exit
trap 'rmmod kverbs' EXIT

if [[ $* == bench ]]; then
	in_kernel bench
else
	while read -r name only; do
		[[ $only == any || $only == "$protocol" ]] || continue
		case $name in
		bench) ;;
		failed_allocations) [[ $* != "$name" ]] || add_case "$name" in_kernel "$name" ;;
		failed_cq | overlong_receive) [[ $* != "$name" ]] || add_case "$name" ;;
		*) add_case "$name" in_kernel "$name" ;;
		esac
	done <$parameters/cases
	run_cases "$@"
fi
