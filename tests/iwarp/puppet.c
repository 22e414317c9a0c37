// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The far half of lib/stranger.h: each connection to it steers one TCP socket. It calls only the machine that asks. */
#include <fcntl.h>
#include <linux/filter.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/uio.h>

#include "stranger.h"

#define MOST_BYTES (68 * KiB)

static int new_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	OK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
	OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)));
	return fd;
}

static int go_deaf(int fd)
{
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);

	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &(struct sock_fprog){ 1, &drop }, sizeof(struct sock_fprog));
}

static int abort_connection(int fd)
{
	return connect(fd, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr));
}

/* Returns -1 with errno set if it fails. */
static int perform(int orders, int fd, struct command command, uint8_t *bytes)
{
	union address address;
	socklen_t size = sizeof(address);
	ssize_t result;

	OK(getpeername(orders, &address.any, &size));
	address.v4.sin_port = command.value;
	switch (command.deed) {
	case CALL:
		return connect(fd, &address.any, size);
	case KNOCK:
		OK(go_deaf(fd) ?: fcntl(fd, F_SETFL, O_NONBLOCK));
		return connect(fd, &address.any, size) && errno != EINPROGRESS ? -1 : 0;
	case LISTEN:
		return listen(fd, 1) ?: getsockname(fd, &address.any, &size) ?: address.v4.sin_port;
	case ANSWER:
		result = accept(fd, NULL, NULL);
		return result < 0 || dup2(result, fd) < 0 ? -1 : close(result);
	case SAY:
		CHECK_EQ(recv(orders, bytes, command.value, MSG_WAITALL), command.value);
		return send(fd, bytes, command.value, MSG_NOSIGNAL);
	case HEAR:
		result = recv(fd, bytes, command.value, MSG_WAITALL);
		return result < 0 && errno == ECONNRESET ? 0 : result;
	case FINISH:
		return shutdown(fd, SHUT_WR);
	case ABORT:
		return abort_connection(fd);
	case GO_DEAF:
		return go_deaf(fd);
	}
	FAIL("there is no deed %u", command.deed);
}

static void *obey(void *argument)
{
	int orders = (intptr_t)argument, fd = new_socket();
	uint8_t bytes[MOST_BYTES];
	struct command command;

	while (recv(orders, &command, sizeof(command), MSG_WAITALL) == sizeof(command) && command.value <= MOST_BYTES) {
		int32_t result = perform(orders, fd, command, bytes);
		struct iovec parts[] = { { &result, sizeof(result) }, { bytes, 0 } };

		if (result < 0)
			result = -errno;
		else if (command.deed == HEAR)
			parts[1].iov_len = result;
		sendmsg(orders, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, MSG_NOSIGNAL);
	}
	abort_connection(fd);
	close(fd);
	close(orders);
	return NULL;
}

int main(int argc, char **argv)
{
	int listener = new_socket();
	union address address;

	if (argc != 2)
		FAIL("usage: puppet OWN_ADDRESS");
	address = parse_address(argv[1], htons(PUPPET_PORT));
	OK(bind(listener, &address.any, sizeof(address.v4)));
	OK(listen(listener, 64));
	for (;;) {
		intptr_t orders = accept(listener, NULL, NULL);
		pthread_t thread;

		CHECK(orders >= 0);
		OK(pthread_create(&thread, NULL, obey, (void *)orders));
		OK(pthread_detach(thread));
	}
}
