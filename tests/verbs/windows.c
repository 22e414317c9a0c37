// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Type 2 memory windows, which the driver offers only if a module parameter says so. */
#include <sys/wait.h>

#include "control.h"
#include "harness.h"
#include "machine.h"

/* `owner` has bound the window to the second page of its buffer. */
static struct end *a, *owner;
static struct ibv_mw *window;
static uint32_t key;

static void bind_window(void)
{
	struct request request;

	build(&request, owner, .opcode = IBV_WR_BIND_MW, .id = 1);
	request.wr.bind_mw.mw = window;
	request.wr.bind_mw.rkey = key = ibv_inc_rkey(key);
	request.wr.bind_mw.bind_info = (struct ibv_mw_bind_info){
		owner->mr, (uintptr_t)owner->bytes + PAGE, PAGE, IBV_ACCESS_REMOTE_WRITE,
	};
	OK(try_send(owner, &request));
	CHECK_EQ(expect(owner->send_cq, 1).opcode, IBV_WC_BIND_MW);
}

static void need_windows(void)
{
	if (!(dev.attr.device_cap_flags & (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)))
		skip("memory windows are off");
}

static void start(void)
{
	need_windows();
	a = new_pair();
	owner = a->peer;
	owner->mr = MUST(ibv_reg_mr(dev.pd, owner->bytes, 4 * PAGE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
	window = MUST(ibv_alloc_mw(dev.pd, IBV_MW_TYPE_2));
	key = window->rkey;
	fill(a->bytes, 2 * PAGE, 1);
	bind_window();
}

static void check_write(uint32_t length, enum ibv_wc_status status)
{
	struct request request;

	memset(owner->bytes, 0, 4 * PAGE);
	build(&request, a, .id = 2, .length = length, .remote = PAGE);
	request.wr.wr.rdma.rkey = key;
	OK(try_send(a, &request));
	expect_status(a->send_cq, 2, status);
	CHECK(status ? is_zero(owner->bytes, 4 * PAGE) : is_filled(owner->bytes + PAGE, length, 1));
}

static void invalidate(struct end *end, enum ibv_wr_opcode opcode)
{
	struct request request;

	build(&request, end, .opcode = opcode, .id = 3);
	request.wr.invalidate_rkey = key;
	OK(try_send(end, &request));
	expect(end->send_cq, 3);
}

TEST(opens_its_range_and_no_more)
{
	start();
	check_write(PAGE, IBV_WC_SUCCESS);
	check_write(PAGE + 1, IBV_WC_REM_ACCESS_ERR);
	OK(ibv_dealloc_mw(window));
	OK(ibv_dereg_mr(owner->mr));
}

TEST(region_is_busy_until_its_window_goes)
{
	start();
	CHECK_EQ(ibv_dereg_mr(owner->mr), EBUSY);
	check_write(64, IBV_WC_SUCCESS);
	OK(ibv_dealloc_mw(window));
	OK(ibv_dereg_mr(owner->mr));
}

/* The core destroys the youngest object first. */
TEST(exit_frees_a_region_that_is_younger_than_its_window)
{
	long pinned = pinned_pages();
	int status;

	need_windows();
	if (!fork()) {
		open_device();
		start();
		invalidate(owner, IBV_WR_LOCAL_INV);
		owner->mr = MUST(ibv_reg_mr(dev.pd, owner->bytes, 4 * PAGE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
		bind_window();
		_exit(EXIT_SUCCESS);
	}
	CHECK(wait(&status) > 0 && !status);
	CHECK_EQ(pinned_pages(), pinned);
}

TEST(window_that_firmware_keeps_is_not_reported_gone)
{
	start();
	order("command fail deregister_mr");
	CHECK_EQ(ibv_dealloc_mw(window), EINVAL);
	check_write(64, IBV_WC_SUCCESS);
	OK(ibv_dealloc_mw(window));
	check_write(64, IBV_WC_REM_ACCESS_ERR);
}

TEST(local_invalidate_and_bind_again)
{
	start();
	invalidate(owner, IBV_WR_LOCAL_INV);
	bind_window();
	check_write(64, IBV_WC_SUCCESS);
	invalidate(owner, IBV_WR_LOCAL_INV);
	check_write(64, IBV_WC_REM_ACCESS_ERR);
}

TEST(send_with_invalidate)
{
	struct ibv_wc wc;

	start();
	post_receive(owner, 4, 0, 0);
	invalidate(a, IBV_WR_SEND_WITH_INV);
	wc = expect(owner->recv_cq, 4);
	CHECK_EQ(wc.wc_flags & (IBV_WC_WITH_INV | IBV_WC_WITH_IMM), IBV_WC_WITH_INV);
	CHECK_EQ(wc.invalidated_rkey, key);
	check_write(64, IBV_WC_REM_ACCESS_ERR);
}
