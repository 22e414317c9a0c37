# SPDX-License-Identifier: GPL-2.0 OR MIT
# shellcheck shell=bash
# Progress and error output for the scripts. Both go to standard error.

say() { printf '==> %s\n' "$*" >&2; }

# die ID TEXT...: ID is the message's number in messages.
die() {
	printf '%s: %s: %s\n' "${0##*/}" "$1" "${*:2}" >&2
	exit "${die_status:-1}"
}

# quietly LOG COMMAND...: runs COMMAND into LOG, and shows the end of LOG only if it fails.
quietly() {
	local log=$1
	shift
	"$@" >"$log" 2>&1 </dev/null && return
	tail -n 40 "$log" >&2
	die QEDR-0901 "'$1' failed; its output is in $log"
}
