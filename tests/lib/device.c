// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <grp.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "device.h"

struct device dev;

struct ibv_device *find_device(void)
{
	const char *name = getenv("QEDR_TEST_DEVICE");
	struct ibv_device **device = ibv_get_device_list(NULL);

	while (device && *device && name && strcmp(ibv_get_device_name(*device), name))
		device++;
	return device ? *device : NULL;
}

static struct in_addr address_of(unsigned int interface)
{
	struct ifaddrs *entry;

	OK(getifaddrs(&entry));
	for (; entry; entry = entry->ifa_next)
		if (entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET && if_nametoindex(entry->ifa_name) == interface)
			return ((struct sockaddr_in *)entry->ifa_addr)->sin_addr;
	skip("the port lacks an IPv4 address");
}

void open_device(void)
{
	struct ibv_device *device = find_device();

	if (!device)
		skip("there is no RDMA device");

	dev.iwarp = device->transport_type == IBV_TRANSPORT_IWARP;
	dev.context = MUST(ibv_open_device(device));
	dev.pd = MUST(ibv_alloc_pd(dev.context));
	OK(ibv_query_device(dev.context, &dev.attr));
	OK(ibv_query_port(dev.context, PORT, &dev.port));
	if (dev.iwarp) {
		OK(ibv_query_gid_ex(dev.context, PORT, 0, &dev.gid, 0));
		dev.address = address_of(dev.gid.ndev_ifindex);
	} else {
		dev.gid = find_gid(IBV_GID_TYPE_ROCE_V2, true);
		memcpy(&dev.address, dev.gid.gid.raw + 12, sizeof(dev.address));
	}
}

void drop_privileges(size_t lockable)
{
	enum { NOBODY = 65534 };

	OK(ibv_close_device(dev.context));
	OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ lockable, lockable }));
	OK(setgroups(0, NULL));
	OK(setgid(NOBODY));
	OK(setuid(NOBODY));
	open_device();
}

struct ibv_gid_entry find_gid(enum ibv_gid_type type, bool ipv4)
{
	struct ibv_gid_entry entry;

	for (int index = 0; index < dev.port.gid_tbl_len; index++)
		if (!ibv_query_gid_ex(dev.context, PORT, index, &entry, 0) && entry.gid_type == type &&
		    IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&entry.gid) == ipv4)
			return entry;
	skip("the port lacks an address of the kind needed");
}

void *map_memory(size_t length, int sharing)
{
	void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

struct ibv_mr *new_mr(size_t length, unsigned int access)
{
	return MUST(ibv_reg_mr(dev.pd, map_memory(length, MAP_PRIVATE), length, access));
}

long pinned_kib(void)
{
	FILE *status = MUST(fopen("/proc/self/status", "r"));
	char line[256];
	long kib;

	do
		MUST(fgets(line, sizeof(line), status));
	while (sscanf(line, "VmPin: %ld", &kib) != 1);
	fclose(status);
	return kib;
}

/* Never 0, so that a byte that was not written shows. */
static uint8_t pattern(size_t offset, uint32_t seed)
{
	uint32_t mixed = (offset + seed * 0x10001) * 0x9e3779b1;

	return ((mixed ^ mixed >> 15) * 0x85ebca6b >> 24) ?: 1;
}

void fill(void *bytes, size_t length, uint32_t seed)
{
	for (size_t i = 0; i < length; i++)
		((uint8_t *)bytes)[i] = pattern(i, seed);
}

static bool has_pattern(const volatile uint8_t *bytes, size_t length, uint32_t seed, bool waits)
{
	int64_t start = waits ? now_ms() : 0;

	for (size_t i = 0; i < length; i++) {
		while (bytes[i] != pattern(i, seed)) {
			if (waits && keep_waiting(start))
				continue;
			printf("# byte %zu of %zu is wrong\n", i, length);
			return false;
		}
	}
	return true;
}

bool is_filled(const void *bytes, size_t length, uint32_t seed)
{
	return has_pattern(bytes, length, seed, false);
}

bool has_landed(const void *bytes, size_t length, uint32_t seed)
{
	return has_pattern(bytes, length, seed, dev.iwarp);
}

bool is_zero(const void *bytes, size_t length)
{
	const uint8_t *first = bytes;

	return !length || (!*first && !memcmp(first, first + 1, length - 1));
}

bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) == 1;
}

struct ibv_async_event next_event(void)
{
	struct ibv_async_event event;

	if (!is_readable(dev.context->async_fd, PATIENCE_MS))
		FAIL("no asynchronous event came");
	OK(ibv_get_async_event(dev.context, &event));
	ibv_ack_async_event(&event);
	return event;
}

struct ibv_async_event next_event_of(const void *object)
{
	struct ibv_async_event event;

	do
		event = next_event();
	while ((void *)event.element.qp != object);
	return event;
}

void expect_event_(enum ibv_event_type type, const void *object)
{
	struct ibv_async_event event = next_event();

	if (event.event_type != type)
		FAIL("expected the event '%s', got '%s'", ibv_event_type_str(type),
		     ibv_event_type_str(event.event_type));
	CHECK((void *)event.element.qp == object);
}

void expect_no_event_(void)
{
	settle();
	if (is_readable(dev.context->async_fd, 0))
		FAIL("unexpected event '%s'", ibv_event_type_str(next_event().event_type));
}
