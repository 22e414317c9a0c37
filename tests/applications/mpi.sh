#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Open MPI with two ranks on each of two machines.
# shellcheck source=tests/lib/wire.sh
. "$(dirname "$0")/../lib/wire.sh"

ip_bytes_received() { awk '$1 == "IpExt:" && $8 ~ /^[0-9]/ { print $8 }' /proc/net/netstat; }

# In the place of sshd.
serve_launches() {
	socat -t 600 "TCP-LISTEN:5002,bind=$address,reuseaddr,fork" EXEC:sh,stderr &
	await is_listening 5002
	serve_until_done
}

# launch MPIRUN_OPTION...: the data is from the other machine, and did not come through its IP stack.
launch() {
	local before output bytes
	echo "$remote $other_role" >>/etc/hosts
	hear listening >/dev/null
	before=$(ip_bytes_received)
	output=$(timeout 300 mpirun.openmpi --allow-run-as-root --prtemca plm_ssh_agent "$tests/applications/remote-shell" --bind-to none \
		--host "$HOSTNAME:2,$other_role:2" --mca mpi_yield_when_idle 1 "$@" "$build/tests/applications/ranks" 2>&1) || fail "$output"
	tell 'done'
	has "$output" '^4 ranks, [0-9]+ bytes from afar'
	bytes=$(grep -oP '\d+(?= bytes from afar)' <<<"$output")
	(($(ip_bytes_received) - before < bytes / 8)) || fail "$(($(ip_bytes_received) - before)) bytes came over IP"
}

ucx() {
	launch -x 'UCX_TLS=\rc_verbs,tcp,self' -x UCX_RC_VERBS_TX_MIN_SGE=3 --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any
}

libfabric() { launch --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm'; }

await find_port
echo "$address $HOSTNAME" >>/etc/hosts
add_wire_case ucx peer by_role serve_launches ucx
add_wire_case libfabric peer by_role serve_launches libfabric
run_cases "$@"
