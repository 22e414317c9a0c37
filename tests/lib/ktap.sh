# SPDX-License-Identifier: GPL-2.0 OR MIT
# shellcheck shell=bash
# KTAP for tests in shell. A test script declares its cases with `add_case`, and ends with `run_cases`.

tests=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
# shellcheck disable=SC2034 # For the tests.
build=$(realpath -m "$tests/../build")
case_names=() case_commands=()
readonly exit_skip=4

# add_case NAME [COMMAND...]: the default command is the function NAME.
add_case() {
	case_names+=("$1")
	(($# == 1)) || shift
	case_commands+=("${*@Q}")
}

# add_cases FUNCTION...
add_cases() {
	local name
	for name; do add_case "$name"; done
}

fail() {
	echo "$*" >&2
	exit 1
}

skip() {
	echo "$*"
	exit $exit_skip
}

# await COMMAND...: repeats COMMAND until it succeeds, for up to a minute.
await() {
	local deadline=$((SECONDS + 60))
	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for: $*"
		sleep 0.1
	done
}

# has TEXT PATTERN: fails unless a line of TEXT matches the extended regular expression.
has() { grep -qE -- "$2" <<<"$1" || fail "expected /$2/ in: $1"; }

# is ACTUAL EXPECTED
is() { [[ $1 == "$2" ]] || fail "expected '$2', got '$1'"; }

# Runs in a subshell, which ends at the first command that fails and takes its background jobs along.
run_case() {
	set -eEo pipefail
	trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
	# shellcheck disable=SC2046 # One word per job.
	trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
	eval "$1"
}

# run_cases [PATTERN...]: runs the cases whose names match, or all. A case's output is shown if it fails, and its lines
# that start with "# " always. Each case has an empty directory, $scratch.
run_cases() {
	local index number=0 verdict=0 log start pattern found chosen=()
	(($#)) || set -- '*'
	for pattern; do
		found=''
		for index in "${!case_names[@]}"; do
			# shellcheck disable=SC2053 # It is a pattern.
			[[ ${case_names[index]} != $pattern ]] || chosen[index]=1 found=1
		done
		[[ $found ]] || fail "there is no case $pattern"
	done
	printf 'KTAP version 1\n1..%d\n' ${#chosen[@]}
	for index in "${!chosen[@]}"; do
		scratch=$(mktemp -d) log=$(mktemp) start=$SECONDS
		(run_case "${case_commands[index]}") &>"$log" </dev/null
		report $? "$((++number)) ${case_names[index]}" "$log" $((SECONDS - start)) || verdict=1
		rm -rf "$scratch" "$log"
	done
	return $verdict
}

# report STATUS TITLE LOG SECONDS
report() {
	(($4 < 3)) || echo "# took $4 s"
	case $1 in
	0) grep -a '^# ' "$3"; echo "ok $2" ;;
	"$exit_skip") echo "ok $2 # SKIP $(tail -n 1 "$3")" ;;
	*) tail -n 60 "$3" | awk '{ print "# " $0 }'; echo "not ok $2"; return 1 ;;
	esac
}
