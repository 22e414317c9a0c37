// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The cost of creating and connecting objects. With the argument "growth", that of a registration ten times as large. */
#include <sys/mman.h>

#include "meter.h"
#include "pair.h"

#define DEPTH 256
#define CONNECTIONS 201
#define CONTROL_ROW(title, sample, count) ROW(title, sample, .samples = count, .waits_for_firmware = true)

static const struct ibv_qp_cap cap = { DEPTH, DEPTH, 1, 1, 0 };
static struct ibv_cq *cq;
static void *memory;
static size_t length;

static void create_cq(void)
{
	struct ibv_cq *made;

	MEASURE(made = ibv_create_cq(dev.context, DEPTH, NULL, NULL, 0));
	OK(ibv_destroy_cq(MUST(made)));
}

static void create_qp(void)
{
	struct ibv_qp *made;

	MEASURE(made = try_qp(cq, cap));
	OK(ibv_destroy_qp(MUST(made)));
}

static struct ibv_qp *qp;

static void reconnect_qp(void)
{
	struct ibv_qp_attr path = path_to(qp->qp_num);

	/* The C driver resets a QP only from there. */
	OK(set_state(qp, IBV_QPS_ERR));
	MEASURE(OK(set_state(qp, IBV_QPS_RESET)); bring_to(qp, IBV_QPS_RTS, path));
}

/* Each sample takes a sender that has never been connected. */
static struct ibv_qp *senders[CONNECTIONS];
static int connected_senders;

static void connect_sender(void)
{
	struct ibv_qp *sender = senders[connected_senders++];
	struct ibv_qp_attr path = path_to(sender->qp_num);

	MEASURE(bring_to(sender, IBV_QPS_RTS, path));
}

/* The QPs under test have so many free numbers below theirs. */
static void connection_rows(int free_numbers, const char *reconnect_title, const char *sender_title)
{
	struct ibv_qp_init_attr_ex sender = {
		.send_cq = cq, .cap = { DEPTH, 0, 1, 0, 0 }, .qp_type = IBV_QPT_XRC_SEND,
		.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = dev.pd,
	};
	struct ibv_qp *lower[free_numbers + 1];

	for (int i = 0; i < free_numbers; i++)
		lower[i] = MUST(try_qp(cq, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }));
	qp = MUST(try_qp(cq, cap));
	for (int i = 0; i < CONNECTIONS; i++)
		senders[i] = MUST(ibv_create_qp_ex(dev.context, &sender));
	for (int i = 0; i < free_numbers; i++) {
		/* The C driver frees no number in the reset state. */
		bring_to(lower[i], IBV_QPS_INIT, path_to(0));
		OK(ibv_destroy_qp(lower[i]));
	}

	bring_to(qp, IBV_QPS_RTS, path_to(qp->qp_num));
	CONTROL_ROW(reconnect_title, reconnect_qp, CONNECTIONS);
	connected_senders = 0;
	CONTROL_ROW(sender_title, connect_sender, CONNECTIONS);
	for (int i = 0; i < CONNECTIONS; i++)
		OK(ibv_destroy_qp(senders[i]));
	OK(ibv_destroy_qp(qp));
}

static void register_memory(void)
{
	struct ibv_mr *made;

	MEASURE(made = ibv_reg_mr(dev.pd, memory, length, ALL_ACCESS));
	OK(ibv_dereg_mr(MUST(made)));
}

/* The pages are present before the first sample. */
static void registration_row(const char *title, size_t bytes, int huge, unsigned int samples)
{
	length = bytes;
	memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | huge, -1, 0);
	CHECK(memory != MAP_FAILED);
	if (!huge)
		OK(madvise(memory, length, MADV_NOHUGEPAGE));
	OK(madvise(memory, length, MADV_POPULATE_WRITE));
	CONTROL_ROW(title, register_memory, samples);
	OK(munmap(memory, length));
}

int main(int argc, char **argv)
{
	long pinned;

	open_device();
	if (argc > 1 && !strcmp(argv[1], "growth")) {
		registration_row("Register 2,560 MiB", 2560 * MiB, 0, 3);
		return 0;
	}
	cq = new_cq(DEPTH);
	CONTROL_ROW("Create a CQ of 256", create_cq, 201);
	CONTROL_ROW("Create a QP", create_qp, 201);
	registration_row("Register 4 KiB", PAGE, 0, 201);
	registration_row("Register 256 MiB", 256 * MiB, 0, 7);
	registration_row("Register 256 MiB of huge pages", 256 * MiB, MAP_HUGETLB, 7);
	connection_rows(0, "Reset and reconnect a QP", "Connect an XRC sender");
	connection_rows(2000, "Reset and reconnect above 2,000 free numbers", "Connect an XRC sender above 2,000 free numbers");

	pinned = pinned_kib();
	MUST(try_qp(cq, cap));
	printf("KiB pinned by a QP (not instructions)\t%ld\n", pinned_kib() - pinned);
}
