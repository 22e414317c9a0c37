// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The memory that commands name. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "fuzz.h"

#define ARENA_PAGES 640

/* Rings and regions overlap in here. The page after it cannot be pinned, and the one before only for reading. */
static uint64_t arena;
static int udmabuf;

void prepare_memory(void)
{
	uint8_t *pages = map_memory((ARENA_PAGES + 2) * PAGE, MAP_PRIVATE);

	OK(mprotect(pages, PAGE, PROT_READ));
	OK(mprotect(pages + (ARENA_PAGES + 1) * PAGE, PAGE, PROT_NONE));
	arena = (uintptr_t)pages + PAGE;
	udmabuf = open("/dev/udmabuf", O_RDWR);
	if (udmabuf < 0)
		skip("there is no /dev/udmabuf");
}

/* Each region gets its own, because DMA-API debugging warns when udmabuf maps a page eight times. */
int new_dmabuf(void)
{
	int dmabuf, memory = memfd_create("fuzz", MFD_ALLOW_SEALING);

	OK(ftruncate(memory, DMABUF_PAGES * PAGE));
	OK(fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK));
	dmabuf = ioctl(udmabuf, UDMABUF_CREATE, &(struct udmabuf_create){ .memfd = memory, .size = DMABUF_PAGES * PAGE });
	CHECK(dmabuf >= 0);
	OK(close(memory));
	return dmabuf;
}

uint64_t some_pages(size_t count)
{
	return arena + PAGE * (percent(20) ? ONE_OF(0, ARENA_PAGES - count) : below(ARENA_PAGES - count));
}
