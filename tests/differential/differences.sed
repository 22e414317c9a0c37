# SPDX-License-Identifier: GPL-2.0 OR MIT
# Where firmware gets something else from our stack than from the C stack, and why. Each rule is applied to both traces.
