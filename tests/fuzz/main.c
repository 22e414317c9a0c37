// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * usage: generator SEED COMMANDS
 *
 * In each round several threads send commands to two shared contexts, which are then closed with what they hold. The
 * seed fixes each thread's choices, but not how the threads interleave.
 */
#include <pthread.h>

#include "fuzz.h"
#include "pair.h"

#define THREADS 6
#define ROUND 3000
#define ROUND_SECONDS 300
#define DAMAGE_PERCENT 35
#define MOST_OF_A_KIND 10

static struct context contexts[2];
static pthread_barrier_t barrier;
static uint64_t seed, rounds;
static atomic_int commands_left;
static struct tally {
	atomic_ulong sent, damaged, succeeded;
} *tallies;

static bool is_possible(const struct verb *verb, struct context *context)
{
	for (size_t i = 0; i < ARRAY_SIZE(verb->needs); i++)
		if (verb->needs[i] && !count_of(context, verb->needs[i]))
			return false;
	return !verb->creates || count_of(context, verb->creates) < MOST_OF_A_KIND;
}

static size_t choose_verb(struct context *context)
{
	unsigned int total = 0;

	for (size_t i = 0; i < verb_count; i++)
		total += verbs[i].weight;
	for (;;) {
		size_t index = 0;

		for (unsigned int left = below(total); left >= verbs[index].weight; index++)
			left -= verbs[index].weight;
		if (is_possible(&verbs[index], context))
			return index;
	}
}

static void *work(void *number)
{
	seed_thread(seed << 8 | (uintptr_t)number);
	for (uint64_t round = 0; round < rounds; round++) {
		pthread_barrier_wait(&barrier);
		while (commands_left-- > 0) {
			struct context *context = &contexts[percent(25)];
			size_t index = choose_verb(context);

			damaging = percent(DAMAGE_PERCENT);
			tallies[index].sent++;
			tallies[index].damaged += damaging;
			tallies[index].succeeded += !verbs[index].run(context);
		}
		pthread_barrier_wait(&barrier);
	}
	return NULL;
}

/* qed hands out the lowest free number of each kind, so these change if an object has leaked. */
struct numbers {
	uint32_t key, cq, qp;
};

static struct numbers next_numbers(void)
{
	struct ib_uverbs_reg_mr_resp mr;
	struct ring ring = new_ring(PAGE);
	cq_reply cq;
	qp_reply qp;

	raw_start();
	raw_register((void *)ring.address, PAGE, &mr);
	OK(raw_create_cq(1, ring, &cq));
	OK(raw_create_qp(cq.core.cq_handle, 1, (struct qp_request){ 0, 1, ring, ring }, &qp));
	OK(close(raw.context.core.async_fd));
	OK(close(raw.fd));
	return (struct numbers){ mr.lkey >> 8, cq.driver.icid, qp.core.qpn };
}

static bool has_numbers(struct numbers expected)
{
	struct numbers now = next_numbers();

	return !memcmp(&now, &expected, sizeof(now));
}

static void run_rounds(uint64_t commands)
{
	struct numbers first = next_numbers();
	long pinned = pinned_kib();
	pthread_t threads[THREADS];

	rounds = (commands + ROUND - 1) / ROUND;
	OK(pthread_barrier_init(&barrier, NULL, THREADS + 1));
	for (uintptr_t i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, work, (void *)i + 1));
	for (uint64_t done = 0; done < commands; done += ROUND) {
		alarm(ROUND_SECONDS);
		for (size_t i = 0; i < ARRAY_SIZE(contexts); i++)
			OK(open_context(&contexts[i]));
		commands_left = commands - done < ROUND ? commands - done : ROUND;
		pthread_barrier_wait(&barrier);
		pthread_barrier_wait(&barrier);
		for (size_t i = 0; i < ARRAY_SIZE(contexts); i++)
			close_context(&contexts[i]);
		CHECK_EQ(pinned_kib(), pinned);
		AWAIT(has_numbers(first));
	}
	for (size_t i = 0; i < THREADS; i++)
		OK(pthread_join(threads[i], NULL));
}

/*
 * A command cannot succeed without the driver, but for the few in `core_successes`. Those that the driver itself
 * refuses are not counted, so the figure is a lower bound.
 */
static void judge(uint64_t commands)
{
	long reached = -core_successes;

	printf("# %-14s %9s %9s %9s\n", "verb", "sent", "damaged", "succeeded");
	for (size_t i = 0; i < verb_count; i++) {
		printf("# %-14s %9lu %9lu %9lu\n", verbs[i].name, tallies[i].sent, tallies[i].damaged, tallies[i].succeeded);
		reached += tallies[i].succeeded;
	}
	printf("# seed %lu: %lu commands, of which at least %ld reached the driver\n", seed, commands, reached);
	for (size_t i = 0; i < verb_count; i++)
		if (!tallies[i].succeeded)
			FAIL("%s never succeeded", verbs[i].name);
	CHECK_THAT(2 * reached, >=, commands);
}

static void check_transfer(void)
{
	struct end *a = new_pair();

	fill(a->bytes, 64, 1);
	post(a, .id = 7, .length = 64);
	expect(a->send_cq, 7);
	CHECK(is_filled(a->peer->bytes, 64, 1));
}

static uint64_t number(const char *text)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (*end || *text < '0' || *text > '9')
		FAIL("'%s' is not a number", text);
	return value;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		FAIL("usage: %s SEED COMMANDS", argv[0]);
	seed = number(argv[1]);
	seed_thread(seed << 8);
	tallies = MUST(calloc(verb_count, sizeof(*tallies)));
	open_device();
	prepare_memory();
	prepare_verbs();
	run_rounds(number(argv[2]));
	judge(number(argv[2]));
	check_transfer();
}
