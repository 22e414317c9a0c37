/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Moves reliable QPs through their states. */
#ifndef CONNECT_H
#define CONNECT_H

#include "device.h"

/* The attributes of a connection to the QP `remote` on this port. Tests may change them. */
struct ibv_qp_attr path_to(uint32_t remote);

/* The attributes that the step up to `state` takes. */
int step_mask(enum ibv_qp_type type, enum ibv_qp_state state);

/* Takes each step from the QP's state up to `state`, which is INIT, RTR or RTS. On iWARP that connects nothing. */
void bring_to_(struct ibv_qp *qp, enum ibv_qp_state state, struct ibv_qp_attr path);
#define bring_to(...) TRACED(bring_to_(__VA_ARGS__))

/* For the transitions that take no attributes. Returns what ibv_modify_qp() does. */
int set_state(struct ibv_qp *qp, enum ibv_qp_state state);
enum ibv_qp_state state_of(struct ibv_qp *qp);

#endif
