# SPDX-License-Identifier: GPL-2.0 OR MIT
# shellcheck shell=bash
# Makes Debian trees in the cache, on the host. It is sourced after common.sh.

# shellcheck disable=SC2034 # For the script that sources this.
cache=$(realpath -m "${QEDR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/qedr-rs}")
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

install_prerequisites() {
	local missing=()
	command -v mmdebstrap >/dev/null || missing+=(mmdebstrap)
	[[ -e $keyring ]] || missing+=(debian-archive-keyring)
	((EUID == 0)) || command -v newuidmap >/dev/null || missing+=(uidmap)
	if ((${#missing[@]})); then
		local as_root=()
		((EUID == 0)) || as_root=(sudo -n)
		say "Installing ${missing[*]}"
		{ "${as_root[@]}" apt-get -qq update || true; } >/dev/null 2>&1
		"${as_root[@]}" apt-get -qq install -y "${missing[@]}" >/dev/null 2>&1 </dev/null ||
			die QEDR-0904 "a prerequisite is missing; run: sudo apt-get install ${missing[*]}"
	fi
	((EUID == 0)) || grep -qE "^($(id -un)|$EUID):" /etc/subuid || die QEDR-0904 "you have no subordinate ids; run:" \
		"sudo usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 $(id -un)"
}

# bootstrap ROOT SCRIPT [FILE]...: makes a minimal trixie, and runs SCRIPT in it with the other files beside it.
bootstrap() {
	local root=$1 mirror options=() line file
	install_prerequisites
	mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format "\$(REPO_URI)" 'Label: Debian' | sed -n 1p)}
	while read -r line; do
		options+=("--aptopt=$line")
	done < <(apt-config dump | grep -iE '^Acquire::(Check-Valid-Until|Check-Date|https?::Proxy)' || true)

	# shellcheck disable=SC2016 # mmdebstrap expands the hooks.
	options+=(--customize-hook='mkdir -p "$1/setup" "$1/etc/ssl/certs"')
	for file in "${@:2}"; do options+=(--customize-hook="upload ${file@Q} /setup/${file##*/}"); done

	rm -rf "$root"
	mkdir -p "$root"
	# A tar stream lets an ordinary user own the result. Files go in by "upload", which the hooks' user need not be
	# able to read. The host's CA bundle serves an https mirror.
	mmdebstrap --quiet --variant=apt --format=tar --mode="$( ((EUID == 0)) && echo root || echo unshare)" \
		--keyring="$keyring" --aptopt='Acquire::Retries "3"' "${options[@]}" \
		--customize-hook="upload /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt" \
		--customize-hook="chroot \"\$1\" bash /setup/${2##*/} && rm -r \"\$1/setup\"" \
		trixie - ${mirror:+"$mirror"} </dev/null |
		tar -x --no-same-owner --exclude='./dev/*' -C "$root"
	touch "$root/.bootstrapped"
}
