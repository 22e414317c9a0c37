/* SPDX-License-Identifier: GPL-2.0 */
/* Functions for the inlines and macros that Rust cannot call. They are in rust/helpers. */
#ifndef QEDR_RS_HELPERS_H
#define QEDR_RS_HELPERS_H

#include <linux/netdevice.h>
#include <linux/qed/qed_if.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_verbs.h>

enum qedr_rs_hop {
	/* Its address is in dst_dev_addr. */
	QEDR_RS_HOP_FOUND,
	/* It has been asked for its address. */
	QEDR_RS_HOP_ASKED,
	/* The destination is on this machine. */
	QEDR_RS_HOP_LOCAL,
};

struct workqueue_struct *qedr_rs_alloc_workqueue(const char *name, bool mem_reclaim);
void qedr_rs_kmemleak_not_leak(const void *object);
bool qedr_rs_ratelimit(void);
unsigned int qedr_rs_netdev_mtu(const struct net_device *ndev);
void qedr_rs_netdev_address(const struct net_device *ndev, u8 *address);
void qedr_rs_netdev_name(const struct net_device *ndev, char *name);
bool qedr_rs_netdev_is_up(const struct net_device *ndev);
struct net_device *qedr_rs_loopback(void);
void *qedr_rs_page_address(struct page *page);

bool qedr_rs_qed_is_recovering(const struct qed_dev *cdev);
bool qedr_rs_qed_layout_matches(const struct qed_dev *cdev, const struct pci_dev *pdev);
bool qedr_rs_qed_iwarp_has_syn_queue(const void *context);
bool qedr_rs_qed_rdma_has_cid_map(const void *context);
void qedr_rs_qed_iwarp_forget_buffers(void *context);
void qedr_rs_qed_rdma_stop_events(void *context);
void qedr_rs_qed_ll2_stop_callbacks(void *context, u8 handle);
u16 qedr_rs_qed_first_srq_id(const void *context);
void qedr_rs_qed_get_stats(struct qed_dev *cdev, struct qed_eth_stats *stats);
void qedr_rs_sb_ack(struct qed_sb_info *block, enum igu_int_cmd command, u8 update);
void qedr_rs_sb_update_sb_idx(struct qed_sb_info *block);

void qedr_rs_trace_command(const struct device *dev, const char *command, u32 object, int status);
void qedr_rs_trace_qp_state(const struct device *dev, u32 qp, const char *from, const char *to);
void qedr_rs_trace_event(const struct device *dev, const char *event, u64 handle);

void qedr_rs_dma_allow_any_segment(struct device *dev);
struct ib_device *qedr_rs_ib_alloc_device(size_t size);
struct device *qedr_rs_ib_device_dev(struct ib_device *device);
struct ib_device *qedr_rs_ib_device_from_dev(struct device *dev);
enum ib_mtu qedr_rs_iboe_get_mtu(int mtu);
struct ib_ucontext *qedr_rs_udata_context(struct ib_udata *udata);
struct ib_udata *qedr_rs_bundle_udata(struct uverbs_attr_bundle *bundle);
int qedr_rs_mmap_io(struct ib_ucontext *context, struct vm_area_struct *vma, phys_addr_t address,
		    struct rdma_user_mmap_entry *entry, bool write_combining);
int qedr_rs_port_address(struct ib_device *device, u32 port, u8 *address);
struct net *qedr_rs_get_port_net(struct ib_device *device, u32 port);
void qedr_rs_put_net(struct net *net);
u16 qedr_rs_vlan_id(struct net *net, int ifindex);
bool qedr_rs_port_has_address(struct ib_device *device, const struct sockaddr *address);
int qedr_rs_first_hop(struct rdma_dev_addr *from, const struct sockaddr *local,
		      const struct sockaddr *remote);
enum rdma_network_type qedr_rs_gid_network_type(const struct ib_gid_attr *attr);
struct nlattr *qedr_rs_nla_nest_start(struct sk_buff *skb, int type);
void qedr_rs_nla_nest_end(struct sk_buff *skb, struct nlattr *start);

#endif
