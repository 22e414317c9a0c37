# SPDX-License-Identifier: GPL-2.0 OR MIT
# The differences on RoCE alone. See both.sed.

# QP1's transmit queue has room for the header and the SGEs of every request.
/^command ll2_tx_queue_start/s/ pbl_size=[0-9]+//

# On a VLAN the service level is the priority, which qed takes from the top bits of the id. C leaves them 0.
s/ vlan_id=40967\b/ vlan_id=7/

# QP1's CQ has two pages more, as any kernel client's.
s/ max_cqes=1023 pbl_num_pages=8 dpi=0 / max_cqes=767 pbl_num_pages=6 dpi=0 /
