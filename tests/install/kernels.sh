# SPDX-License-Identifier: GPL-2.0 OR MIT
# shellcheck shell=bash disable=SC2154 # ktap.sh sets build and scratch.
# Kernels, sources and versions of the driver come and go under the real dpkg and DKMS, in an overlay of the build root.
# The kernels are stand-ins, whose build takes no time and writes into the module what it was made from.

machine() { env -i PATH=/usr/sbin:/usr/bin chroot "$scratch/root" "$@"; }

# in_machine COMMAND...: runs it in a mount namespace that has the overlay.
in_machine() {
	# shellcheck disable=SC2016 # The inner shell expands these.
	scratch=$scratch unshare --mount bash -c '. tests/lib/ktap.sh; . tests/install/kernels.sh; run_case "make_machine; $*"' bash "$@"
}

make_machine() {
	local root=$scratch/root directory
	mount -t tmpfs tmpfs "$scratch"
	mkdir -p "$root"/{dev,proc,tmp,src,boot}
	for directory in etc usr var; do
		mkdir -p "$root/$directory" "$scratch"/{upper,work}/$directory
		mount -t overlay -o "lowerdir=/$directory,upperdir=$scratch/upper/$directory,workdir=$scratch/work/$directory" \
			overlay "$root/$directory"
	done
	cp -P /bin /lib /lib64 /sbin "$root"
	for directory in dev proc; do mount --rbind /$directory "$root/$directory"; done
	# The machine starts with no kernel and no source, and dpkg knows of no package.
	for directory in usr/{src,lib/modules} var/lib/dpkg; do mount -t tmpfs tmpfs "$root/$directory"; done
	mkdir "$root"/var/lib/dpkg/{info,updates}
	# Unless it is verbose, DKMS prints dots from a loop that sleeps 3 s.
	printf '%s\n' sign_file=/nonexistent verbose=1 >"$root/etc/dkms/framework.conf.d/test.conf"
}

# install_tree NAME VERSION: installs $scratch/tree as that package.
install_tree() {
	mkdir -p "$scratch/tree/DEBIAN"
	printf '%s\n' "Package: $1" "Version: $2" 'Architecture: all' 'Maintainer: none' 'Description: none' >"$scratch/tree/DEBIAN/control"
	dpkg-deb -Znone --build "$scratch/tree" "$scratch/root/tmp/package.deb"
	rm -r "$scratch/tree"
	machine dpkg --install /tmp/package.deb
}

# install_source VERSION
install_source() {
	local package=linux-source-${1%.*}
	local source=$scratch/$package
	mkdir -p "$source"/{arch/{x86,arm64},drivers/net/ethernet/qlogic/qed,include,rust,scripts} "$scratch/tree/usr/src"
	cat >"$source/Makefile" <<-END
		olddefconfig: ; mkdir \$(O)/rust
		modules_prepare: olddefconfig ; echo ${1%-*} >\$(O)/rust/libkernel.rmeta
		modules: ; ! test -e /tmp/fail-\$(KERNELRELEASE) && \\
			printf '.section .modinfo\n.asciz "description=%s %s"\n' \$(file <\$(O)/rust/libkernel.rmeta) \$(file <\$(M)/edition) | \\
			as -o \$(M)/qedr_rs.ko
	END
	tar -cJf "$scratch/tree/usr/src/$package.tar.xz" -C "$scratch" "$package"
	install_tree "$package" "$1"
}

# install_kernel VERSION: one package stands for the image and the headers, and runs the hooks as Debian's do.
install_kernel() {
	local modules=$scratch/tree/usr/lib/modules/$1-test script
	mkdir -p "$modules/build/include" "$scratch/tree/DEBIAN"
	grep -E '^CONFIG_(RUST|RUSTC_VERSION_TEXT|QED_RDMA|INFINIBAND_USER_MEM)=' "/usr/src/linux-headers-$(</etc/qedr-kernel-release)/.config" \
		>"$modules/build/.config"
	touch "$modules"/{build/Module.symvers,modules.{order,builtin,builtin.modinfo,dep}}
	for script in postinst prerm; do
		printf '#!/bin/sh\nexec linux-run-hooks image %s %s /boot/vmlinuz -- "$@"\n' $script "$1-test" |
			install /dev/stdin "$scratch/tree/DEBIAN/$script"
	done
	install_tree "linux-headers-$1-test" "$1-1"
}

# as_version VERSION TREE: makes a copy of the driver's files that version.
as_version() {
	local source=("$2"/usr/src/qedr-rs-*)
	grep -rlF "qedr-rs-${source[0]##*-}" "$2" | xargs sed -i "s/qedr-rs-${source[0]##*-}/qedr-rs-$1/"
	sed -i "s/^PACKAGE_VERSION=.*/PACKAGE_VERSION=$1/" "${source[0]}/dkms.conf"
	echo "$1" >"${source[0]}/edition"
	mv "${source[0]}" "$2/usr/src/qedr-rs-$1"
}

# install_driver package|make VERSION
install_driver() {
	local src=$scratch/root/src
	if [[ $1 == package ]]; then
		dpkg-deb -R "$build"/deb/qedr-rs-dkms_*.deb "$scratch/tree"
		as_version "$2" "$scratch/tree"
		install_tree qedr-rs-dkms "$2"
	else
		rm -rf "$src/build"
		mkdir -p "$src/build/stage"
		cp -r packaging scripts "$src"
		cp -r "$build"/stage/{qedr-rs-dkms,libqedr-rs} "$src/build/stage"
		as_version "$2" "$src/build/stage/qedr-rs-dkms"
		machine /src/packaging/install
	fi
}

# modules_are 'KERNEL DRIVER'...: for each kernel, modprobe finds a module of that kernel's metadata and that driver.
modules_are() {
	local expected
	for expected; do is "$(machine modinfo -k "${expected% *}-test" -F description qedr_rs)" "$expected"; done
}

ours() { machine find /etc/dpkg /usr/{src,lib/modules,share/kernel} /var/{lib,tmp} -name '*qedr?rs*' ! -path '/var/lib/dpkg/*' 2>/dev/null || true; }

# upgrade_with_two_kernels package|make
upgrade_with_two_kernels() {
	install_source 7.3.1-1
	install_kernel 7.3.1
	install_driver "$1" 1
	has "$(install_kernel 7.3.2 2>&1)" 'QEDR-0913.*apt install linux-source-7.3=7.3.2-1$'
	install_source 7.3.2-1
	modules_are '7.3.1 1' '7.3.2 1'
	install_driver "$1" 2
	modules_are '7.3.1 2' '7.3.2 2'

	machine dpkg --remove linux-headers-7.3.1-test
	is "$(ls "$scratch/root/var/lib/qedr-rs")" 7.3.2-test
	if [[ $1 == package ]]; then machine dpkg --remove qedr-rs-dkms; else machine /src/packaging/install --remove; fi
	is "$(ours)" ''
}

the_advice_works() {
	install_source 7.3.2-1
	install_kernel 7.3.1
	install_kernel 7.3.2
	has "$(install_driver package 1 2>&1)" 'QEDR-0913.*apt install linux-source-7.3=7.3.1-1$'
	install_source 7.3.1-1
	modules_are '7.3.1 1' '7.3.2 1'

	# A build that fails costs no kernel its module.
	touch "$scratch/root/tmp/fail-7.3.1-test"
	if install_driver package 2; then fail 'the failure went unnoticed'; fi
	modules_are '7.3.1 1' '7.3.2 2'
	rm "$scratch/root/tmp/fail-7.3.1-test"
	machine dkms autoinstall -k 7.3.1-test
	modules_are '7.3.1 2'
	machine dpkg --remove qedr-rs-dkms
	is "$(ours)" ''
}

an_older_and_an_untested_series() {
	install_source 7.2.1-1
	install_kernel 7.2.1
	install_driver package 1
	has "$(install_kernel 7.19.1 2>&1)" 'QEDR-0913.*apt install linux-source-7.19=7.19.1-1$'
	has "$(install_source 7.19.1-1 2>&1)" 'QEDR-0915.*7.19.1-test is tried'
	modules_are '7.2.1 1' '7.19.1 1'
}

a_series_that_does_not_build_is_refused() {
	install_source 7.19.1-1
	install_driver package 1
	touch "$scratch/root/tmp/fail-7.19.1-test"
	install_kernel 7.19.1 >"$scratch/out" 2>&1
	has "$(<"$scratch/out")" 'QEDR-0912.*does not build for Linux 7.19.1-test'
	install_driver package 2
	is "$(machine dpkg --audit)" ''
	is "$(ours | grep -c '\.ko')" 0
}
