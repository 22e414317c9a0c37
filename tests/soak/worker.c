// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A worker's sessions. */
#include <poll.h>
#include <sys/mman.h>

#include "soak.h"

/* The pace, which leaves an emulating host time to spare: so often, so many QPs fill their send queues. */
#define TICK_MS 250
#define QPS_PER_TICK 4
/* A QP with work that makes no progress for this long has lost a doorbell or a completion. */
#define STALL_MS (2 * PATIENCE_MS)

static struct ibv_comp_channel *channel;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static struct stream streams[QPS_PER_WORKER];
static int partner;

#define EACH(stream) for (struct stream *stream = streams; stream < streams + QPS_PER_WORKER; stream++)

static void create_objects(struct tally *tally)
{
	cq = MUST(ibv_create_cq(dev.context, 2 * DEPTH * QPS_PER_WORKER, NULL, channel,
				random() % dev.context->num_comp_vectors));
	OK(ibv_req_notify_cq(cq, 0));
	mr = new_mr(QPS_PER_WORKER * sizeof(struct buffers), ALL_ACCESS);
	EACH(stream) {
		struct ibv_qp *qp = MUST(try_qp(cq, (struct ibv_qp_cap){ DEPTH, DEPTH, 1, 1, MAX_INLINE }));
		struct buffers *buffers = (struct buffers *)mr->addr + (stream - streams);

		*stream = (struct stream){
			.qp = qp,
			.index = stream - streams,
			.lkey = mr->lkey,
			.buffers = buffers,
			.own = { qp->qp_num, random() & 0xffffff, mr->rkey, random(), (uintptr_t)buffers->window, dev.gid.gid },
			.tally = tally,
		};
	}
}

static void connect_stream(struct stream *stream)
{
	struct ibv_qp_attr path = path_to(stream->other.qp_num);
	int error;

	path.ah_attr.grh.dgid = stream->other.gid;
	path.sq_psn = stream->own.psn;
	path.rq_psn = stream->other.psn;
	path.min_rnr_timer = 20; /* 10 ms */
	bring_to(stream->qp, IBV_QPS_INIT, path);
	post_receives(stream);
	/* The other machine's Ethernet address cannot be found while the link is down. */
	path.qp_state = IBV_QPS_RTR;
	AWAIT((error = ibv_modify_qp(stream->qp, &path, step_mask(IBV_QPT_RC, IBV_QPS_RTR))) != ETIMEDOUT &&
	      error != ENETUNREACH);
	OK(error);
	bring_to(stream->qp, IBV_QPS_RTS, path);
}

/* No worker is killed before its session runs. */
static void exchange(const void *own, void *other, size_t length)
{
	say(partner, own, length);
	CHECK(hear(partner, other, length));
}

static void connect_streams(void)
{
	struct card own[QPS_PER_WORKER], other[QPS_PER_WORKER];

	EACH(stream)
		own[stream->index] = stream->own;
	exchange(own, other, sizeof(own));
	EACH(stream) {
		stream->other = other[stream->index];
		connect_stream(stream);
	}
	exchange("", &(char){ 0 }, 1);
}

/* Sleeps until there are completions, and retires them. It polls only when it is woken, so a lost notification shows. */
static void serve(int timeout_ms, bool watch_partner)
{
	struct pollfd sources[] = { { channel->fd, POLLIN, 0 }, { partner, POLLIN, 0 } };
	struct ibv_wc wcs[16];
	struct ibv_cq *woken;
	void *context;
	int count;

	CHECK(poll(sources, 1 + watch_partner, timeout_ms) >= 0);
	if (!sources[0].revents)
		return;
	OK(ibv_get_cq_event(channel, &woken, &context));
	CHECK(woken == cq);
	ibv_ack_cq_events(cq, 1);
	OK(ibv_req_notify_cq(cq, 0));
	while ((count = ibv_poll_cq(cq, ARRAY_SIZE(wcs), wcs))) {
		CHECK_THAT(count, >, 0);
		for (int i = 0; i < count; i++)
			retire(streams, &wcs[i]);
	}
}

#define SERVE_UNTIL(condition) AWAIT((condition) || (serve(100, false), false))

static bool has_failed(void)
{
	EACH(stream)
		if (stream->failed)
			return true;
	return false;
}

/* Runs until a QP fails, the partner speaks or goes, or the supervisor says so. */
static void carry_traffic(struct tally *tally)
{
	int64_t tick = now_ms() + random() % TICK_MS;

	while (!tally->stop && !has_failed() && !is_readable(partner, 0)) {
		int64_t now = now_ms();

		if (now < tick) {
			serve(tick - now, true);
			continue;
		}
		tick = now + TICK_MS;
		for (int i = 0; i < QPS_PER_TICK; i++)
			take_steps(&streams[random() % QPS_PER_WORKER], DEPTH);
		EACH(stream)
			if (stream->send.posted != stream->send.retired && now - stream->progress_ms > STALL_MS)
				FAIL("QP %#x has stalled", stream->qp->qp_num);
	}
}

/* Says whether the partner is there, and wants to end in good order. */
static bool partner_lives(struct tally *tally)
{
	char byte;

	if (tally->stop && is_leader)
		say(partner, "", 1);
	else if (!is_readable(partner, PATIENCE_MS))
		FAIL("a QP has failed although its peer lives");
	else
		return hear(partner, &byte, 1);
	return true;
}

/* All that either end has posted must succeed. */
static void finish_traffic(void)
{
	uint32_t own[QPS_PER_WORKER], other[QPS_PER_WORKER];

	EACH(stream) {
		SERVE_UNTIL(stream->send.retired == stream->send.posted);
		own[stream->index] = stream->step;
	}
	say(partner, own, sizeof(own));
	SERVE_UNTIL(is_readable(partner, 0));
	CHECK(hear(partner, other, sizeof(other)));
	EACH(stream)
		SERVE_UNTIL(has_received(stream, other[stream->index]));
	CHECK(!has_failed());
}

static void flush_and_destroy(void)
{
	void *memory = mr->addr;
	struct ibv_wc wc;

	EACH(stream) {
		/* Requests that the other end will never answer. */
		take_steps(stream, 1);
		OK(set_state(stream->qp, IBV_QPS_ERR));
	}
	EACH(stream)
		SERVE_UNTIL(stream->send.retired == stream->send.posted && stream->receive.retired == stream->receive.posted);
	CHECK_EQ(ibv_poll_cq(cq, 1, &wc), 0);
	EACH(stream)
		OK(ibv_destroy_qp(stream->qp));
	OK(ibv_destroy_cq(cq));
	OK(ibv_dereg_mr(mr));
	OK(munmap(memory, QPS_PER_WORKER * sizeof(struct buffers)));
}

void work(int number, struct tally *tally)
{
	bool last;

	open_device();
	channel = MUST(ibv_create_comp_channel(dev.context));
	do {
		/* Meet first: the partner's old QPs, which may still send, are gone by then. */
		partner = meet(number);
		create_objects(tally);
		connect_streams();
		tally->sessions++;
		carry_traffic(tally);
		last = partner_lives(tally);
		if (last)
			finish_traffic();
		flush_and_destroy();
		OK(close(partner));
		CHECK_EQ(tally->posted, tally->completed + tally->flushed + tally->killed);
	} while (!last);
	exit(EXIT_SUCCESS);
}
