// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Damages a command, hands it to the kernel, and checks what the kernel wrote. */
#include <rdma/ib_user_ioctl_verbs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "fuzz.h"

#define ROOM 128
#define MARGIN 16

_Thread_local bool damaging;

/* The driver's two parts of a command, as they go to the kernel. */
struct private {
	uint8_t request[ROOM];
	size_t request_length, reply_length;
	/* The core's reply comes right before `reply`. */
	uint8_t *reply;
	size_t writable;
};

/* The end of a page of the thread's that can be written, and the start of one that cannot. */
static uint8_t *edge(void)
{
	static _Thread_local uint8_t *pages;

	if (!pages) {
		pages = map_memory(2 * PAGE, MAP_PRIVATE);
		OK(mprotect(pages + PAGE, PAGE, PROT_READ));
	}
	return pages + PAGE;
}

/* The lengths come out as multiples of `unit`. */
static void prepare(struct private *private, struct bytes core, struct bytes driver, size_t reply_length, size_t unit)
{
	*private = (struct private){ .request_length = driver.length, .reply_length = reply_length };
	private->writable = ROOM + MARGIN;
	if (driver.length)
		memcpy(private->request, driver.start, driver.length);

	for (int left = damaging ? ONE_OF(1, 1, 1, 2, 3) : 0; left; left--) {
		unsigned int choice = below(16);

		if (choice < 7 || (choice < 11 && !driver.length))
			damage(core.start, core.length);
		else if (choice < 11)
			damage(private->request, driver.length + (percent(10) ? 8 : 0));
		else if (choice < 13)
			private->request_length = below(driver.length + 24);
		else if (choice < 15)
			private->reply_length = below(reply_length + 24);
		else
			private->writable = below(reply_length + 1) & ~7;
	}
	private->request_length = (private->request_length + unit - 1) / unit * unit;
	private->reply_length = (private->reply_length + unit - 1) / unit * unit;
	private->reply = edge() - private->writable;
	memset(private->reply, UNWRITTEN, private->writable);
}

/* Nothing is written past the length given. A reply is complete, and is padded with zeros. */
static int finish(struct private *private, struct bytes reply, long result)
{
	int error = result < 0 ? errno : 0;

	for (size_t i = private->reply_length; i < private->reply_length + MARGIN && i < private->writable; i++)
		CHECK_EQ(private->reply[i], UNWRITTEN);
	if (error || !reply.length)
		return error;

	CHECK_THAT(private->reply_length, <=, private->writable);
	memset(reply.start, 0, reply.length);
	for (size_t i = 0; i < private->reply_length; i++)
		if (i < reply.length)
			((uint8_t *)reply.start)[i] = private->reply[i];
		else
			CHECK_EQ(private->reply[i], 0);
	/* No number of ours is as large as a kernel address, or as the filling. */
	for (size_t i = 0; i + 4 <= reply.length; i += 4)
		CHECK_THAT(((uint32_t *)reply.start)[i / 4], <, 0xa5000000);
	return 0;
}

static struct ib_uverbs_attr input(uint16_t id, const void *start, size_t length)
{
	struct ib_uverbs_attr attribute = INPUT(id, length, 0);

	if (length > sizeof(attribute.data))
		attribute.data = (uintptr_t)start;
	else
		memcpy(&attribute.data, start, length);
	return attribute;
}

static long call(int fd, struct method *method, struct private *private)
{
	struct {
		struct ib_uverbs_ioctl_hdr header;
		struct ib_uverbs_attr attributes[ARRAY_SIZE(method->attributes) + 2];
	} message = { .header = { .object_id = method->object, .method_id = method->id, .driver_id = RDMA_DRIVER_QEDR } };
	size_t count = 0;
	long result;

	for (; method->attributes[count].flags; count++) {
		message.attributes[count] = method->attributes[count];
		message.attributes[count].flags = UVERBS_ATTR_F_MANDATORY;
	}
	if (private->request_length)
		message.attributes[count++] = input(UVERBS_ATTR_UHW_IN, private->request, private->request_length);
	if (private->reply_length)
		message.attributes[count++] =
			(struct ib_uverbs_attr)INPUT(UVERBS_ATTR_UHW_OUT, private->reply_length, (uintptr_t)private->reply);
	message.header.num_attrs = count;
	message.header.length = sizeof(message.header) + count * sizeof(message.attributes[0]);
	result = ioctl(fd, RDMA_VERBS_IOCTL, &message);
	/* A new object's handle comes back in its attribute, which is the first. */
	method->attributes[0].data = message.attributes[0].data;
	return result;
}

int invoke(int fd, struct method *method)
{
	struct ib_uverbs_attr *victim = &method->attributes[below(7)];
	struct private private;

	prepare(&private, (struct bytes){ &victim->data, victim->flags == UVERBS_ATTR_F_MANDATORY ? victim->len : 0 },
		method->driver, method->driver_reply.length, 1);
	return finish(&private, method->driver_reply, call(fd, method, &private));
}

static long by_ioctl(int fd, struct command *command, struct private *private)
{
	struct method method = {
		UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE,
		.attributes = {
			INPUT(UVERBS_ATTR_WRITE_CMD, 8, command->number),
			input(UVERBS_ATTR_CORE_IN, command->core.start, command->core.length),
		},
	};

	if (command->core_reply.length)
		method.attributes[2] = (struct ib_uverbs_attr)
			INPUT(UVERBS_ATTR_CORE_OUT, command->core_reply.length,
			      (uintptr_t)private->reply - command->core_reply.length);
	return call(fd, &method, private);
}

static long by_write(int fd, struct command *command, struct private *private)
{
	uint64_t reply = (uintptr_t)private->reply - command->core_reply.length;
	struct ib_uverbs_cmd_hdr header = { .command = command->number };
	uint8_t message[512], *end = message + sizeof(header);

	if (command->number & IB_USER_VERBS_CMD_FLAG_EXTENDED) {
		struct ib_uverbs_ex_cmd_hdr extended = { reply, private->request_length / 8, private->reply_length / 8, 0 };

		header.in_words = command->core.length / 8;
		header.out_words = command->core_reply.length / 8;
		end = mempcpy(end, &extended, sizeof(extended));
	} else {
		header.in_words = (sizeof(header) + command->core.length + private->request_length) / 4;
		/* A command that has a reply starts with its address. */
		if (command->core_reply.length) {
			header.out_words = (command->core_reply.length + private->reply_length) / 4;
			memcpy(command->core.start, &reply, sizeof(reply));
		}
	}
	memcpy(message, &header, sizeof(header));
	end = mempcpy(end, command->core.start, command->core.length);
	end = mempcpy(end, private->request, private->request_length);
	return write(fd, message, end - message);
}

int submit_(int fd, struct command command)
{
	/* In a wrapped GET_CONTEXT, the core takes the command's number for a list of files. */
	bool wrapped = percent(40) && command.number != IB_USER_VERBS_CMD_GET_CONTEXT;
	bool extended = command.number & IB_USER_VERBS_CMD_FLAG_EXTENDED;
	size_t spared = command.spared ?: command.core_reply.length && !extended ? sizeof(uint64_t) : 0;
	struct private private;
	int error;

	prepare(&private, (struct bytes){ (uint8_t *)command.core.start + spared, command.core.length - spared },
		command.driver, command.driver_reply.length, wrapped ? 1 : extended ? 8 : 4);
	error = finish(&private, command.driver_reply, (wrapped ? by_ioctl : by_write)(fd, &command, &private));
	if (!error && command.core_reply.length)
		memcpy(command.core_reply.start, private.reply - command.core_reply.length, command.core_reply.length);
	return error;
}
