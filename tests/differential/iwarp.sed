# SPDX-License-Identifier: GPL-2.0 OR MIT
# The differences on iWARP alone. See both.sed.
