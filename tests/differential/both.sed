# SPDX-License-Identifier: GPL-2.0 OR MIT
# Where firmware gets something else from our stack than from the C stack, and why. Each rule is applied to both traces.

# Work rings are sized from the capacities asked for, not for the largest possible entries.
s/ (sq|rq)_num_pages=[0-9]+//g

# A kernel client's CQ has two pages more, for entries that are polled and not yet reported, so that it cannot overrun.
s/ max_cqes=383 pbl_num_pages=3 dpi=0 / max_cqes=127 pbl_num_pages=1 dpi=0 /

# A program's CQ of 1,024 entries or more is a sixteenth larger, for the entries of reset and destroyed QPs.
s/ max_cqes=2303 pbl_num_pages=18 / max_cqes=2175 pbl_num_pages=17 /

# A list of receives gets one doorbell, and not one each. This rule keeps the last of a run, and must come last.
$!N; /^(doorbell rq icid=[0-9]+ ).*\n\1/!P; D
