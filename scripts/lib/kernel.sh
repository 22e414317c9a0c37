# SPDX-License-Identifier: GPL-2.0 OR MIT
# shellcheck shell=bash
# Building Rust modules for a Debian kernel. Its headers package lacks the Rust metadata, but the same source,
# configuration and rustc give the same metadata and the same symbol names. It is sourced after common.sh.

# The series that are tested, newest first.
read -ra tested_series <"$(dirname "${BASH_SOURCE[0]}")/series.txt"
# Where an installed driver keeps what prepare_tree made, in a directory for each kernel.
# shellcheck disable=SC2034 # For the scripts in packaging.
kept_trees=/var/lib/qedr-rs

# setting HEADERS NAME: its value in that kernel's configuration.
setting() { sed -n "s/^CONFIG_$2=\"\?\([^\"]*\).*/\1/p" "$1/.config"; }

# series_of RELEASE: 7.3 for 7.3.8+deb13-amd64.
series_of() { grep -oE '^[0-9]+\.[0-9]+' <<<"$1"; }

# source_package RELEASE
source_package() { echo "linux-source-$(series_of "$1")"; }

# is_at_most SERIES SERIES
is_at_most() { printf '%s\n' "$1" "$2" | sort -CV; }

# is_tested RELEASE: for one that check_series has taken.
is_tested() { is_at_most "$(series_of "$1")" "${tested_series[0]}"; }

# check_series ID RELEASE: refuses a series that is older than the tested ones, and warns of a newer one.
check_series() {
	local series
	series=$(series_of "$2" || echo 0)
	is_at_most "${tested_series[-1]}" "$series" ||
		die "$1" "Linux $2 is not supported: the driver needs ${tested_series[-1]} or later"
	is_tested "$2" ||
		echo "${0##*/}: QEDR-0915: Linux $2 is tried, but the driver has been tested only up to ${tested_series[0]}" >&2
}

has_metadata() { [[ -e $1/rust/libkernel.rmeta ]]; }

# check_kernel RELEASE HEADERS: ends the script unless that kernel and the compiler suit the module.
check_kernel() {
	local name wanted found
	check_series QEDR-0912 "$1"
	[[ -e $2/.config ]] || die QEDR-0912 "the headers of Linux $1 are missing: install linux-headers-$1"
	for name in RUST QED_RDMA INFINIBAND_USER_MEM; do
		[[ $(setting "$2" $name) ]] || die QEDR-0912 "Linux $1 is not supported: it was built without CONFIG_$name"
	done
	# The kernel has no symbol versions, so nothing else would notice another compiler.
	wanted=$(setting "$2" RUSTC_VERSION_TEXT) found=$(rustc --version 2>/dev/null) || found=none
	[[ $found == "$wanted" ]] || die QEDR-0903 "Linux $1 was built with $wanted, but the compiler here is $found"
}

# check_source RELEASE: ends the script unless that kernel's source is there.
check_source() {
	local found wanted package
	package=$(source_package "$1")
	found=$(dpkg-query -Wf "\${Version}" "$package" 2>/dev/null) && [[ -e /usr/src/$package.tar.xz ]] || found=none
	[[ $1 != "${found%%-*}"[!0-9]* ]] || return 0
	wanted=$(dpkg-query -Wf "\${Version}" "linux-headers-$1" 2>/dev/null) || true
	die QEDR-0913 "Linux $1 needs its own source, but $package is: $found${wanted:+; run: apt install $package=$wanted}"
}

# kernel_flags RELEASE HEADERS: the arguments that make needs in a tree from prepare_tree.
kernel_flags() { echo "CC=$(setting "$2" CC_VERSION_TEXT | cut -d ' ' -f 1) KERNELRELEASE=$1"; }

# prepare_tree RELEASE HEADERS DIRECTORY [TAR_OPTION]...: makes DIRECTORY/obj, which builds modules, from DIRECTORY/src.
prepare_tree() {
	check_source "$1"
	mkdir -p "$3/src"
	say "Unpacking the source of Linux $1"
	xz -T0 -dc "/usr/src/$(source_package "$1").tar.xz" | tar -x --no-same-owner -C "$3/src" --strip-components=1 "${@:4}"
	make_metadata "$1" "$2" "$3/src" "$3/obj"
}

# make_metadata RELEASE HEADERS SOURCE TREE
make_metadata() {
	say "Building the kernel's Rust metadata (about 2 minutes)"
	install -D -m 644 -t "$4" "$2/.config"
	# Without vmlinux a module gets no BTF, so the tool for that, which needs Python, is left out. The headers do not change.
	# shellcheck disable=SC2046 # One word for each.
	quietly "${prepare_log:-$4/../prepare.log}" make -j"$(nproc)" -C "$3" O="$4" $(kernel_flags "$1" "$2") \
		CONFIG_DEBUG_INFO_BTF= olddefconfig modules_prepare
	cp "$2/Module.symvers" "$4"
}
