# SPDX-License-Identifier: GPL-2.0 OR MIT
# shellcheck shell=bash
# Loads and selects drivers and providers, and finds the port under test.
# shellcheck source=tests/lib/ktap.sh
. "$(dirname "${BASH_SOURCE[0]}")/ktap.sh"

module=$build/module/qedr_rs.ko

# find_gid PATTERN v1|v2: sets gid_index to the port's first GID of that RoCE version that matches.
find_gid() {
	for ((gid_index = 0; gid_index < 16; gid_index++)); do
		# shellcheck disable=SC2053 # It is a pattern.
		[[ $(<"$port/gids/$gid_index") != $1 || $(<"$port/gid_attrs/types/$gid_index") != *"$2" ]] || return 0
	done
	return 1
}

# Sets device, port, protocol, netdev, its IPv4 address, and the gid_index for that. Fails if the port is not ready.
find_port() {
	local devices=(/sys/class/infiniband/*) gid
	device=${QEDR_TEST_DEVICE:-${devices[0]##*/}}
	port=/sys/class/infiniband/$device/ports/1
	[[ -e $port ]] && port_is ACTIVE || return
	if [[ $(<"$port/../../node_type") == *RNIC ]]; then
		protocol=iwarp gid_index=0 netdev=$(<"$port/gid_attrs/ndevs/0")
		address=$(ip -o -4 address show dev "$netdev") && address=${address#* inet } && address=${address%%/*}
		[[ $address ]]
		return
	fi
	protocol=roce
	find_gid '0000:*:ffff:*' v2 || return
	gid=$(<"$port/gids/$gid_index")
	# An address may have gone meanwhile.
	[[ $gid == 0000:*:ffff:* ]] || return
	netdev=$(<"$port/gid_attrs/ndevs/$gid_index")
	printf -v address %d.%d.%d.%d "0x${gid:30:2}" "0x${gid:32:2}" "0x${gid:35:2}" "0x${gid:37:2}"
}

is_iwarp() { [[ $protocol == iwarp ]]; }
port_is() { [[ $(<"$port/state") == *"$1" ]]; }
has_gid() { grep -qs "$1" "$port"/gids/*; }
lacks_gid() { ! has_gid "$1"; }

unload_driver() {
	local name
	for name in qedr qedr_rs; do
		[[ ! -d /sys/module/$name ]] || rmmod $name || return
	done
}

# use_driver rust|c
use_driver() {
	case $1 in
	rust) [[ -d /sys/module/qedr_rs ]] || { unload_driver && insmod "$module"; } ;;
	c) [[ -d /sys/module/qedr ]] || { unload_driver && modprobe qedr; } ;;
	*) false ;;
	esac || fail "cannot load the driver '$1'"
	await find_port
}

# use_provider rust|c
use_provider() {
	case $1 in
	rust)
		export RDMAV_DRIVERS=$build/lib/libqedr_rs
		# libibverbs would go on with libqedr.
		compgen -G "$RDMAV_DRIVERS-*.so" >/dev/null || fail 'the provider has not been built'
		;;
	c) unset RDMAV_DRIVERS ;;
	*) fail "there is no provider '$1'" ;;
	esac
}

# is_listening TCP_PORT
is_listening() { grep -qsE "$(printf ':%04X 0+:0000 0A' "$1")" /proc/net/tcp{,6}; }

# cm_is_listening PORT
cm_is_listening() { rdma resource show cm_id | grep -q "LISTEN.*:$1 "; }

# looped TCP_PORT COMMAND...: runs COMMAND as a server, and again as its client. Prints the client's output.
looped() {
	timeout 120 "${@:2}" >&2 &
	local server=$!
	await is_listening "$1"
	timeout 120 "${@:2}" "$address"
	wait $server
}

# The pingpong programs report wrong data and still exit with 0.
check_pingpong() {
	has "$1" '^[0-9]+ iters in'
	[[ $1 != *'invalid data'* ]] || fail "$1"
}

# pingpong [OPTION...]
# shellcheck disable=SC2120 # The options are optional.
pingpong() {
	local output
	output=$(set -e; looped 18515 ibv_rc_pingpong -d "$device" -g "$gid_index" -c -n 50 "$@" 2>&1) || fail "$output"
	check_pingpong "$output"
}

# A short run that puts up with a slow peer.
# shellcheck disable=SC2034 # For the tests.
perftest_options=(--CPU-freq --iters 200 --qp-timeout 20)

# Looks for the row of results, which starts with the size and the number of iterations.
check_perftest() { has "$1" '^ *[0-9]+ +[1-9][0-9]* +[0-9.]+ '; }

pci_function() { basename "$(realpath "/sys/class/infiniband/$device/device")"; }

has_no_device() { [[ ! $(ls /sys/class/infiniband) ]]; }

# order WORD...: for the emulated adapter, whose --control file QEDR_TEST_CONTROL names.
order() {
	[[ ${QEDR_TEST_CONTROL-} ]] || skip 'the adapter takes no orders'
	echo "$*" >>"$QEDR_TEST_CONTROL"
}

# After a recovery the device soon comes back, under the same name. It has a new directory then.
note_device() { noted_port=$(stat -c %i "$port"); }
has_gone() { [[ ! -e $port || $(stat -c %i "$port" 2>/dev/null) != "$noted_port" ]]; }

crash() { note_device && order crash && await has_gone; }

has_recovered() { [[ $(dmesg | grep -iE 'recovery (process|handling)' | tail -n 1) == *'is done' ]]; }

has_logged() { [[ $(dmesg) == *"$1"* ]]; }

await_recovery() { await has_gone && await has_recovered; }
await_return() { await has_gone && QEDR_TEST_DEVICE=$device await find_port; }

# reload_driver [MODULE_PARAMETER...]
# shellcheck disable=SC2120 # The parameters are optional.
reload_driver() {
	{ unload_driver && insmod "$module" "$@"; } || fail "cannot load the driver 'rust'"
	await find_port
}

# start_outlive LOG: starts a program that has traffic until its device goes, and leaves its process id in $!.
start_outlive() {
	"$build/tests/stack/outlive" >"$1" &
	await test -s "$1"
	is "$(<"$1")" running
}

check_traffic() { "$build/tests/verbs/transfer" scatter_and_gather; }
