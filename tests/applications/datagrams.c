// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * usage: datagrams ADDRESS [SERVER]
 * Echoes RDS datagrams until it is killed, or with SERVER sends some of up to 64 KiB there and checks what comes back.
 */
#include <arpa/inet.h>
#include <err.h>
#include <linux/rds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PORT = 4000, ROUNDS = 51, MOST = 64 << 10 };

static struct sockaddr_in place(const char *address)
{
	return (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(PORT), .sin_addr.s_addr = inet_addr(address) };
}

int main(int argc, char **argv)
{
	static unsigned char out[MOST], in[MOST];
	int rds = socket(AF_RDS, SOCK_SEQPACKET, 0), transport = RDS_TRANS_IB;
	struct sockaddr_in own = place(argv[1]), other = place(argv[argc - 1]);
	socklen_t size = sizeof(other);

	if (rds < 0 || setsockopt(rds, SOL_RDS, SO_RDS_TRANSPORT, &transport, sizeof(transport)) || bind(rds, &own, sizeof(own)))
		err(1, "no RDS socket over RDMA");
	puts("bound");
	fflush(stdout);
	for (int round = 0; round < ROUNDS; round++) {
		ssize_t bytes = (MOST >> round % 17) - (round % 17 < 8 ? round : 0);

		if (argc == 2) {
			bytes = recvfrom(rds, in, MOST, 0, &other, &size);
			if (bytes < 0 || sendto(rds, in, bytes, 0, &other, size) != bytes)
				err(1, "echo %d", round);
			continue;
		}
		for (int i = 0; i < bytes; i++)
			out[i] = random();
		if (sendto(rds, out, bytes, 0, &other, size) != bytes)
			err(1, "datagram %d", round);
		if (recv(rds, in, MOST, 0) != bytes || memcmp(in, out, bytes))
			errx(1, "datagram %d came back changed", round);
	}
	/* Closing would drop an echo that is still on its way. */
	if (argc == 2)
		pause();
	puts("all came back");
	return 0;
}
