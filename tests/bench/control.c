// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The cost of creating objects. With the argument "growth", that of a registration ten times as large. */
#include <sys/mman.h>

#include "meter.h"
#include "pair.h"

#define DEPTH 256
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

	pinned = pinned_kib();
	MUST(try_qp(cq, cap));
	printf("KiB pinned by a QP (not instructions)\t%ld\n", pinned_kib() - pinned);
}
