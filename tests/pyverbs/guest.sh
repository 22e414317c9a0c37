#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR MIT
# Runs rdma-core's pyverbs suite on this machine's port. suite.py describes the output.
# shellcheck source=tests/lib/stack.sh
. "$(dirname "$0")/../lib/stack.sh"
set -euo pipefail
find_port

copy=$(mktemp -d)/tests
trap 'rm -r "${copy%/*}"' EXIT
cp -r /usr/share/doc/rdma-core/tests "$copy"
gunzip "$copy"/*.gz
# This file would import every vendor's tests.
: >"$copy/__init__.py"
echo 16 >/proc/sys/vm/nr_hugepages
python3 "$tests/pyverbs/suite.py" "$copy" --dev "$device" --gid "$gid_index"
