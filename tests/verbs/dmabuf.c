// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Memory regions on a dma-buf, which udmabuf makes of ordinary memory. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "harness.h"

#define SIZE (16 * HOST_PAGE)

static uint8_t *contents;

static int new_dmabuf(void)
{
	int buffer, device = open("/dev/udmabuf", O_RDWR), memory = memfd_create("test", MFD_ALLOW_SEALING);

	if (device < 0)
		skip("there is no /dev/udmabuf");
	OK(ftruncate(memory, SIZE));
	OK(fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK));
	contents = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	CHECK(contents != MAP_FAILED);
	buffer = ioctl(device, UDMABUF_CREATE, &(struct udmabuf_create){ .memfd = memory, .size = SIZE });
	CHECK(buffer >= 0);
	return buffer;
}

TEST(write_and_read_at_an_offset)
{
	const size_t offset = HOST_PAGE + 100, length = 5 * PAGE;
	const uint64_t iova = 0x5500000000 + 100;
	struct end *a = new_pair(), *b = a->peer;
	int buffer = new_dmabuf();

	b->mr = MUST(ibv_reg_dmabuf_mr(dev.pd, offset, length, iova, buffer, ALL_ACCESS));
	b->bytes = (void *)iova;
	/* The region keeps the buffer. */
	OK(close(buffer));

	fill(a->bytes, length, 1);
	post(a, .id = 1, .length = length);
	post(a, .id = 2, .opcode = IBV_WR_RDMA_READ, .length = length, .local = length);
	expect(a->send_cq, 1);
	expect(a->send_cq, 2);
	CHECK(is_zero(contents, offset) && is_filled(contents + offset, length, 1) && !contents[offset + length]);
	CHECK(is_filled(a->bytes + length, length, 1));
	OK(ibv_dereg_mr(b->mr));
}

TEST(bad_requests)
{
	int buffer = new_dmabuf();

	REFUSED(ibv_reg_dmabuf_mr(dev.pd, PAGE, SIZE, 0, buffer, ALL_ACCESS), EINVAL);
	REFUSED(ibv_reg_dmabuf_mr(dev.pd, 0, PAGE, 0, dev.context->async_fd, ALL_ACCESS), EINVAL);
}

TEST(cannot_be_registered_again)
{
	struct ibv_mr *mr = MUST(ibv_reg_dmabuf_mr(dev.pd, 0, PAGE, 0, new_dmabuf(), ALL_ACCESS));

	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0) < 0);
	OK(ibv_dereg_mr(mr));
}
