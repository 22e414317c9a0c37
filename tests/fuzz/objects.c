// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The objects that threads share. The kernel gives out the lowest free handle, so a table holds them. */
#include "fuzz.h"

struct object *object(struct context *context, uint32_t handle)
{
	static struct object dummy;

	return handle < HANDLES ? &context->objects[handle] : &dummy;
}

struct object *remember(struct context *context, uint32_t handle, enum kind kind)
{
	struct object *new = object(context, handle);

	new->parent = false;
	new->type = new->state = new->number = 0;
	new->key = 0;
	new->kind = kind;
	return new;
}

void forget(struct context *context, uint32_t handle, enum kind kind)
{
	atomic_compare_exchange_strong(&object(context, handle)->kind, &kind, NONE);
}

unsigned int count_of(struct context *context, enum kind kind)
{
	unsigned int count = 0;

	for (size_t i = 0; i < HANDLES; i++)
		count += context->objects[i].kind == kind;
	return count;
}

static uint32_t find(struct context *context, enum kind kind, bool any_role, bool parent)
{
	uint32_t found[HANDLES], count = 0;

	for (uint32_t i = 0; i < HANDLES; i++)
		if (context->objects[i].kind == kind && (any_role || context->objects[i].parent == parent))
			found[count++] = i;
	if (count)
		return found[below(count)];
	return any_role ? below(HANDLES) : pick(context, kind);
}

uint32_t pick(struct context *context, enum kind kind)
{
	return find(context, kind, true, false);
}

/* The core refuses to destroy a parent, so most children go to a few. */
uint32_t pick_parent(struct context *context, enum kind kind)
{
	uint32_t handle = find(context, kind, percent(3), true);

	object(context, handle)->parent = true;
	return handle;
}

uint32_t pick_victim(struct context *context, enum kind kind)
{
	return find(context, kind, percent(5), false);
}
