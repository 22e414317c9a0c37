// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The cost of posting and polling each shape of a table: RoCE v2 or iWARP, looped back, depth 256.
 * With the argument "growth", that of a few shapes with 4,096 QPs that take turns on one CQ.
 *
 * usage: data SHAPES [growth]
 */
#include <ctype.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "builders.h"

#define DEPTH 256
#define MANY_QPS 4096
/* The counts repeat, but for a sample that meets a timer interrupt or the end of a ring. */
#define SAMPLES 9
#define IWARP_OPS (IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_INV | \
		   IBV_QP_EX_WITH_RDMA_READ)
#define ROCE_OPS (IWARP_OPS | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_SEND_WITH_IMM | \
		  IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)

/* The QPs whose verbs are measured are the near side, and their peers the far side. */
static struct side {
	struct end *ends[MANY_QPS];
	struct ibv_cq *cq;
	/* What it sends in a sample. */
	struct traffic traffic;
} near, far;

static struct shape shape;
static bool growth;
/* The SRQ of whichever side receives, if the shape has one. */
static struct ibv_srq *srq;
static uint32_t srqn;
/* With this, the near side uses ibv_wr_*() and extended polling, and takes no locks. */
static struct ibv_pd *parent_domain;
static struct ibv_send_wr *bad_send;
static struct ibv_recv_wr *bad_receive;

static struct end *new_side_end(struct side *side, bool receives, struct ibv_xrcd *xrcd)
{
	struct ibv_pd *pd = side == &near ? parent_domain : NULL;
	struct ibv_qp_init_attr_ex init = end_attributes((struct end_options){
		.depth = DEPTH,
		.sges = shape.sges,
		.max_inline = shape.inline_bytes > SIZE ? shape.inline_bytes : SIZE,
		.send_cq = side->cq,
		.recv_cq = side->cq,
		.srq = receives ? srq : NULL,
		.pd = pd,
		.send_ops = !pd ? 0 : dev.iwarp ? IWARP_OPS : ROCE_OPS,
	});

	if (xrcd && receives) {
		init = (struct ibv_qp_init_attr_ex){
			.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = xrcd,
		};
	} else if (xrcd) {
		init.qp_type = IBV_QPT_XRC_SEND;
		init.recv_cq = NULL;
		init.cap.max_recv_wr = init.cap.max_recv_sge = 0;
	}
	return wrap_qp(MUST(ibv_create_qp_ex(dev.context, &init)), &init, PAGE);
}

static void connect_sides(void)
{
	bool near_receives = shape.verb == RECEIVE || shape.verb == POLL_RQ;
	struct ibv_xrcd *xrcd = shape.queue == XRC ? MUST(try_xrcd()) : NULL;

	near.cq = parent_domain ? ibv_cq_ex_to_cq(MUST(try_cq_ex(2 * DEPTH, 0, IBV_CREATE_CQ_ATTR_SINGLE_THREADED))) :
				  new_cq(8 * DEPTH);
	far.cq = new_cq(8 * DEPTH);
	if (shape.queue == SRQ)
		srq = new_srq(DEPTH, shape.sges);
	if (xrcd) {
		srq = MUST(ibv_create_srq_ex(dev.context, &(struct ibv_srq_init_attr_ex){
			.attr = { .max_wr = DEPTH, .max_sge = shape.sges },
			.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
				     IBV_SRQ_INIT_ATTR_CQ,
			.srq_type = IBV_SRQT_XRC,
			.pd = dev.pd,
			.xrcd = xrcd,
			.cq = near_receives ? near.cq : far.cq,
		}));
		OK(ibv_get_srq_num(srq, &srqn));
	}
	for (unsigned int i = 0; i < shape.qps; i++) {
		near.ends[i] = new_side_end(&near, near_receives, xrcd);
		far.ends[i] = new_side_end(&far, !near_receives, xrcd);
		join(near.ends[i], far.ends[i]);
	}
}

static struct traffic *prepare(struct side *side)
{
	static size_t turn;

	make_traffic(&side->traffic, &shape, side->ends + (growth ? (turn += 1021) % MANY_QPS : 0), srqn);
	return &side->traffic;
}

static void post_receives(const struct traffic *traffic)
{
	for (const struct post *post = traffic->posts; post < traffic->posts + traffic->post_count; post++)
		if (post->receives)
			OK(srq ? ibv_post_srq_recv(srq, post->receives, &bad_receive) :
				 ibv_post_recv(post->receiver, post->receives, &bad_receive));
}

static void post_sends(const struct traffic *traffic)
{
	for (const struct post *post = traffic->posts; post < traffic->posts + traffic->post_count; post++)
		OK(ibv_post_send(post->sender, post->sends, &bad_send));
}

static void reap(const struct side *side, unsigned int count)
{
	while (count--)
		CHECK_EQ(next_completion(side->cq).status, IBV_WC_SUCCESS);
}

static void sample_send(void)
{
	/* The C stack gives a program no key that can be invalidated, so this ends the connection. */
	bool fails = shape.opcode_count && shape.opcodes[0] == IBV_WR_SEND_WITH_INV;
	struct traffic *traffic;

	if (fails) {
		connect_sides();
		/* No other row measures the first request of a QP. */
		post(near.ends[0], .length = SIZE);
		reap(&near, 1);
	}
	traffic = prepare(&near);
	post_receives(traffic);
	if (parent_domain)
		measure_builders(traffic, &shape);
	else
		MEASURE_POSTS(traffic, ibv_post_send(post->sender, post->sends, &bad_send));
	if (fails) {
		CHECK(next_completion(near.cq).status != IBV_WC_SUCCESS);
		return;
	}
	reap(&near, traffic->signalled);
	reap(&far, traffic->receive_count);
}

static void sample_receive(void)
{
	struct traffic *traffic = prepare(&far);

	if (srq)
		MEASURE_POSTS(traffic, ibv_post_srq_recv(srq, post->receives, &bad_receive));
	else
		MEASURE_POSTS(traffic, ibv_post_recv(post->receiver, post->receives, &bad_receive));
	post_sends(traffic);
	reap(&far, traffic->signalled);
	reap(&near, traffic->receive_count);
}

/* A completion then uses up the request for an event. */
static void sample_arm(void)
{
	struct traffic *traffic = prepare(&near);
	int error;

	/* The interrupt for the last sample's completion can come after the poll. */
	usleep(2000);
	MEASURE(error = ibv_req_notify_cq(near.cq, 0));
	OK(error);
	post_sends(traffic);
	reap(&near, traffic->signalled);
}

/* Has the shape's completions written to the near CQ, and returns their number. */
static unsigned int fill_cq(void)
{
	struct traffic *out = prepare(&near), *in = prepare(&far);

	if (shape.verb != POLL_RQ)
		post_receives(out);
	if (shape.verb != POLL_SQ)
		post_receives(in);
	if (shape.verb == POLL_SQ) {
		post_sends(out);
		reap(&far, out->receive_count);
		return out->signalled;
	}
	if (shape.verb == POLL_RQ) {
		post_sends(in);
		reap(&far, in->signalled);
		return in->receive_count;
	}
	/* Each side waits for the other, so the two kinds of completion alternate in every sample. */
	for (unsigned int i = 0; i < out->post_count; i++) {
		OK(ibv_post_send(out->posts[i].sender, out->posts[i].sends, &bad_send));
		reap(&far, 1);
		OK(ibv_post_send(in->posts[i].sender, in->posts[i].sends, &bad_send));
		reap(&far, 1);
	}
	return out->signalled + in->receive_count;
}

/* As with ibv_poll_cq(), what a program then does with the completions is not counted. */
INLINED int poll_extended(struct ibv_cq_ex *cq, int budget)
{
	static struct ibv_poll_cq_attr none;
	int polled = 1;

	if (ibv_start_poll(cq, &none))
		return 0;
	while (polled < budget && !ibv_next_poll(cq))
		polled++;
	ibv_end_poll(cq);
	return polled;
}

/* Measures so many calls, and yields the sum of their results. A single one pays for no loop. */
#define MEASURE_POLLS(calls, call) ({						\
	int sum_ = 0;								\
										\
	if (calls <= 1)								\
		MEASURE(sum_ = (call));						\
	else									\
		MEASURE(for (int left_ = calls; left_; left_--) sum_ += (call)); \
	sum_;									\
})

/* Only polling shows that the completions are there, so a sample that came too early is repeated. */
static void sample_poll(void)
{
	static struct ibv_wc wc[MAX_COUNT];
	static int pause_us = 500;

	for (;; pause_us *= 2) {
		int expected = fill_cq(), budget = shape.list, calls = (expected + budget - 1) / budget, polled;
		struct ibv_cq *cq = near.cq;

		CHECK(pause_us < PATIENCE_MS * 1000);
		usleep(pause_us);
		if (parent_domain)
			polled = MEASURE_POLLS(calls, poll_extended((struct ibv_cq_ex *)cq, budget));
		else
			polled = MEASURE_POLLS(calls, ibv_poll_cq(cq, budget, wc));
		CHECK(polled >= 0 && polled <= expected);
		for (int i = 0; i < budget; i++)
			CHECK_EQ(wc[i].status, IBV_WC_SUCCESS);
		if (polled == expected)
			return;
		reap(&near, expected - polled);
	}
}

/* The title is the shape's, after `prefix` if there is one. */
static void print_shape(const char *prefix)
{
	static void (*const samples[])(void) = {
		[SEND] = sample_send, [RECEIVE] = sample_receive, [ARM] = sample_arm,
		[POLL_SQ] = sample_poll, [POLL_RQ] = sample_poll, [POLL_BOTH] = sample_poll,
	};
	char title[128];

	snprintf(title, sizeof(title), "%s%s", prefix, shape.title);
	/* "XRC" and "SRQ" keep their capitals. */
	if (*prefix && !isupper(shape.title[1]))
		title[strlen(prefix)] = tolower(shape.title[0]);
	ROW(title, samples[shape.verb], .samples = SAMPLES, .batch = shape.count << (shape.verb == POLL_BOTH),
	    .step = true);
}

static void print_both_interfaces(void)
{
	struct ibv_td *td;

	/* Otherwise the first lap of a queue, which is most of the samples, pays for page faults. */
	OK(mlockall(MCL_CURRENT | MCL_FUTURE));
	open_device();
	if (!is_possible(&shape))
		return;
	connect_sides();
	print_shape("");

	td = ibv_alloc_td(dev.context, &(struct ibv_td_init_attr){});
	if (!td || shape.verb == RECEIVE)
		return;
	parent_domain = MUST(ibv_alloc_parent_domain(dev.context,
						     &(struct ibv_parent_domain_init_attr){ .pd = dev.pd, .td = td }));
	connect_sides();
	print_shape(shape.verb == SEND ? "ibv_wr_*: " : shape.verb == ARM ? "Extended CQ: " : "Extended ");
}

/* Each shape has a process of its own, so that no row depends on those before it. */
static int print_shapes(FILE *shapes)
{
	int status, result = EXIT_SUCCESS;
	pid_t child;

	while (read_shape(shapes, &shape)) {
		if (shape.queue == REMOTE)
			continue;
		child = fork();
		if (!child) {
			/* exit() would move the parent's place in the file. */
			close(fileno(shapes));
			print_both_interfaces();
			exit(EXIT_SUCCESS);
		}
		CHECK(child > 0 && waitpid(child, &status, 0) == child);
		if (status) {
			printf("# '%s' failed\n", shape.title);
			fflush(stdout);
			result = EXIT_FAILURE;
		}
	}
	return result;
}

static int print_growth(FILE *shapes)
{
	static const char *const titles[] = {
		"Write on an idle queue", "Write, list of 32, each", "Receive", "Poll, one completion",
		"Poll, 32 completions, each",
	};

	open_device();
	near.cq = far.cq = new_cq(4 * DEPTH);
	for (size_t i = 0; i < MANY_QPS; i++) {
		struct end *end = new_end(.send_cq = near.cq, .recv_cq = near.cq, .depth = MAX_COUNT,
					  .max_inline = SIZE, .bytes = PAGE);

		near.ends[i] = far.ends[i] = join(end, end);
		/* The first use of a queue pays for page faults. */
		post_receive(end, 0, 0, SIZE);
		post(end, .opcode = IBV_WR_SEND, .length = SIZE);
		reap(&near, 2);
	}
	while (read_shape(shapes, &shape))
		for (size_t i = 0; i < ARRAY_SIZE(titles); i++)
			if (!strcmp(shape.title, titles[i]))
				print_shape("4,096 QPs: ");
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	FILE *shapes;

	growth = argc == 3 && !strcmp(argv[2], "growth");
	if (argc != 2 + growth)
		FAIL("usage: data SHAPES [growth]");
	shapes = MUST(fopen(argv[1], "r"));
	return growth ? print_growth(shapes) : print_shapes(shapes);
}
