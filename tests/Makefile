# SPDX-License-Identifier: GPL-2.0 OR MIT
# Builds the test programs: make -C tests O=DIRECTORY. They need a C compiler, libibverbs and librdmacm.

O ?= $(CURDIR)/../build/tests
CFLAGS ?= -O2 -g
override CFLAGS += -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Werror -pthread -Ilib -MMD -MP
LDLIBS := -Wl,--as-needed -lrdmacm -libverbs
MAKEFLAGS += -j$(shell nproc)

# The benchmarks count the instructions of x86-64.
left_out := $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),,lib/meter.c bench/%)
objects = $(patsubst %.c,$(O)/%$2,$(filter-out $(left_out),$(wildcard $1)))

library := $(call objects,lib/*.c,.o)
programs := $(call objects,abi/*.c bench/*.c debug/*.c demo/*.c iwarp/*.c stack/*.c verbs/*.c)
storage := $(call objects,storage/*.c,.o)
generator := $(call objects,fuzz/*.c,.o)
soak := $(call objects,soak/*.c,.o)

compound := $(O)/storage/transport $(O)/fuzz/generator $(O)/soak/load

all: $(programs) $(compound) $(O)/wire/listen_at_bind.so

# What only tests/applications needs.
applications: $(O)/applications/datagrams $(O)/applications/ranks $(O)/applications/other_part.so

$(O)/applications/datagrams: %: %.o
	$(CC) $(CFLAGS) -o $@ $^

$(O)/applications/ranks: applications/ranks.c
	@mkdir -p $(@D)
	mpicc.openmpi $(CFLAGS) -o $@ $<

$(O)/fuzz/generator: $(generator) $(O)/libtest.a
$(O)/soak/load: $(soak) $(O)/libtest.a
$(O)/storage/transport: $(storage) $(O)/libtest.a
$(compound):
	$(CC) $(CFLAGS) -o $@ $^ $(LDLIBS)

$(programs): %: %.o $(O)/libtest.a
	$(CC) $(CFLAGS) -o $@ $^ $(LDLIBS)

$(O)/libtest.a: $(library)
	rm -f $@ && $(AR) rcs $@ $^

$(O)/%.so: %.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -shared -fPIC -o $@ $< -ldl

$(O)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -c -o $@ $<

-include $(wildcard $(O)/*/*.d)
.PHONY: all applications
