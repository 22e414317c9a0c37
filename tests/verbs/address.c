// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The address of a connection. QEDR_TEST_GID_INDEX chooses another GID, as stack/vlan.sh does. */
#include "harness.h"

/* A QP that is connected to itself. */
static struct end *looped(struct ibv_qp_attr *path, uint8_t service_level)
{
	const char *index = getenv("QEDR_TEST_GID_INDEX");
	struct end *a = new_end();

	if (index)
		OK(ibv_query_gid_ex(dev.context, PORT, atoi(index), &dev.gid, 0));
	*path = path_to(a->qp->qp_num);
	path->ah_attr.sl = service_level;
	bring_to(a->qp, IBV_QPS_RTS, *path);
	return a->peer = a;
}

static struct ibv_ah_attr address_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr got;

	OK(ibv_query_qp(qp, &got, IBV_QP_AV, &init));
	return got.ah_attr;
}

/* The priority that firmware is given for it is checked in tests/differential. */
TEST(service_level)
{
	struct ibv_qp_attr path;
	struct end *a = looped(&path, 5);

	post(a, .length = 8, .remote = PAGE);
	expect(a->send_cq, 0);
}

/* Firmware can change the IP header of a connected QP, but not its VLAN tag. */
TEST(change_in_sqd_is_made_or_refused)
{
	struct ibv_qp_attr path;
	struct end *a = looped(&path, 5);
	bool tagged = getenv("QEDR_TEST_GID_INDEX");

	CHECK_EQ(address_of(a->qp).sl, 5);
	OK(set_state(a->qp, IBV_QPS_SQD));
	path.ah_attr.grh.traffic_class = 0x28;
	OK(ibv_modify_qp(a->qp, &path, IBV_QP_AV));
	CHECK_EQ(address_of(a->qp).grh.traffic_class, 0x28);
	path.ah_attr.sl = 3;
	CHECK_EQ(ibv_modify_qp(a->qp, &path, IBV_QP_AV), tagged ? EOPNOTSUPP : 0);
	CHECK_EQ(address_of(a->qp).sl, tagged ? 5 : 3);
}
