// SPDX-License-Identifier: GPL-2.0
/* Shims for rust/rdma. */

#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/ip6_route.h>
#include <net/netlink.h>
#include <net/route.h>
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

/* Whether @address is on the interface of the device's first port, or on a VLAN of it. It does not sleep. */
bool qedr_rs_port_has_address(struct ib_device *device, const struct sockaddr *address)
{
	const struct sockaddr_in6 *v6 = (const void *)address;
	const struct sockaddr_in *v4 = (const void *)address;
	struct net_device *port, *ndev;
	struct net *net;

	guard(rcu)();
	port = rcu_dereference(device->port_data[1].netdev);
	if (!port)
		return false;
	net = dev_net_rcu(port);
	if (address->sa_family == AF_INET) {
		ndev = __ip_dev_find(net, v4->sin_addr.s_addr, false);
		return ndev && (ndev == port || rdma_vlan_dev_real_dev(ndev) == port);
	}
	if (IS_ENABLED(CONFIG_IPV6))
		for_each_netdev_rcu(net, ndev)
			if ((ndev == port || rdma_vlan_dev_real_dev(ndev) == port) &&
			    ipv6_chk_addr(net, &v6->sin6_addr, ndev, true))
				return true;
	return false;
}

static struct dst_entry *route(const struct rdma_dev_addr *from, const struct sockaddr *local,
			       const struct sockaddr *remote, const void **target, bool *is_local)
{
	const struct sockaddr_in6 *to6 = (const void *)remote;
	const struct sockaddr_in *to4 = (const void *)remote;
	struct dst_entry *dst;

	if (remote->sa_family == AF_INET) {
		struct flowi4 flow = {
			.flowi4_oif = from->bound_dev_if,
			.saddr = ((const struct sockaddr_in *)local)->sin_addr.s_addr,
			.daddr = to4->sin_addr.s_addr,
		};
		struct rtable *found = ip_route_output_key(from->net, &flow);

		if (IS_ERR(found))
			return ERR_CAST(found);
		*target = &to4->sin_addr;
		*is_local = found->rt_type == RTN_LOCAL;
		return &found->dst;
	}
	if (!IS_ENABLED(CONFIG_IPV6))
		return ERR_PTR(-EAFNOSUPPORT);
	dst = ip6_dst_lookup_flow(from->net, NULL, &(struct flowi6){
		.flowi6_oif = from->bound_dev_if,
		.saddr = ((const struct sockaddr_in6 *)local)->sin6_addr,
		.daddr = to6->sin6_addr,
	}, NULL);
	*target = &to6->sin6_addr;
	*is_local = !IS_ERR(dst) && dst_rt6_info(dst)->rt6i_flags & RTF_LOCAL;
	return dst;
}

/*
 * Finds the first hop to @remote, and returns an enum qedr_rs_hop or an error. rdma_resolve_ip() would need
 * the core's one work queue, whose items take the lock that rdma_connect() holds.
 */
int qedr_rs_first_hop(struct rdma_dev_addr *from, const struct sockaddr *local,
		      const struct sockaddr *remote)
{
	struct neighbour *neighbour;
	struct dst_entry *dst;
	const void *target;
	bool is_local;
	int hop;

	dst = route(from, local, remote, &target, &is_local);
	if (IS_ERR(dst))
		return PTR_ERR(dst);
	neighbour = is_local ? NULL : dst_neigh_lookup(dst, target);
	dst_release(dst);
	if (!neighbour)
		return is_local ? QEDR_RS_HOP_LOCAL : -EHOSTUNREACH;

	neigh_event_send(neighbour, NULL);
	hop = READ_ONCE(neighbour->nud_state) & NUD_VALID ? QEDR_RS_HOP_FOUND : QEDR_RS_HOP_ASKED;
	neigh_ha_snapshot(from->dst_dev_addr, neighbour, neighbour->dev);
	neigh_release(neighbour);
	return hop;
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
