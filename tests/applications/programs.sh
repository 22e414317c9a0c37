#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# RDS, rsockets, fio's rdma engine and perftest's ibv_wr_*, between two machines.
# shellcheck source=tests/lib/wire.sh
. "$(dirname "$0")/../lib/wire.sh"
programs=$build/tests/applications

rds() {
	modprobe rds_rdma
	if serving; then
		"$programs/datagrams" "$address" >"$scratch/out" &
		await grep -q bound "$scratch/out"
		serve_until_done
		kill $!
		wait $! || true
	else
		has "$(connect "$programs/datagrams" "$address" "$remote")" 'all came back'
		tell 'done'
	fi
}

rstream_verified() {
	local options=(-T verify -S 100000 -C 20 -I 2)
	if serving; then
		serve cm_is_listening 7471 rstream -b "$address" "${options[@]}"
	else
		connect rstream -s "$remote" "${options[@]}" 2>&1 | tee "$scratch/out"
		has "$(<"$scratch/out")" '^custom +97k +20 +2 '
	fi
}

rcopy_file() {
	if serving; then
		rcopy &
		await cm_is_listening 7427
		serve_until_done
		is "$(md5sum </tmp/rcopied)" "$(hear sum)"
		rm /tmp/rcopied
	else
		head -c 8M /dev/urandom >"$scratch/sent"
		connect rcopy "$scratch/sent" "$remote:/tmp/rcopied"
		tell sum "$(md5sum <"$scratch/sent")"
		tell 'done'
	fi
}

# fio_engine VERB [SERVER_OPTION]...: fio asks for no retry when the receiver is not ready, so the server has a buffer for each
# of the 256 messages. It looks only at what is sent.
fio_engine() {
	local fio=(fio --name=test --ioengine=rdma --port=8998 --bs=16k --size=4M --minimal)
	if serving; then
		serve cm_is_listening 8998 "${fio[@]}" --rw=read --iodepth=256 "${@:2}"
	else
		connect "${fio[@]}" --hostname="$remote" --rw=write --iodepth=4 --verb="$1" --buffer_pattern=0x1234abcd | tee "$scratch/out"
		is "$(grep ';' "$scratch/out" | cut -d ';' -f 5,47)" '0;4096'
	fi
}

# perftest_says ON|OFF COMMAND...
perftest_says() {
	serve_or_connect is_listening 18515 check_perftest "${@:2}" -d "$device" -x "$gid_index" "${perftest_options[@]}"
	has "$(<"$scratch/out")" "ibv_wr\* API +: $1"
}

await find_port
add_wire_case rds peer rds
add_wire_case rstream peer rstream_verified
add_wire_case rcopy peer rcopy_file
add_wire_case fio_write peer fio_engine write
add_wire_case fio_read peer fio_engine read
add_wire_case fio_send peer fio_engine send --verify=pattern --verify_pattern=0x1234abcd --verify_fatal=1 --verify_state_save=0
add_wire_case perftest_keeps_to_the_old_calls peer perftest_says OFF ib_write_bw
for verb in send write read; do
	add_wire_case "perftest_${verb}_with_new_calls" peer perftest_says ON env "LD_PRELOAD=$programs/other_part.so" "ib_${verb}_bw" --no_ddp
done
run_cases "$@"
