// SPDX-License-Identifier: GPL-2.0 OR MIT
/* What a stranger sends on an open connection. A bad segment ends that connection with the right event, and no other. */
#include "harness.h"
#include "mpa.h"

static struct meeting bystander;
static struct stranger *stranger;
static struct end *end;
/* The second page of the end's buffer. */
static struct ibv_mr *window;
static uint64_t base;

static void start_with(unsigned int access)
{
	struct rdma_cm_id *listener = cm_listen();
	struct meeting meeting = meet(listener);

	bystander = meet(listener);
	stranger = meeting.stranger;
	end = meeting.end;
	window = MUST(ibv_reg_mr(dev.pd, end->bytes + PAGE, PAGE, IBV_ACCESS_LOCAL_WRITE | access));
	base = (uintptr_t)window->addr;
	post_receive(end, 1, 0, 100);
}

static void start(void)
{
	start_with(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
}

/* Nothing beyond the receive's buffer was written. */
static void check_ended(void)
{
	expect_cm(end->id, RDMA_CM_EVENT_DISCONNECTED);
	expect_error(end->recv_cq, 1);
	CHECK_EQ(state_of(end->qp), IBV_QPS_ERR);
	CHECK(is_zero(end->bytes + 100, end->mr->length - 100));
	OK(ibv_destroy_qp(end->qp));
	cm_destroy(end->id);
	check_conversation(bystander);
	CHECK(!is_readable(dev.context->async_fd, 0) && !is_readable(bystander.end->id->channel->fd, 0));
}

/* All that the stranger may still hear is a Terminate. */
static void check_frame_fails(struct segment frame, enum ibv_event_type event)
{
	uint8_t head[2 + 2];

	say(stranger, frame.bytes, frame.length);
	expect_event(event, end->qp);
	if (hear(stranger, head, sizeof(head))) {
		CHECK_EQ(head[2 + RDMAP_CONTROL] & 0xf, TERMINATE);
		command(stranger, ABORT, 0);
	}
	check_ended();
}

static void check_forbidden(struct segment segment)
{
	check_frame_fails(framed(segment), IBV_EVENT_QP_ACCESS_ERR);
}

static void check_malformed(struct segment segment)
{
	check_frame_fails(framed(segment), IBV_EVENT_QP_FATAL);
}

/* A write up to the region's last byte, a read of it and a send, cut without regard to the FPDUs. */
IWARP_TEST(good_segments_in_odd_pieces)
{
	struct segment stream = {}, segments[3], answer;

	start();
	segments[0] = framed(tagged(WRITE, window->rkey, base + PAGE - 301, 301));
	segments[1] = framed(next_read(stranger, window->rkey, base + PAGE - 301, 301));
	segments[2] = framed(next_send(stranger, 100));
	for (size_t i = 0; i < ARRAY_SIZE(segments); stream.length += segments[i++].length)
		memcpy(stream.bytes + stream.length, segments[i].bytes, segments[i].length);
	for (size_t at = 0, piece = 1; at < stream.length; at += piece, piece += 3)
		say(stranger, stream.bytes + at, piece < stream.length - at ? piece : stream.length - at);

	answer = hear_segment(stranger, READ_RESPONSE);
	CHECK(answer.length == TAGGED_HEAD + 301 && is_filled(answer.bytes + TAGGED_HEAD, 301, 301));
	CHECK_EQ(expect(end->recv_cq, 1).byte_len, 100);
	CHECK(is_filled(end->bytes, 100, 100) && is_filled(end->bytes + 2 * PAGE - 301, 301, 301));
}

IWARP_TEST(wrong_crc)
{
	struct segment frame;

	start();
	frame = framed(next_send(stranger, 100));
	frame.bytes[frame.length - 1] ^= 1;
	check_frame_fails(frame, IBV_EVENT_QP_FATAL);
}

IWARP_TEST(write_with_a_key_out_of_range)
{
	start();
	check_forbidden(tagged(WRITE, 0xffffff00, base, 64));
}

IWARP_TEST(write_with_another_generation_of_the_key)
{
	start();
	check_forbidden(tagged(WRITE, window->rkey ^ 1, base, 64));
}

IWARP_TEST(write_one_byte_past_the_region)
{
	start();
	check_forbidden(tagged(WRITE, window->rkey, base + PAGE - 63, 64));
}

IWARP_TEST(write_whose_address_wraps)
{
	start();
	check_forbidden(tagged(WRITE, window->rkey, -32, 64));
}

IWARP_TEST(write_without_the_right)
{
	start_with(IBV_ACCESS_REMOTE_READ);
	check_forbidden(tagged(WRITE, window->rkey, base, 64));
}

IWARP_TEST(read_with_a_key_out_of_range)
{
	start();
	check_forbidden(next_read(stranger, 0xffffff00, base, 64));
}

IWARP_TEST(read_of_4_gibibytes)
{
	start();
	check_forbidden(next_read(stranger, window->rkey, base, UINT32_MAX));
}

IWARP_TEST(read_without_the_right)
{
	start_with(IBV_ACCESS_REMOTE_WRITE);
	check_forbidden(next_read(stranger, window->rkey, base, 64));
}

/* The receive's completion tells of this one, with or without an event. */
IWARP_TEST(send_longer_than_the_receive)
{
	start();
	say_segment(stranger, next_send(stranger, 101));
	expect_status(end->recv_cq, 1, IBV_WC_LOC_LEN_ERR);
	hear_the_end(stranger);
	command(stranger, ABORT, 0);
	post_receive(end, 1, 0, 100);
	check_ended();
}

IWARP_TEST(send_out_of_sequence)
{
	start();
	check_malformed(untagged(SEND, 0, 1000, 64));
}

IWARP_TEST(unknown_queue)
{
	start();
	check_malformed(untagged(SEND, 9, 1, 64));
}

IWARP_TEST(unknown_operation)
{
	start();
	check_malformed(untagged(15, 0, 1, 64));
}

IWARP_TEST(unknown_version)
{
	struct segment segment;

	start();
	segment = next_send(stranger, 64);
	segment.bytes[DDP_CONTROL] |= 3;
	check_malformed(segment);
}

IWARP_TEST(segment_shorter_than_its_header)
{
	struct segment segment;

	start();
	segment = next_send(stranger, 0);
	segment.length = 6;
	check_malformed(segment);
}

IWARP_TEST(answer_to_no_read)
{
	start();
	check_malformed(tagged(READ_RESPONSE, window->rkey, base, 64));
}

IWARP_TEST(terminate)
{
	struct segment segment = untagged(TERMINATE, 2, 1, 0);

	start();
	/* RDMAP's local catastrophic error is all zeros. */
	segment.length += 4;
	say_segment(stranger, segment);
	hear_the_end(stranger);
	command(stranger, ABORT, 0);
	check_ended();
}

IWARP_TEST(close_within_a_segment)
{
	start();
	say(stranger, framed(next_send(stranger, 100)).bytes, 50);
	command(stranger, FINISH, 0);
	hear_the_end(stranger);
	check_ended();
}

IWARP_TEST(reset_flushes_what_waits_in_order)
{
	start();
	/* Without an RTR, the side that accepted must not send first. */
	say_segment(stranger, tagged(WRITE, window->rkey, base, 0));
	post(end, .opcode = IBV_WR_RDMA_READ, .id = 10, .length = 64);
	for (int id = 11; id < 30; id++)
		post(end, .opcode = IBV_WR_SEND, .id = id, .length = 64, .flags = IBV_SEND_FENCE, .unsignalled = id % 2);
	hear_segment(stranger, READ_REQUEST);
	command(stranger, ABORT, 0);
	expect_cm(end->id, RDMA_CM_EVENT_DISCONNECTED);

	/* The receive's flush may come anywhere. */
	for (uint64_t id = 10, receives = 0; id < 30 || !receives;) {
		struct ibv_wc wc = next_completion(end->send_cq);

		CHECK_EQ(wc.status, IBV_WC_WR_FLUSH_ERR);
		CHECK(wc.wr_id == 1 ? !receives++ : wc.wr_id == id++);
	}
	check_conversation(bystander);
}
