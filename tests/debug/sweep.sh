#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Sweeps a failure through the allocations and user copies of the verbs, and of taking over an adapter. It needs a
# kernel with fault injection, in a guest of tests/host/watched. Lost memory is for kmemleak to find afterwards.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
# shellcheck source=tests/lib/usage.sh
. "$tests/lib/usage.sh"
debugfs=/sys/kernel/debug

# inject NAME=VALUE...: sets attributes of both allocators' fault injection.
inject() {
	local setting
	for setting; do
		tee $debugfs/{failslab,fail_page_alloc}/"${setting%=*}" <<<"${setting#*=}" >/dev/null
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
	inject ignore-gfp-wait=N verbose=0 require-start=0 require-end=0xffffffffffffffff reject-start=0 reject-end=0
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

# range PREFIX FUNCTION: the settings for the function's addresses.
range() {
	sort /proc/kallsyms | awk -v prefix="$1" -v name="$2" '
		found { print prefix "-end=0x" $1; found = 0 }
		$3 == name { print prefix "-start=0x" $1; found = 1 }' | grep .
}

# The core opens an XRC target after the driver has created it, and does not recover from a failure there.
user_verbs() {
	local settings
	settings=$(range reject __ib_open_qp)
	# shellcheck disable=SC2086 # One word for each.
	inject $settings
	"$build/tests/debug/verbs"
}

# sweep_loading WITHIN EXCEPT FACTOR: fails allocations under the function WITHIN, but not under EXCEPT.
sweep_loading() {
	local settings
	settings="$(range require "$1") $(range reject "$2")"
	# shellcheck disable=SC2086 # One word for each.
	inject $settings
	# A user copy has no filter of its own by default, and would use up the count.
	echo 1 | tee $debugfs/fail_usercopy/require-{start,end} >/dev/null
	"$build/tests/debug/loading" "$module" "$3"
}

add_case user_verbs leaves_nothing with_driver user_verbs
add_case kernel_verbs leaves_nothing with_driver "$tests/kernel/verbs.sh" failed_allocations
add_case probe leaves_nothing sweep_loading qede_rdma_register_driver ib_register_device 1
add_case qp1 leaves_nothing sweep_loading ib_mad_init_device ib_mad_post_receive_mads 1
# The core's part is thousands of sysfs files, of which a few are enough.
add_case registration leaves_nothing sweep_loading ib_register_device ib_mad_init_device 3
run_cases "$@"
