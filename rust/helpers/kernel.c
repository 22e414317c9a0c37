// SPDX-License-Identifier: GPL-2.0
/* Shims for rust/kernel_ext, and for the memory management that rust/qed needs. */

#include <linux/kmemleak.h>
#include <linux/mm.h>
#include <linux/ratelimit.h>
#include <linux/workqueue.h>

#include "qedr_rs_helpers.h"

struct workqueue_struct *qedr_rs_alloc_workqueue(const char *name, bool mem_reclaim)
{
	return alloc_workqueue("%s", WQ_UNBOUND | (mem_reclaim ? WQ_MEM_RECLAIM : 0), 0, name);
}

void qedr_rs_kmemleak_not_leak(const void *object)
{
	kmemleak_not_leak(object);
}

bool qedr_rs_ratelimit(void)
{
	static DEFINE_RATELIMIT_STATE(state, DEFAULT_RATELIMIT_INTERVAL, DEFAULT_RATELIMIT_BURST);

	return ___ratelimit(&state, KBUILD_MODNAME);
}

unsigned int qedr_rs_netdev_mtu(const struct net_device *ndev)
{
	return READ_ONCE(ndev->mtu);
}

void qedr_rs_netdev_address(const struct net_device *ndev, u8 *address)
{
	memcpy(address, ndev->dev_addr, ETH_ALEN);
}

void qedr_rs_netdev_name(const struct net_device *ndev, char *name)
{
	strscpy(name, ndev->name, IFNAMSIZ);
}

bool qedr_rs_netdev_is_up(const struct net_device *ndev)
{
	return netif_running(ndev) && netif_carrier_ok(ndev);
}

struct net_device *qedr_rs_loopback(void)
{
	return init_net.loopback_dev;
}

void *qedr_rs_page_address(struct page *page)
{
	return page_address(page);
}
