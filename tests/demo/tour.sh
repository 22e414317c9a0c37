#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# `make run`: a tour of the stack, inside the guest.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
set -euo pipefail
find_port

heading() { printf '\n== %s\n\n' "$*"; }

heading "1. The Rust driver, on the stock qed and qede of Linux $(uname -r)"
lsmod | grep -E '^(Module|qed)'
printf '\nThe adapter is emulated. libibverbs loads the Rust provider, %s.\n\n$ ibv_devinfo\n' "${RDMAV_DRIVERS##*/}"
ibv_devinfo

heading '2. An unmodified verbs program sends messages back and forth, and checks the data'
echo "\$ ibv_rc_pingpong -g $gid_index -c -n 100 $address"
looped 18515 ibv_rc_pingpong -g "$gid_index" -c -n 100 2>/tmp/server | tee /tmp/client
check_pingpong "$(cat /tmp/server /tmp/client)"
echo 'The data was right. The times are those of the emulation.'

heading '3. A completion queue (CQ) overruns, and the queue pairs (QPs) that use it fail'
"$build/tests/demo/overrun"

heading '4. The same with IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN: nothing fails, and nothing is lost'
"$build/tests/demo/overrun" ignored

printf '\nAll four steps worked. For a shell in this guest, run scripts/vm.\n'
