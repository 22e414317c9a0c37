// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Regions in huge pages, which the driver may describe to firmware in pages of that size. */
#include <sys/mman.h>

#include "harness.h"

#define HUGE_PAGE (2 * MiB)

/* The region starts and ends inside a huge page. */
TEST(region_in_huge_pages)
{
	const size_t offset = HUGE_PAGE - 3 * PAGE - 5, length = HUGE_PAGE + 7 * PAGE;
	uint8_t *memory = mmap(NULL, 3 * HUGE_PAGE, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
	struct end *a = new_pair(.bytes = length), *b = a->peer;
	/* Its own address, and two that lie elsewhere in their huge pages. */
	const uint64_t iovas[] = { (uintptr_t)memory + offset, 0x100000000 + offset % PAGE, 0x100000000 + offset + 16 * PAGE };

	if (memory == MAP_FAILED)
		skip("vm.nr_hugepages is below 3");
	for (size_t i = 0; i < ARRAY_SIZE(iovas); i++) {
		b->mr = MUST(ibv_reg_mr_iova(dev.pd, memory + offset, length, iovas[i], ALL_ACCESS));
		b->bytes = (void *)iovas[i];
		fill(a->bytes, length, i);
		post(a, .length = length);
		expect(a->send_cq, 0);
		OK(memcmp(memory + offset, a->bytes, length));
		CHECK(!memory[offset - 1] && !memory[offset + length]);
	}
}
