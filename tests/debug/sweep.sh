#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Sweeps a failure through the allocations and user copies of the verbs, and of taking over an adapter. It needs a
# kernel with fault injection, in a guest of tests/host/watched. Lost memory is for kmemleak to find afterwards.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
# shellcheck source=tests/lib/usage.sh
. "$tests/lib/usage.sh"
debugfs=/sys/kernel/debug

# inject ALLOCATOR NAME=VALUE...: sets attributes of the fault injection of failslab, fail_page_alloc or both.
inject() {
	local allocators=("$1") allocator setting
	[[ $1 != both ]] || allocators=(failslab fail_page_alloc)
	for setting in "${@:2}"; do
		for allocator in "${allocators[@]}"; do echo "${setting#*=}" >"$debugfs/$allocator/${setting%=*}"; done
	done
}

# DMA-API debugging turns itself off when one of its own allocations fails, so the adapter counts.
dma_mappings() { adapter_counter mapped_bytes; }
has_dma_mappings() { (($(dma_mappings) == $1)); }

# leaves_nothing COMMAND...: COMMAND starts without a driver.
leaves_nothing() {
	[[ -d $debugfs/failslab ]] || skip 'the kernel has no fault injection'
	[[ ${QEDR_TEST_STATS-} ]] || skip 'only the emulated adapter can count DMA mappings'
	unload_driver
	local mappings
	mappings=$(dma_mappings)
	dmesg --clear
	inject both ignore-gfp-wait=N verbose=0 require-start=0 require-end=0xffffffffffffffff reject-start=0 reject-end=0
	echo N >$debugfs/fail_page_alloc/ignore-gfp-highmem
	echo 0 | tee $debugfs/fail_page_alloc/min-order $debugfs/fail_usercopy/{verbose,require-start} >/dev/null
	echo 0xffffffffffffffff >$debugfs/fail_usercopy/require-end
	"$@"
	unload_driver
	await has_dma_mappings "$mappings"
	# The first is qed's count of the ids that it has given out.
	is "$(dmesg | grep -E 'bitmap not free|never freed' || true)" ''
	use_driver rust
	pingpong
}

with_driver() {
	use_driver rust
	echo 17 >/proc/sys/vm/nr_hugepages
	"$@" | sed -E 's/^(not )?ok /# &/'
}

# filter ALLOCATOR require|reject FUNCTION: fails only the allocations under FUNCTION, or none of them.
filter() {
	local settings
	settings=$(sort /proc/kallsyms | awk -v prefix="$2" -v name="$3" '
		found { print prefix "-end=0x" $1; found = 0 }
		$3 == name { print prefix "-start=0x" $1; found = 1 }' | grep .)
	# shellcheck disable=SC2086 # One word for each.
	inject "$1" $settings
}

# The core opens an XRC target after the driver has created it, and does not recover from a failure there.
user_verbs() {
	filter both reject __ib_open_qp
	"$build/tests/debug/verbs"
}

# sweep_loading FUNCTION FACTOR [MESSAGE]: fails the allocations under FUNCTION. See loading.c for the rest.
sweep_loading() {
	filter both require "$1"
	# A user copy has no filter of its own by default, and would use up the count.
	echo 1 | tee $debugfs/fail_usercopy/require-{start,end} >/dev/null
	cp "$module" "$scratch/module"
	"$build/tests/debug/loading" "$scratch/module" "${@:2}"
}

probe() {
	# The DMA API allocates about eight times for each page of a ring, and the driver cannot tell which of them failed.
	# Only the page itself fails here.
	filter failslab reject dma_alloc_attrs
	filter fail_page_alloc reject dma_common_pages_remap
	# It ends at the core's first message after the driver's last allocation.
	sweep_loading qede_rdma_register_driver 1 'P_Key/GID cache'
}

# qed's own set-up of QP1's queues is left out. The driver only passes its result on.
around_qp1() {
	filter both reject qed_ll2_acquire_connection
	sweep_loading "$@"
}

add_case user_verbs leaves_nothing with_driver user_verbs
add_case kernel_verbs leaves_nothing with_driver "$tests/kernel/verbs.sh" failed_allocations
add_case probe leaves_nothing probe
add_case qp1 leaves_nothing around_qp1 ib_create_qp_kernel 1
# The core's part is thousands of sysfs files, of which a few are enough.
add_case registration leaves_nothing around_qp1 ib_register_device 3
run_cases "$@"
