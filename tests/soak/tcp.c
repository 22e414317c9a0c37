// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "soak.h"

#define FIRST_PORT 19000

const char *remote_address;
bool is_leader;
static int listeners[256];

static int new_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	CHECK(fd >= 0);
	OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
	OK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
	return fd;
}

void listen_on(int channel)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(FIRST_PORT + channel) };

	CHECK_THAT(channel, <, ARRAY_SIZE(listeners));
	listeners[channel] = new_socket();
	OK(bind(listeners[channel], (struct sockaddr *)&address, sizeof(address)));
	OK(listen(listeners[channel], 1));
}

static int try_to_connect(int channel)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(FIRST_PORT + channel) };
	int fd = new_socket();

	CHECK(inet_aton(remote_address, &address.sin_addr));
	if (!connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return fd;
	close(fd);
	usleep(100 * 1000);
	return -1;
}

int meet(int channel)
{
	int fd;

	AWAIT((fd = is_leader ? try_to_connect(channel) : accept(listeners[channel], NULL, NULL)) >= 0);
	return fd;
}

void say(int socket, const void *message, size_t length)
{
	CHECK_EQ(send(socket, message, length, MSG_NOSIGNAL), length);
}

bool hear(int socket, void *message, size_t length)
{
	return recv(socket, message, length, MSG_WAITALL) == (ssize_t)length;
}
