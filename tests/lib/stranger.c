// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <netinet/tcp.h>
#include <sys/uio.h>

#include "stranger.h"

union address remote_address(uint16_t port)
{
	const char *text = getenv("QEDR_TEST_REMOTE");

	if (!text)
		skip("there is no second machine");
	return parse_address(text, port);
}

struct stranger *new_stranger(void)
{
	union address puppet = remote_address(htons(PUPPET_PORT));
	struct stranger *stranger = MUST(calloc(1, sizeof(*stranger)));

	stranger->orders = socket(AF_INET, SOCK_STREAM, 0);
	OK(setsockopt(stranger->orders, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
	OK(connect(stranger->orders, &puppet.any, sizeof(puppet.v4)));
	return stranger;
}

static int exchange(struct stranger *stranger, struct command command, const void *bytes, size_t length)
{
	struct iovec parts[] = { { &command, sizeof(command) }, { (void *)bytes, length } };
	int32_t result;

	CHECK_EQ(writev(stranger->orders, parts, 2), sizeof(command) + length);
	if (!is_readable(stranger->orders, PATIENCE_MS))
		FAIL("the stranger is still waiting, in deed %u", command.deed);
	CHECK_EQ(recv(stranger->orders, &result, sizeof(result), MSG_WAITALL), sizeof(result));
	if (result < 0)
		FAIL("the stranger's deed %u failed: %s", command.deed, strerror(-result));
	return result;
}

int command_(struct stranger *stranger, enum deed deed, uint32_t value)
{
	return exchange(stranger, (struct command){ deed, value }, NULL, 0);
}

void say(struct stranger *stranger, const void *bytes, size_t length)
{
	exchange(stranger, (struct command){ SAY, length }, bytes, length);
}

size_t hear(struct stranger *stranger, void *bytes, size_t length)
{
	size_t heard = length ? command_(stranger, HEAR, length) : 0;

	CHECK_THAT(heard, <=, length);
	if (heard)
		CHECK_EQ(recv(stranger->orders, bytes, heard, MSG_WAITALL), heard);
	return heard;
}

void hear_the_end_(struct stranger *stranger)
{
	uint8_t bytes[4 * KiB];

	while (hear(stranger, bytes, sizeof(bytes)) == sizeof(bytes))
		;
}
