# SPDX-License-Identifier: GPL-2.0 OR MIT
# shellcheck shell=bash disable=SC2154 # It is sourced after stack.sh.
# fio writes with direct I/O and verifies. QEDR_TEST_MIB is how much (default 256).

mebibytes=${QEDR_TEST_MIB:-256}

# write_and_verify FILE
write_and_verify() {
	local size=$((mebibytes << 20))
	fio --name=test --filename="$1" --size=$size --direct=1 --rw=write --bssplit=4k/5:36k/5:512k/90 --ioengine=libaio \
		--iodepth=4 --verify=crc32c --verify_fatal=1 --verify_state_save=0 --fallocate=none --minimal >"$scratch/fio"
	# The error, the KiB read, and the KiB written.
	is "$(cut -d ';' -f 5,6,47 "$scratch/fio")" "0;$((size >> 10));$((size >> 10))"
}

has_written() { (($(awk '{ print $7 }' "/sys/block/${1##*/}/stat") > 0)); }

# start_writing DISK: returns once that is under way, and leaves its process id in $!.
start_writing() {
	write_and_verify "$1" &
	await has_written "$1"
	[[ ! -s $scratch/fio ]] || fail 'fio has ended too soon'
}
