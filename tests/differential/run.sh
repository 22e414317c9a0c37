#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Runs the same programs on the C stack and on ours, and compares what the adapter was sent.
# both.sed and roce.sed list the differences that are meant. iWARP has none of its own.
#
# usage: run.sh roce|iwarp [CASE...]
# shellcheck source=tests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"

protocol=$1
logs=$build/logs/differential-$protocol
rules=$logs/differences.sed
mkdir -p "$logs"
{ [[ $protocol != roce ]] || cat "$tests/differential/roce.sed"; cat "$tests/differential/both.sed"; } >"$rules"

# These wait for each step before the next, so their traces repeat exactly. None destroys a QP in RESET: C qedr then
# leaks its number, and numbers all later QPs differently.
programs=(
	verbs/transfer
	'verbs/faults:write_without_the_right,error_state_flushes_both_queues_in_order'
	'verbs/notify:solicited_only,every_vector,one_event_for_each_arming'
	'verbs/srq:qps_take_turns_over_many_laps'
	'kernel/verbs:send_gathers_and_scatters,write_and_read_by_dma_key'
)
if [[ $protocol == roce ]]; then
	machine=--atomics
	programs+=(
		'verbs/states:send_queue_drains_and_resumes'
		'verbs/atomics:fetch_and_add,compare_and_swap'
		'abi/client_2016:maps_the_doorbells_and_writes'
		'kernel/verbs:atomic_operations'
		'stack/vlan:user_qp,kernel_qp'
		'verbs/xrc:write_and_read'
	)
else
	machine=--iwarp
	programs+=(verbs/cm)
fi

# On iWARP, C qedr takes the Ethernet address for a connection to itself from lo.
# shellcheck disable=SC2016 # The guest expands these.
record() {
	"$tests/../scripts/vm" --driver "$1" --provider "$1" "$machine" --timeout 600 --share "$logs" --sim "--trace /mnt/share/$1.trace" -- \
		bash -c 'ip link set lo address "$(</sys/class/net/eth0/address)" && exec tests/run "$@"' - "${programs[@]}"
}

# iWARP's second receive doorbell is joined to the first. When a connection is reset, the other end's driver moves its QP
# to the error state only if it is faster than firmware, so only the first such move counts.
without_races() {
	sed -zE 's/\n(doorbell rq_flags)/ \1/g' | awk '/ tcp_offload / { failed = 0 } !/ transition_to_state=2 / || !failed++'
}

# lines STACK KIND RULES: only addresses and handles are in hexadecimal. The Ethernet commands are qede's, and rdma_cm
# chooses TCP ports at random.
lines() {
	grep "^$2 " "$logs/$1.trace" | grep -v '^command eth_' | without_races |
		sed -E -e 's/=0x[0-9a-f]+| (local|remote)_port=[0-9]+//g' -f "$3"
}

# Each kind is compared apart, because the adapter may fetch a WQE before or after the next doorbell.
same() {
	[[ $(lines c "$1" "$rules") ]] || fail "the trace has no $1"
	diff -U 0 <(lines c "$1" "${2:-$rules}") <(lines rust "$1" "${2:-$rules}") | sed -n 1,12p
}

# Both halves of a program's QP and of a kernel client's, on VLAN 7 with service level 5.
service_level_is_the_vlan_priority() { is "$(grep -c "^command create_.* vlan_id=$((5 << 13 | 7))\b" "$logs/rust.trace")" 4; }

all_are_same() { same command "$1" && same wqe "$1" && same doorbell "$1"; }

every_listed_difference_is_real() {
	local number rule
	all_are_same "$rules"
	while IFS=: read -r number rule; do
		sed "${number}d" "$rules" >"$scratch/rules"
		if all_are_same "$scratch/rules" >/dev/null; then fail "nothing needs the rule $rule"; fi
	done < <(grep -nE '^[^#]' "$rules")
}

add_case programs_pass_on_the_c_stack record c
add_case programs_pass_on_ours record rust
add_case same_commands same command
add_case same_wqes same wqe
add_case same_doorbells same doorbell
[[ $protocol != roce ]] || add_case service_level_is_the_vlan_priority
add_case every_listed_difference_is_real
run_cases "${@:2}"
