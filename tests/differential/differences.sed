# SPDX-License-Identifier: GPL-2.0 OR MIT
# Where firmware gets something else from our stack than from the C stack, and why. Each rule is applied to both traces.

# Work rings are sized from the capacities asked for, not for the largest possible entries.
s/ (sq|rq)_num_pages=[0-9]+//

# QP1's transmit queue has room for the header and the SGEs of every request.
/^command ll2_tx_queue_start/s/ pbl_size=[0-9]+//

# On a VLAN the service level is the priority, which qed takes from the top bits of the id. C leaves them 0.
s/ vlan_id=40967\b/ vlan_id=7/

# A list of receives gets one doorbell, and not one each. This rule keeps the last of a run, and must come last.
$!N; /^(doorbell rq icid=[0-9]+ ).*\n\1/!P; D
