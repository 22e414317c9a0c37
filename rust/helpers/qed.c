// SPDX-License-Identifier: GPL-2.0
/* Shims for rust/qed. */

#include "qedr_rs_helpers.h"

/* It relies on types that the header above brings. */
#include <linux/qed/qed_eth_if.h>

/* qed's private headers, for the few things that none of its operations tells or does. */
#include "qed.h"
#include "qed_ll2.h"
#include "qed_rdma.h"
#include "qed_sp.h"

bool qedr_rs_qed_is_recovering(const struct qed_dev *cdev)
{
	return READ_ONCE(cdev->recov_in_prog);
}

/* Symbol versions do not vouch for a private structure, so look for a known value behind the flag. */
bool qedr_rs_qed_layout_matches(const struct qed_dev *cdev, const struct pci_dev *pdev)
{
	static_assert(offsetof(struct qed_dev, pdev) > offsetof(struct qed_dev, recov_in_prog));

	return cdev->pdev == pdev;
}

bool qedr_rs_qed_iwarp_has_syn_queue(const void *context)
{
	const struct qed_hwfn *hwfn = context;
	const struct qed_iwarp_info *iwarp = &hwfn->p_rdma_info->iwarp;

	return iwarp->max_mtu && iwarp->ll2_syn_handle != QED_IWARP_HANDLE_INVAL;
}

bool qedr_rs_qed_rdma_has_cid_map(const void *context)
{
	const struct qed_hwfn *hwfn = context;

	return hwfn->p_rdma_info->cid_map.bitmap;
}

void qedr_rs_qed_iwarp_forget_buffers(void *context)
{
	struct qed_hwfn *hwfn = context;
	struct qed_iwarp_info *iwarp = &hwfn->p_rdma_info->iwarp;

	iwarp->mpa_bufs = NULL;
	iwarp->partial_fpdus = NULL;
	iwarp->mpa_intermediate_buf = NULL;
}

/* As qed_spq_unregister_async_cb(), which is not exported. rdma_init registers the callback anew. */
void qedr_rs_qed_rdma_stop_events(void *context)
{
	struct qed_hwfn *hwfn = context;

	WRITE_ONCE(hwfn->p_spq->async_comp_cb[hwfn->p_rdma_info->proto], NULL);
}

/* A completion finds no packet to report then, and no receive queue. */
void qedr_rs_qed_ll2_stop_callbacks(void *context, u8 handle)
{
	struct qed_hwfn *hwfn = context;
	struct qed_ll2_info *ll2 = &hwfn->p_ll2_info[handle];

	scoped_guard(spinlock_irqsave, &ll2->tx_queue.lock)
		INIT_LIST_HEAD(&ll2->tx_queue.active_descq);
	scoped_guard(spinlock_irqsave, &ll2->rx_queue.lock)
		ll2->rx_queue.b_cb_registered = false;
}

u16 qedr_rs_qed_first_srq_id(const void *context)
{
	const struct qed_hwfn *hwfn = context;

	return hwfn->p_rdma_info->srq_id_offset;
}

/* The one operation that is needed from qed's table for Ethernet. */
void qedr_rs_qed_get_stats(struct qed_dev *cdev, struct qed_eth_stats *stats)
{
	qed_get_eth_ops()->get_vport_stats(cdev, stats);
}

void qedr_rs_sb_ack(struct qed_sb_info *block, enum igu_int_cmd command, u8 update)
{
	qed_sb_ack(block, command, update);
}

void qedr_rs_sb_update_sb_idx(struct qed_sb_info *block)
{
	qed_sb_update_sb_idx(block);
}
