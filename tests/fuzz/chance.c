// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "fuzz.h"

static _Thread_local unsigned short state[3];

void seed_thread(uint64_t seed)
{
	/* Spread it, or neighbouring seeds would start alike. */
	seed = seed * 0x9e3779b97f4a7c15 >> 16;
	memcpy(state, &seed, sizeof(state));
}

uint64_t any(void)
{
	uint64_t high = (uint32_t)jrand48(state);

	return high << 32 | (uint32_t)jrand48(state);
}

uint64_t below(uint64_t bound)
{
	return (uint64_t)nrand48(state) * bound >> 31;
}

bool percent(unsigned int chance)
{
	return below(100) < chance;
}

void damage(void *bytes, size_t length)
{
	size_t size = ONE_OF(1, 4, 4, 4, 8);
	uint64_t value = 0, power;
	uint8_t *field;

	if (length < size)
		return;
	field = (uint8_t *)bytes + size * below(length / size);
	power = 1ULL << below(8 * size);
	memcpy(&value, field, size);
	value = ONE_OF(0, -1, below(8), below(40), value + 1, value - 1, value + PAGE, value - PAGE, value ^ power,
		       value ^ power, power, power - 1, power + 1, -power, any());
	memcpy(field, &value, size);
}
