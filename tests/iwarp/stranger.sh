#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Runs a program of this directory on the machine `main`, while `peer` provides the sockets of lib/stranger.h.
#
# usage: stranger.sh PROGRAM [CASE...]
# shellcheck source=tests/lib/wire.sh
. "$(dirname "$0")/../lib/wire.sh"

start_notes "$1"
trap 'tell status' EXIT
exchange_addresses
with_puppet "$build/tests/iwarp/$1" "${@:2}"
