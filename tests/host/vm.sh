#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# What scripts/vm promises to the scripts that call it.
# shellcheck source=tests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

script=$tests/../scripts/vm

# vm STATUS ARGUMENT...: leaves the outputs in $scratch/out and $scratch/err.
vm() {
	local status=0
	"$script" --driver rxe "${@:2}" >"$scratch/out" 2>"$scratch/err" || status=$?
	((status == $1)) || fail "expected the status $1, got $status: $(cat "$scratch"/{out,err})"
	left_nothing
}

# The tests have a PID namespace and a /tmp of their own, so all that is found here is theirs.
left_nothing() {
	if pgrep -ax 'qemu-system.*|qedsim' || compgen -G '/tmp/vm.*'; then fail 'that was left behind'; fi
}

status_output_arguments_and_share() {
	# shellcheck disable=SC2016 # These must arrive unexpanded.
	local arguments=('two words' '' "it's \"quoted\"" '$HOME `id` *' $'new\nline' --timeout é)
	echo in >"$scratch/in"
	vm 7 --timeout 120 --share "$scratch" -- bash -c '
		printf "<%s>" "$@"; echo complaint >&2
		ping -c1 192.0.2.1 >/tmp/a && id -u >/dev/shm/b && cat /mnt/share/in /dev/shm/b >/mnt/share/back
		sleep 1000 & exit 7' bash "${arguments[@]}"
	is "$(<"$scratch/out")" "$(printf '<%s>' "${arguments[@]}")"
	has "$(<"$scratch/err")" '^complaint$'
	is "$(<"$scratch/back")" $'in\n0'
}

time_runs_out() {
	vm 124 --driver c --provider c --timeout 3 -- sleep 1000
	has "$(<"$scratch/err")" QEDR-0906
}

kernel_warning_fails_the_run() {
	vm 125 --timeout 200 -- sh -c 'echo "<4>WARNING: from a test" >/dev/kmsg'
	has "$(<"$scratch/err")" QEDR-0907
}

failed_peer_fails_the_run() {
	vm 125 --timeout 300 --peer rxe --peer-run 'exit 3' -- ping -c1 -w60 192.0.2.2
	has "$(<"$scratch/out")" ' 1 received'
	has "$(<"$scratch/err")" QEDR-0910
}

interrupt() {
	local status=0
	env --default-signal=INT "$script" --driver c --provider c --timeout 200 -- sleep 1000 &
	await pgrep -x 'qemu-system.*'
	kill -INT $!
	wait $! || status=$?
	is $status 130
	left_nothing
}

bad_usage() {
	local line
	for line in '--driver ruby' '--timeout soon' '--share /nowhere' --peer '--peer-run true' '--iommu --atomics' true; do
		# shellcheck disable=SC2086 # A line is several arguments.
		vm 125 $line
		has "$(<"$scratch/err")" QEDR-0905
		is "$(<"$scratch/out")" ''
	done
}

add_cases bad_usage status_output_arguments_and_share time_runs_out kernel_warning_fails_the_run
add_cases failed_peer_fails_the_run interrupt
run_cases "$@"
