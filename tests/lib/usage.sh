# SPDX-License-Identifier: GPL-2.0 OR MIT
# shellcheck shell=bash disable=SC2154 # It is sourced after stack.sh.
# Measures what RDMA programs make the kernel hold, exactly. It needs a guest that tests/host/watched has started, or
# one like it: an IOMMU, slab_debug=U for kmalloc's caches, and the adapter's files in QEDR_TEST_{CONTROL,STATS}.

# There KASAN holds back what is freed, so slab objects are left to kmemleak.
is_debug_kernel() { [[ -e /sys/kernel/debug/kmemleak ]]; }

# adapter_counter NAME
adapter_counter() {
	: >"$QEDR_TEST_STATS"
	order stats
	await grep -q '^mapped_bytes' "$QEDR_TEST_STATS"
	sed -n "s/^$1 //p" "$QEDR_TEST_STATS"
}

pinned_pages() {
	echo 1 >/proc/sys/vm/stat_refresh
	awk '$1 == "nr_foll_pin_acquired" { sum += $2 } $1 == "nr_foll_pin_released" { sum -= $2 } END { print sum }' /proc/vmstat
}

# The live kmalloc objects that were allocated in or under the RDMA stack, by kmalloc's caller and the first function of
# a module on the way. What the slab allocator and the neighbour table allocate for themselves there is left out.
slab_objects() {
	cat /sys/kernel/debug/slab/kmalloc-*/alloc_traces | awk '
		function end_trace() { if (rdma && !foreign) objects[caller " " site] += count; rdma = foreign = 0; site = "" }
		function name(frame) { sub(/\+.*/, "", frame); return frame }
		$1 ~ /^[0-9]+$/ { end_trace(); count = $1; caller = name($2); next }
		/\[(qedr_rs|qedr|ib_core|ib_uverbs)\]/ { rdma = 1 }
		/__pcs_|sheaf|obj_exts|neigh_/ { foreign = 1 }
		/\]$/ && site == "" { site = name($1) }
		END { end_trace(); for (site in objects) print "slab", site, objects[site] }' | sort
}

usage() {
	echo "pinned_pages $(pinned_pages)"
	echo "dma_bytes $(adapter_counter mapped_bytes)"
	is_debug_kernel || slab_objects
}

# Shows the usage in a file as one line.
summarise_usage() {
	awk '{ sum[$1] += $NF } END {
		print sum["pinned_pages"], "pinned pages,", sum["dma_bytes"] / 4096, "pages mapped for DMA,", sum["slab"], "slab objects" }' "$1"
}

# kfree_rcu() keeps what it is given for up to 5 s.
usage_has_settled() {
	usage >"$scratch/usage.earlier"
	sleep 6
	usage >"$scratch/usage.before"
	cmp -s "$scratch"/usage.{earlier,before}
}

note_usage() {
	[[ ${QEDR_TEST_CONTROL-} && ${QEDR_TEST_STATS-} ]] || skip 'only the emulated adapter can count DMA mappings'
	[[ $(</sys/class/infiniband/"$device"/device/iommu_group/type) == DMA ]] || skip 'DMA is not translated strictly'
	if is_debug_kernel; then
		usage >"$scratch/usage.before"
		return
	fi
	[[ $(</sys/kernel/slab/kmalloc-64/store_user) == 1 ]] || skip 'the kernel does not track slab objects'
	await usage_has_settled
	grep -q ^slab "$scratch/usage.before" || fail 'no slab object of the RDMA stack was found'
}

# Some memory is freed after a grace period, so this tries for a while.
check_usage() {
	local deadline=$((SECONDS + 30))
	until usage >"$scratch/usage.after" && cmp -s "$scratch"/usage.{before,after}; do
		((SECONDS < deadline)) || fail "the usage has changed: $(diff "$scratch"/usage.{before,after} || true)"
		sleep 0.5
	done
}

# time_removal COMMAND: takes the device away, and leaves the milliseconds in `took` for check_removal_time.
time_removal() {
	note_device
	took=${EPOCHREALTIME/./}
	$1
	took=$(((${EPOCHREALTIME/./} - took) / 1000))
	echo "# $1: $took ms"
	has_gone
}

check_removal_time() { ((took <= 10000)) || is_debug_kernel || fail "the removal took $took ms"; }
