/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A stranger that speaks iWARP, well or badly: MPA (RFC 5044 and 6581), DDP (RFC 5041) and RDMAP (RFC 5040). */
#ifndef MPA_H
#define MPA_H

#include "stranger.h"

#define REQUEST_KEY "MPA ID Req Frame"
#define REPLY_KEY "MPA ID Rep Frame"
enum { MARKERS = 0x80, CRC = 0x40, REJECTED = 0x20, ENHANCED = 0x10 };
/* In revision 2, the data begins with a word of these, the IRD in bits 16 to 29, and the ORD in bits 0 to 13. */
enum { PEER_TO_PEER = 1U << 31, SEND_RTR = 1 << 30, WRITE_RTR = 1 << 15, READ_RTR = 1 << 14 };
#define DEPTHS(ird, ord) ((ird) << 16 | (ord))
#define ANY_DEPTHS DEPTHS(0x3fff, 0x3fff)

/* A request or a reply, as it is on the wire. */
struct greeting {
	char key[16];
	uint8_t flags, revision;
	__be16 length;
	union {
		__be32 terms;
		uint8_t data[1024];
	};
};
#define GREETING_HEAD offsetof(struct greeting, data)

/* With CRC. Revision 1 has no terms. The private data is the pattern whose seed is its length. */
struct greeting greeting(const char *key, uint8_t revision, uint32_t terms, uint16_t length);
/* Revision 2, and no RTR. */
#define plain_greeting(key, length) greeting(key, 2, DEPTHS(8, 8), length)
void greet(struct stranger *stranger, struct greeting greeting);
struct greeting hear_greeting_(struct stranger *stranger, const char *key);
#define hear_greeting(...) TRACED(hear_greeting_(__VA_ARGS__))
/* The connection ends, after a rejection or without a word. */
void hear_refusal_(struct stranger *stranger);
#define hear_refusal(stranger) TRACED(hear_refusal_(stranger))

enum operation { WRITE, READ_REQUEST, READ_RESPONSE, SEND, TERMINATE = 7 };

/* A DDP segment with its RDMAP header. */
struct segment {
	size_t length;
	uint8_t bytes[5 * KiB];
};
/* Places in it. */
enum { DDP_CONTROL, RDMAP_CONTROL, TAGGED_HEAD = 14, UNTAGGED_HEAD = 18 };

/* Each is a whole message. Its payload is the pattern whose seed is its length. */
struct segment tagged(enum operation operation, uint32_t key, uint64_t address, size_t length);
struct segment untagged(enum operation operation, uint32_t queue, uint32_t number, size_t length);
struct segment next_send(struct stranger *stranger, size_t length);
struct segment next_read(struct stranger *stranger, uint32_t key, uint64_t address, uint32_t length);

/* Makes an FPDU of it: length, padding and CRC. */
struct segment framed(struct segment segment);
void say_segment(struct stranger *stranger, struct segment segment);
/* The next FPDU must have a good CRC and be of this operation. */
struct segment hear_segment_(struct stranger *stranger, enum operation operation);
#define hear_segment(...) TRACED(hear_segment_(__VA_ARGS__))

/* A connection between an end and a stranger. */
struct meeting {
	struct end *end;
	struct stranger *stranger;
};

/* A stranger whose TCP connection to the listener is open. */
struct stranger *caller_of(struct rdma_cm_id *listener);
/* Accepts the listener's next request with a new end, and waits for nothing. */
struct end *accept_next(struct rdma_cm_id *listener);
/* A stranger connects, and is accepted. */
struct meeting meet(struct rdma_cm_id *listener);
/* A new end begins to connect to the second machine, with 40 bytes of private data. */
struct end *dial(uint16_t port);
/* Goes on until the stranger has the request. */
struct meeting dial_a_stranger(void);
/* A message goes each way, the stranger's first. */
void check_conversation_(struct meeting meeting);
#define check_conversation(meeting) TRACED(check_conversation_(meeting))

#endif
