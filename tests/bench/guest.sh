#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Runs in a guest that was booted with --icount. Prints a line for each row:
# STACK TAB TITLE TAB INSTRUCTIONS [TAB LOCKED/FENCES/STORES]
#
# usage: guest.sh STACK GROUP...
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
set -euo pipefail

measure() {
	case $1 in
	data) "$build/tests/bench/data" "$tests/bench/shapes.txt" ;;
	control)
		echo 128 >/proc/sys/vm/nr_hugepages
		"$build/tests/bench/control" || return
		echo 0 >/proc/sys/vm/nr_hugepages
		;;
	life) "$build/tests/bench/life" ;;
	kernel) "$tests/kernel/verbs.sh" bench ;;
	growth) "$build/tests/bench/data" "$tests/bench/shapes.txt" growth && "$build/tests/bench/control" growth ;;
	esac
}

# The C driver takes the Ethernet address for a connection to itself from lo.
find_port
if is_iwarp && [[ -d /sys/module/qedr ]]; then ip link set lo address "$(<"/sys/class/net/$netdev/address")"; fi

# A group that fails does not cost the results of the others.
status=0
for group in "${@:2}"; do
	measure "$group" | sed -u "s/^/$1\t/" || status=1
done
exit $status
