# SPDX-License-Identifier: GPL-2.0 OR MIT
# shellcheck shell=bash disable=SC2154 # scripts/vm sets the option variables.
# Starts the adapters and guests that scripts/vm's options ask for, and judges how they ended.
#
# Each guest has a directory $run/main or $run/peer. Guests see all of $run, and keep in step through files there:
# see scripts/guest/init.

declare -A guest_pid sim_pids
relay_pids=()

# kvm_works KERNEL_IMAGE. /dev/kvm can exist and not work, as in some nested machines, so try to boot with it. The answer
# holds until the host reboots.
kvm_works() {
	[[ -r /dev/kvm && -w /dev/kvm ]] || return 1
	local answer
	answer=/src/build/kvm-$(</proc/sys/kernel/random/boot_id)
	if [[ ! -e $answer ]]; then
		rm -f /src/build/kvm-*
		timeout -s KILL 6 qemu-system-x86_64 -accel kvm -cpu host -m 512 -nodefaults -display none -no-reboot \
			-serial "file:$answer" -kernel "$1" -append 'console=ttyS0 quiet panic=-1' </dev/null &>/dev/null &
		wait $! 2>/dev/null || : >"$answer"
	fi
	grep -q 'Unable to mount root fs' "$answer"
}

await_socket() {
	until [[ -S $1 ]]; do
		kill -0 "$2" 2>/dev/null || die QEDR-0909 "the process that should make ${1##*/} has ended"
		sleep 0.02
	done
}

# add_adapter ROLE INDEX MAC QEDSIM_ARGUMENTS: starts qedsim, and plugs it into `qemu`.
add_adapter() {
	local socket=$run/$1/adapter$2.sock args extra bus=pci.0
	args=(--socket "$socket" --mac "$3" ${atomics:+--atomics} ${iwarp:+--iwarp})
	if [[ $1 == peer ]]; then
		args+=(--wire-connect "$run/wire$2.sock")
	elif (($2 == 0)); then
		args+=(${peer:+--wire-listen "$run/wire0.sock"} ${pcap:+--pcap "$pcap"})
	else
		args+=(${second_wire:+--wire-listen "$run/wire1.sock"})
	fi
	# siw sends its MPA reply before it watches the socket, and never sees an RTR that comes in between.
	[[ $driver != siw && $peer != siw ]] || args+=(--rtr-delay 300)
	read -ra extra <<<"$4"
	# Called inside the build root, the shared directory is not mounted at /mnt/share.
	[[ ! $share ]] || extra=("${extra[@]/#\/mnt\/share/"$share"}")
	/src/build/bin/qedsim "${args[@]}" "${extra[@]}" >&2 </dev/null &
	sim_pids[$1]+=" $!"
	await_socket "$socket" $!
	if [[ ! $atomics ]]; then
		# The slot is pciehp's, and cannot be switched off: QEMU aborts when it frees a vfio-user device.
		bus=rp$2
		qemu+=(-device "pcie-root-port,id=$bus,chassis=$(($2 + 1)),power_controller_present=off")
	fi
	# qed waits only 20 ms for a DMA engine, which a backlog of posted writes can exceed.
	qemu+=(-device "{\"driver\":\"vfio-user-pci\",\"id\":\"adapter$2\",\"bus\":\"$bus\",\"x-no-posted-writes\":true,
		\"socket\":{\"type\":\"unix\",\"path\":\"$socket\"}}")
}

# add_virtio_nic ROLE MAC
add_virtio_nic() {
	local wire=stream,id=wire,addr.type=unix,addr.path=$run/wire0.sock
	[[ $1 == peer ]] && wire+=,server=off || wire+=,server=on
	# Without a peer, the other port of a hub takes the frames and drops them.
	[[ $peer ]] || { wire=hubport,id=wire,hubid=0 && qemu+=(-netdev 'hubport,id=sink,hubid=0'); }
	qemu+=(-netdev "$wire" -device "virtio-net-pci,netdev=wire,mac=$2,romfile=")
	[[ $1 == peer || ! $pcap ]] || qemu+=(-object "filter-dump,id=dump,netdev=wire,file=${pcap//,/,,}")
}

# add_output ROLE NAME FILTER...: what the guest writes to its port NAME goes through FILTER.
add_output() {
	mkfifo "$run/$1/$2"
	"${@:3}" <"$run/$1/$2" &
	relay_pids+=($!)
	qemu+=(-chardev "file,id=$2,path=$run/$1/$2" -device "virtserialport,chardev=$2,name=$2")
}

add_9p() { qemu+=(-virtfs "local,mount_tag=$1,path=${2//,/,,},security_model=none,multidevs=remap${3-}"); }

# A reader that has gone, such as `head`, must not stall the guest.
relay() { cat 2>/dev/null || cat >/dev/null; }

# These two start `qemu` and `cmdline`.
choose_arm64_machine() {
	qemu=(qemu-system-aarch64 -M 'virt,gic-version=3,memory-backend=ram' -accel tcg -cpu neoverse-n1 -smp 2)
	cmdline='console=ttyAMA0 qedr_layer=arm64'
	add_9p arm64 /opt/arm64/root ,readonly=on
}

choose_amd64_machine() {
	qemu=(qemu-system-x86_64 -M "$([[ $atomics ]] && echo pc || echo q35,sata=off,smbus=off),i8042=off,memory-backend=ram")
	[[ $atomics ]] || qemu+=(-global ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off)
	cmdline='console=ttyS0 no_timer_check'
	# Without ASPM, the debug kernel is not offered the hot-plug slots.
	[[ $built != */debug ]] || cmdline+=' pcie_ports=native'
	if [[ $icount ]]; then
		qemu+=(-accel tcg -cpu 'Haswell-v4,check=off' -smp 1 -icount shift=0)
	elif kvm_works "/lib/modules/$(</etc/qedr-kernel-release)/vmlinuz"; then
		qemu+=(-accel kvm -cpu host -smp 2)
	else
		qemu+=(-accel tcg -cpu 'Haswell-v4,check=off' -smp 2)
	fi
	if [[ $iommu ]]; then
		qemu+=(-device 'intel-iommu,caching-mode=on,intremap=off')
		cmdline+=" intel_iommu=on iommu.strict=1"
	fi
}

# start_guest ROLE DRIVER PROVIDER HOST_NUMBER QEDSIM_ARGUMENTS COMMAND...
start_guest() {
	local role=$1 mac=02:00:00:00:02:0$4 input=/dev/null terminal='' built=/src/build qemu cmdline
	[[ $role == peer || $kernel == stock ]] || built+=/debug
	[[ $role == peer || $arch == amd64 ]] || built+=/$arch
	if [[ $built == */arm64 ]]; then choose_arm64_machine; else choose_amd64_machine; fi
	cmdline+=' loglevel=5 panic=-1 oops=panic mitigations=off cryptomgr.notests'
	qemu+=(-nodefaults -display none -no-reboot -nic none -m 4G -object 'memory-backend-memfd,id=ram,size=4G,share=on'
		-kernel "/lib/modules/$(<"$built/release")/vmlinuz" -initrd "$built/initramfs.cpio" -serial "file:$run/$role/console")
	mkdir "$run/$role"

	if has_adapter "$2"; then add_adapter "$role" 0 "$mac" "$5"; else add_virtio_nic "$role" "$mac"; fi
	[[ $role == peer || ! $second_adapter ]] || add_adapter main 1 02:00:00:00:64:01 "$second_sim"
	[[ $role == main || ! $second_wire ]] || add_adapter peer 1 02:00:00:00:64:02 ''
	add_9p root / ,readonly=on
	add_9p run "$run"
	[[ ! $share ]] || add_9p share "$share"

	qemu+=(-device virtio-serial-pci)
	if [[ $role == peer ]]; then
		add_output peer stdout sed -u 's/^/peer: /' >&2
		add_output peer stderr sed -u 's/^/peer: /' >&2
	else
		add_output main stdout relay
		add_output main stderr relay >&2
		if (($# == 5)); then
			qemu+=(-chardev 'stdio,id=terminal,signal=off' -device 'virtconsole,chardev=terminal')
			input=/dev/stdin terminal=$(stty size 2>/dev/null || echo 24 80)
		fi
	fi
	{
		printf '%s=%q\n' driver "$2" provider "$3" address "192.0.2.$4" share "$share" peer "$peer" \
			built "$built" no_wait "$no_wait" terminal "$terminal" TERM "${TERM:-dumb}"
		shift 5
		echo "command=(${*@Q})"
	} >"$run/$role/config"

	"${qemu[@]}" -append "$cmdline $append qedr_role=$role" <"$input" 2> >(grep -vE "$qemu_noise" >&2) &
	guest_pid[$role]=$!
}
qemu_noise="TCG doesn't support requested feature|warning: hub|is not connected to host network|has no peer|9p: degraded"

stop_all() {
	local pids
	mapfile -t pids < <(jobs -pr)
	((${#pids[@]} == 0)) || { kill -KILL "${pids[@]}"; wait "${pids[@]}"; } 2>/dev/null || true
	[[ ! $console ]] || cat "$run"/*/console >"$console" || true
	rm -rf "$run"
}

complain() {
	printf 'vm: %s: %s\n' "$1" "$2" >&2
	verdict=${verdict:-125}
}

# Copies a console, but for the reports that are known not to be ours.
without_known_reports() {
	awk 'NR == FNR { if (/^[^#]/) known[$0]; next }
		/WARNING:|BUG:/ { printf "%s", held; held = $0 "\n"; next }
		held == "" { print; next }
		{ held = held $0 "\n" }
		/<\/TASK>/ {
			joined = held
			gsub(/[\r\n]+/, " ", joined)
			for (pattern in known) if (joined ~ pattern) held = "(a report that scripts/debug-kernel/known.txt lists)\n"
			printf "%s", held
			held = ""
		}
		END { printf "%s", held }' /src/scripts/debug-kernel/known.txt "$1"
}

judge() {
	local role=$1 log=$run/$1/reports pid
	without_known_reports "$run/$1/console" >"$log"
	grep -aF known.txt "$log" >&2 || true
	local trouble='WARNING:|BUG:|Oops|Kernel panic|blocked for more than|DMAR: .*fault|rcu:.*stall|cut here|turning off the locking'
	for pid in ${sim_pids[$role]-}; do
		wait "$pid" || complain QEDR-0909 "the $role guest's adapter reported an error"
	done
	if grep -aqE "$trouble" "$log"; then
		grep -aE -m1 -B10 -A80 "$trouble" "$log" >&2
		complain QEDR-0907 "the $role guest's kernel warned"
	elif [[ ! -s $run/$role/status ]]; then
		tail -n 30 "$log" >&2
		[[ $verdict == 124 ]] || complain QEDR-0908 "the $role guest did not finish"
	elif [[ $role == peer && $(<"$run/peer/status") != 0 ]]; then
		complain QEDR-0910 "the peer's line exited with status $(<"$run/peer/status")"
	fi
}

all_run() {
	local pid
	for pid; do kill -0 "$pid" 2>/dev/null || return; done
}

# has_stalled SECONDS TIMER_PID: whether a running guest has not reached its init in that time. On a busy host without KVM,
# Linux now and then hangs while it starts its second CPU.
has_stalled() {
	local deadline=$((SECONDS + $1)) role
	for role in "${!guest_pid[@]}"; do
		while [[ ! -e $run/$role/booted ]] && all_run "$2" "${guest_pid[@]}"; do
			((SECONDS < deadline)) || return 0
			sleep 0.2
		done
	done
	return 1
}

boot() {
	local role verdict='' timer='' pid
	run=$(mktemp -d /tmp/vm.XXXXXX)
	trap stop_all EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM HUP

	say "Booting (driver: $driver, provider: $provider${peer:+, peer: $peer})"
	start_guest main "$driver" "$provider" 1 "$sim" "$@"
	if [[ $peer ]]; then
		await_socket "$run/wire0.sock" "${guest_pid[main]}"
		start_guest peer "$peer" "$peer" 2 "$peer_sim" bash -c "$peer_run"
	fi
	sleep "${timeout:-infinity}" &
	timer=$!
	if [[ ! ${QEDR_SECOND_BOOT-} ]] && has_stalled "$([[ $kernel == stock ]] && echo 120 || echo 400)" $timer; then
		say 'The kernel has hung before it loaded a driver; booting once more'
		stop_all
		QEDR_SECOND_BOOT=1 exec /src/scripts/vm "${forward[@]}" -- "$@"
	fi

	# A guest powers off only when both have finished, so the first to end ends the run.
	! all_run "$timer" "${guest_pid[@]}" || wait -n "$timer" "${guest_pid[@]}" || true
	if ! all_run "$timer"; then
		verdict=124
		complain QEDR-0906 "time ran out after $timeout s"
	fi
	kill -KILL "$timer" "${guest_pid[@]}" 2>/dev/null || true
	wait "$timer" "${guest_pid[@]}" 2>/dev/null || true
	# A QEMU that failed to start has opened neither its outputs nor its adapter.
	for role in "${!guest_pid[@]}"; do
		: <>"$run/$role/stdout" 3<>"$run/$role/stderr"
		for pid in ${sim_pids[$role]-}; do
			[[ -s $run/$role/console || -e $run/$role/booted ]] || kill "$pid" || true
		done
	done
	wait "${relay_pids[@]}"
	for role in "${!guest_pid[@]}"; do judge "$role"; done
	exit "${verdict:-$(<"$run/main/status")}"
}
