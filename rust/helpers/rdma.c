// SPDX-License-Identifier: GPL-2.0
/* Shims for rust/rdma. */

#include <net/netlink.h>
#include <rdma/ib_addr.h>
#include <rdma/uverbs_ioctl.h>

#include "qedr_rs_helpers.h"

/* dma_set_max_seg_size() for a device that may be mapping meanwhile. Either limit is right for it. */
void qedr_rs_dma_allow_any_segment(struct device *dev)
{
	if (dev->dma_parms)
		WRITE_ONCE(dev->dma_parms->max_segment_size, UINT_MAX);
}

struct ib_device *qedr_rs_ib_alloc_device(size_t size)
{
	return _ib_alloc_device(size, &init_net);
}

struct device *qedr_rs_ib_device_dev(struct ib_device *device)
{
	return &device->dev;
}

struct ib_device *qedr_rs_ib_device_from_dev(struct device *dev)
{
	return rdma_device_to_ibdev(dev);
}

enum ib_mtu qedr_rs_iboe_get_mtu(int mtu)
{
	return iboe_get_mtu(mtu);
}

struct ib_ucontext *qedr_rs_udata_context(struct ib_udata *udata)
{
	return rdma_udata_to_uverbs_attr_bundle(udata)->context;
}

struct ib_udata *qedr_rs_bundle_udata(struct uverbs_attr_bundle *bundle)
{
	return &bundle->driver_udata;
}

int qedr_rs_mmap_io(struct ib_ucontext *context, struct vm_area_struct *vma, phys_addr_t address,
		    struct rdma_user_mmap_entry *entry, bool write_combining)
{
	pgprot_t prot = write_combining ? pgprot_writecombine(vma->vm_page_prot) :
					  pgprot_noncached(vma->vm_page_prot);

	return rdma_user_mmap_io(context, vma, PHYS_PFN(address), entry->npages * PAGE_SIZE, prot,
				 entry);
}

int qedr_rs_port_address(struct ib_device *device, u32 port, u8 *address)
{
	struct net_device *ndev = ib_device_get_netdev(device, port);

	if (!ndev)
		return -ENODEV;
	memcpy(address, ndev->dev_addr, ETH_ALEN);
	dev_put(ndev);
	return 0;
}

struct net *qedr_rs_get_port_net(struct ib_device *device, u32 port)
{
	struct net_device *ndev = ib_device_get_netdev(device, port);
	struct net *net;

	if (!ndev)
		return NULL;
	scoped_guard(rcu)
		net = maybe_get_net(dev_net_rcu(ndev));
	dev_put(ndev);
	return net;
}

void qedr_rs_put_net(struct net *net)
{
	put_net(net);
}

u16 qedr_rs_vlan_id(struct net *net, int ifindex)
{
	struct net_device *ndev;

	guard(rcu)();
	ndev = dev_get_by_index_rcu(net, ifindex);
	return ndev ? rdma_vlan_dev_vlan_id(ndev) : U16_MAX;
}

enum rdma_network_type qedr_rs_gid_network_type(const struct ib_gid_attr *attr)
{
	return rdma_gid_attr_network_type(attr);
}

struct nlattr *qedr_rs_nla_nest_start(struct sk_buff *skb, int type)
{
	return nla_nest_start_noflag(skb, type);
}

void qedr_rs_nla_nest_end(struct sk_buff *skb, struct nlattr *start)
{
	nla_nest_end(skb, start);
}
