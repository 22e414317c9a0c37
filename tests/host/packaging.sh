#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# `make install`, the packages and DKMS's builds and refusals, without a guest. tests/install has the rest.
# shellcheck source=tests/lib/ktap.sh
. "$(dirname "$0")/../lib/ktap.sh"
# shellcheck source=tests/install/kernels.sh
. "$tests/install/kernels.sh"
cd "$tests/.." || exit
release=$(</etc/qedr-kernel-release)

listing() { find "$scratch" -printf '%P %y %s\n' | grep -v '^var' | sed 's/ d .*/ d/' | sort; }

# round_trip [dpkg]
round_trip() {
	local before
	install -D -m 644 /etc/libibverbs.d/qedr.driver "$scratch/etc/libibverbs.d/qedr.driver"
	install -D /dev/null "$scratch/usr/bin/other"
	(($# == 0)) || install -D -m 644 /dev/null "$scratch/var/lib/dpkg/status"
	before=$(listing)
	for _twice in 1 2; do DESTDIR=$scratch packaging/install; done
	is "$(ls "$scratch/etc/libibverbs.d")" qedr_rs.driver
	is "$(tail -n 1 "$scratch/etc/libibverbs.d/qedr_rs.driver")" 'driver qedr_rs'
	is "$(cd "$scratch"/usr/lib/*/libibverbs && realpath -e libqedr_rs-rdmav{34,57,59,64,65}.so | uniq | wc -l)" 1
	is "$(cd "$scratch"/usr/lib/*/libibverbs && echo *.so)" "$(echo libqedr_rs-rdmav{34,57,59,64,65}.so)"
	(($# == 0)) || has "$(<"$scratch/var/lib/dpkg/diversions")" qedr.driver
	"$scratch/usr/bin/qedrctl" explain 1
	make -s uninstall DESTDIR="$scratch"
	is "$(listing)" "$before"
}

packages_hold_the_same_files() {
	local package
	for package in "$build"/deb/*.deb; do dpkg-deb -x "$package" "$scratch/packed"; done
	DESTDIR=$scratch/installed packaging/install
	diff -r --exclude=manifest "$scratch"/{packed,installed}/usr
}

man_page_is_well_formed() {
	is "$(zcat "$build"/stage/qedrctl/usr/share/man/man8/qedrctl.8.gz | groff -man -ww -z 2>&1)" ''
}

# refuses MESSAGE RELEASE SED_SCRIPT: DKMS's build says so, for a kernel whose configuration was changed by the script.
refuses() {
	local output source=("$build"/stage/qedr-rs-dkms/usr/src/*)
	sed "$3" "/usr/src/linux-headers-$release/.config" >"$scratch/.config"
	if output=$("${source[0]}/dkms-build" "$2" "$scratch" 2>&1); then fail 'it has built'; fi
	has "$output" "$1"
}

flock "$build/lock" make -s deb >&2 || exit
add_case install_and_uninstall round_trip
add_case install_and_uninstall_with_dpkg round_trip dpkg
add_cases packages_hold_the_same_files man_page_is_well_formed
add_case an_old_series_is_refused refuses 'QEDR-0912.*6.12.0 is not supported' 6.12.0 ''
add_case kernel_without_rust_is_refused refuses 'QEDR-0912.*without CONFIG_RUST$' "$release" /^CONFIG_RUST=/d
add_case another_source_is_refused refuses 'QEDR-0913.*7.3.999' 7.3.999+deb13-amd64 ''
add_case another_rustc_is_refused refuses 'QEDR-0903.*with rustc 9.*here is rustc 1' "$release" 's/="rustc 1/="rustc 9/'
add_case each_kernel_keeps_its_module_in_an_upgrade in_machine upgrade_with_two_kernels package
add_case each_kernel_keeps_its_module_in_make_install in_machine upgrade_with_two_kernels make
add_case the_advice_works in_machine the_advice_works
add_case an_older_and_an_untested_series in_machine an_older_and_an_untested_series
add_case a_series_that_does_not_build_is_refused in_machine a_series_that_does_not_build_is_refused
run_cases "$@"
