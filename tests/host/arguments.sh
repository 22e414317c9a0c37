# SPDX-License-Identifier: GPL-2.0 OR MIT
# shellcheck shell=bash disable=SC2034 # The variables are for the script that sources this.
# Goes to the top of the checkout, and takes "NAME [OPTION]... --" off the arguments, into `share` and `options`.
set -euo pipefail
cd "$(dirname "$0")/../.."

share=build/logs/$1 options=()
while shift && [[ $1 != -- ]]; do options+=("$1"); done
shift
