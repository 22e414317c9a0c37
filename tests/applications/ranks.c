// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * An MPI program: every pair of ranks exchanges messages, and all take part in collectives. Each word is checked.
 * Rank 0 prints how many bytes it got from other machines, which hold the second half of the ranks.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static int rank, ranks;
static size_t from_afar;

static uint32_t word(int from, int to, int index)
{
	return (from * 31 + to + 1) * 2654435761u + index * 40503u;
}

static void fill(uint32_t *words, int count, int from, int to)
{
	for (int i = 0; i < count; i++)
		words[i] = word(from, to, i);
}

static void expect(const char *what, int index, uint32_t got, uint32_t wanted)
{
	if (got == wanted)
		return;
	fprintf(stderr, "rank %d: word %d of %s is %#x, not %#x\n", rank, index, what, got, wanted);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static void check(const char *what, const uint32_t *words, int count, int from, int to)
{
	for (int i = 0; i < count; i++)
		expect(what, i, words[i], word(from, to, i));
}

static void point_to_point(uint32_t *out, uint32_t *in, int count)
{
	for (int step = 1; step < ranks; step++) {
		int to = (rank + step) % ranks, from = (rank + ranks - step) % ranks;

		fill(out, count, rank, to);
		MPI_Sendrecv(out, count, MPI_UINT32_T, to, 0, in, count, MPI_UINT32_T, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		check("a message", in, count, from, rank);
		from_afar += from >= ranks / 2 ? count * sizeof(*in) : 0;
	}
}

static void collectives(uint32_t *out, uint32_t *in, int count)
{
	fill(in, count, rank, ranks);
	MPI_Bcast(in, count, MPI_UINT32_T, ranks - 1, MPI_COMM_WORLD);
	check("a broadcast", in, count, ranks - 1, ranks);

	fill(out, count, rank, ranks);
	MPI_Allreduce(out, in, count, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++) {
		uint32_t sum = 0;

		for (int from = 0; from < ranks; from++)
			sum += word(from, ranks, i);
		expect("a sum", i, in[i], sum);
	}

	for (int to = 0; to < ranks; to++)
		fill(out + to * count, count, rank, to);
	MPI_Alltoall(out, count, MPI_UINT32_T, in, count, MPI_UINT32_T, MPI_COMM_WORLD);
	for (int from = 0; from < ranks; from++)
		check("an exchange of all", in + from * count, count, from, rank);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	/* From inline data to a rendezvous. */
	for (int count = 1; count <= 1 << 20; count *= 32) {
		uint32_t *out = calloc(ranks * count, sizeof(*out)), *in = calloc(ranks * count, sizeof(*in));

		if (!out || !in)
			MPI_Abort(MPI_COMM_WORLD, 1);
		point_to_point(out, in, count);
		collectives(out, in, count);
		free(out);
		free(in);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 0)
		printf("%d ranks, %zu bytes from afar\n", ranks, from_afar);
	return MPI_Finalize();
}
