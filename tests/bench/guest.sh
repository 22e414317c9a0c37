#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Runs in a guest that was booted with --icount, on the C stack. Prints a line for each stack and row:
# STACK TAB TITLE TAB INSTRUCTIONS [TAB LOCKED/FENCES/STORES]
#
# usage: guest.sh DRIVER GROUP...    DRIVER is the one to put under our provider
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
set -euo pipefail

measure() {
	case $1 in
	data) "$build/tests/bench/data" ;;
	control)
		echo 128 >/proc/sys/vm/nr_hugepages
		"$build/tests/bench/control"
		echo 0 >/proc/sys/vm/nr_hugepages
		;;
	kernel) "$tests/kernel/verbs.sh" bench ;;
	growth) "$build/tests/bench/data" growth && "$build/tests/bench/control" growth ;;
	esac
}

for stack in c rust; do
	use_driver "${stack/rust/$1}"
	use_provider $stack
	for group in "${@:2}"; do
		measure "$group" | sed "s/^/$stack\t/"
	done
done
