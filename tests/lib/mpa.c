// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "mpa.h"

enum { TAGGED = 0x80, LAST = 0x40, DDP_VERSION = 1, RDMAP_VERSION = 1 << 6 };

struct greeting greeting(const char *key, uint8_t revision, uint32_t terms, uint16_t length)
{
	size_t head = revision == 1 ? 0 : sizeof(terms);
	struct greeting made = { .flags = CRC | (head ? ENHANCED : 0), .revision = revision, .length = htons(head + length) };

	memcpy(made.key, key, sizeof(made.key));
	made.terms = htonl(terms);
	fill(made.data + head, length, length);
	return made;
}

void greet(struct stranger *stranger, struct greeting greeting)
{
	say(stranger, &greeting, GREETING_HEAD + ntohs(greeting.length));
}

struct greeting hear_greeting_(struct stranger *stranger, const char *key)
{
	struct greeting got = {};

	CHECK_EQ(hear(stranger, &got, GREETING_HEAD), GREETING_HEAD);
	OK(memcmp(got.key, key, sizeof(got.key)));
	CHECK_THAT(ntohs(got.length), <=, 512);
	CHECK_EQ(hear(stranger, got.data, ntohs(got.length)), ntohs(got.length));
	return got;
}

void hear_refusal_(struct stranger *stranger)
{
	struct greeting got;

	if (hear(stranger, &got, GREETING_HEAD)) {
		CHECK(!memcmp(got.key, REPLY_KEY, sizeof(got.key)) && got.flags & REJECTED);
		hear_the_end_(stranger);
	}
}

static void append(struct segment *segment, uint64_t value, size_t size)
{
	while (size--)
		segment->bytes[segment->length++] = value >> 8 * size;
}

static struct segment with_payload(struct segment segment, size_t length)
{
	fill(segment.bytes + segment.length, length, length);
	segment.length += length;
	return segment;
}

struct segment tagged(enum operation operation, uint32_t key, uint64_t address, size_t length)
{
	struct segment segment = { 2, { TAGGED | LAST | DDP_VERSION, RDMAP_VERSION | operation } };

	append(&segment, key, 4);
	append(&segment, address, 8);
	return with_payload(segment, length);
}

struct segment untagged(enum operation operation, uint32_t queue, uint32_t number, size_t length)
{
	struct segment segment = { 6, { LAST | DDP_VERSION, RDMAP_VERSION | operation } };

	append(&segment, queue, 4);
	append(&segment, number, 4);
	append(&segment, 0, 4);
	return with_payload(segment, length);
}

struct segment next_send(struct stranger *stranger, size_t length)
{
	return untagged(SEND, 0, ++stranger->sends, length);
}

struct segment next_read(struct stranger *stranger, uint32_t key, uint64_t address, uint32_t length)
{
	struct segment segment = untagged(READ_REQUEST, 1, ++stranger->reads, 0);

	/* The sink's key and address. */
	append(&segment, 0x100, 4);
	append(&segment, 0, 8);
	append(&segment, length, 4);
	append(&segment, key, 4);
	append(&segment, address, 8);
	return segment;
}

static uint32_t crc32c(const uint8_t *bytes, size_t length)
{
	uint32_t crc = ~0U;

	while (length--) {
		crc ^= *bytes++;
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
	}
	return ~crc;
}

static size_t padded(size_t length)
{
	return (2 + length + 3) & ~3UL;
}

struct segment framed(struct segment segment)
{
	struct segment frame = {};

	append(&frame, segment.length, 2);
	memcpy(frame.bytes + 2, segment.bytes, segment.length);
	frame.length = padded(segment.length);
	append(&frame, __builtin_bswap32(crc32c(frame.bytes, frame.length)), 4);
	return frame;
}

void say_segment(struct stranger *stranger, struct segment segment)
{
	segment = framed(segment);
	say(stranger, segment.bytes, segment.length);
}

struct segment hear_segment_(struct stranger *stranger, enum operation operation)
{
	struct segment segment;
	__be16 length;
	size_t rest;

	CHECK_EQ(hear(stranger, &length, sizeof(length)), sizeof(length));
	segment.length = ntohs(length);
	rest = padded(segment.length) + 4 - sizeof(length);
	CHECK_THAT(rest + sizeof(length), <=, sizeof(segment.bytes));
	CHECK_EQ(hear(stranger, segment.bytes, rest), rest);
	OK(memcmp(framed(segment).bytes + sizeof(length), segment.bytes, rest));
	CHECK_EQ(segment.bytes[RDMAP_CONTROL], RDMAP_VERSION | operation);
	return segment;
}

struct stranger *caller_of(struct rdma_cm_id *listener)
{
	struct stranger *stranger = new_stranger();

	command_(stranger, CALL, rdma_get_src_port(listener));
	return stranger;
}

struct end *accept_next(struct rdma_cm_id *listener)
{
	struct end *end = new_end_((struct end_options){});

	OK(cm_try_accept(cm_next_request(listener).event.id, end, cm_parameters(NULL, 0)));
	return end;
}

struct meeting meet(struct rdma_cm_id *listener)
{
	struct meeting meeting = { .stranger = caller_of(listener) };

	greet(meeting.stranger, plain_greeting(REQUEST_KEY, 0));
	meeting.end = accept_next(listener);
	CHECK_EQ(hear_greeting_(meeting.stranger, REPLY_KEY).flags & (CRC | REJECTED), CRC);
	CHECK_EQ(expect_cm_(meeting.end->id, RDMA_CM_EVENT_ESTABLISHED).event.status, 0);
	return meeting;
}

struct end *dial(uint16_t port)
{
	struct end *end = new_end_((struct end_options){});
	struct rdma_cm_id *id = cm_new_id();
	uint8_t data[40];

	fill(data, sizeof(data), sizeof(data));
	cm_resolve_to(id, remote_address(port));
	OK(cm_try_connect(id, end, cm_parameters(data, sizeof(data))));
	return end;
}

struct meeting dial_a_stranger(void)
{
	struct meeting meeting = { .stranger = new_stranger() };
	struct greeting request;

	meeting.end = dial(command_(meeting.stranger, LISTEN, 0));
	command_(meeting.stranger, ANSWER, 0);
	request = hear_greeting_(meeting.stranger, REQUEST_KEY);
	CHECK(request.revision == 2 && ntohs(request.length) == 4 + 40 && is_filled(request.data + 4, 40, 40));
	return meeting;
}

void check_conversation_(struct meeting meeting)
{
	struct end *end = meeting.end;
	struct segment answer;

	memset(end->bytes, 0, 333);
	post_receive(end, 1, 0, PAGE);
	say_segment(meeting.stranger, next_send(meeting.stranger, 333));
	CHECK_EQ(expect_(end->recv_cq, 1, IBV_WC_SUCCESS).byte_len, 333);
	CHECK(is_filled(end->bytes, 333, 333));

	post_(end, (struct work){ .opcode = IBV_WR_SEND, .id = 2, .length = 222 });
	answer = hear_segment_(meeting.stranger, SEND);
	CHECK(answer.length == UNTAGGED_HEAD + 222 && is_filled(answer.bytes + UNTAGGED_HEAD, 222, 333));
	expect_(end->send_cq, 2, IBV_WC_SUCCESS);
}
