/* SPDX-License-Identifier: GPL-2.0 */
/* What bindgen reads. */

#include <linux/qed/qed_rdma_if.h>
#include <linux/qed/qede_rdma.h>
#include <linux/qed/roce_common.h>
#include <linux/qed/iwarp_common.h>
#include <linux/rtnetlink.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_sysfs.h>
#include <rdma/ib_umem.h>
#include <rdma/iw_cm.h>
#include <rdma/uverbs_ioctl.h>

#include "qedr_rs_helpers.h"

/* bindgen drops macros that are built with casts or BIT(), and those of other headers. */
enum {
	QEDR_RS_PORT_ROCE_V1 = RDMA_CORE_PORT_IBA_ROCE,
	QEDR_RS_PORT_ROCE_V2 = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP,
	QEDR_RS_PORT_IWARP = RDMA_CORE_PORT_IWARP,
	QEDR_RS_MAD_SIZE = IB_MGMT_MAD_SIZE,
	QEDR_RS_QP_ATTR_STANDARD_BITS = IB_QP_ATTR_STANDARD_BITS,
	QEDR_RS_ATOMIC_COMP64 = PCI_EXP_DEVCAP2_ATOMIC_COMP64,
};
