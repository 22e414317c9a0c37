# SPDX-License-Identifier: GPL-2.0 OR MIT
# Builds the test programs: make -C tests O=DIRECTORY. They need a C compiler, libibverbs and librdmacm.

O ?= $(CURDIR)/../build/tests
CFLAGS ?= -O2 -g
override CFLAGS += -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Werror -pthread -Ilib -MMD -MP
LDLIBS := -Wl,--as-needed -lrdmacm -libverbs
MAKEFLAGS += -j$(shell nproc)

library := $(patsubst %.c,$(O)/%.o,$(wildcard lib/*.c))
programs := $(patsubst %.c,$(O)/%,$(wildcard abi/*.c bench/*.c debug/*.c demo/*.c iwarp/*.c stack/*.c verbs/*.c))
storage := $(patsubst %.c,$(O)/%.o,$(wildcard storage/*.c))
generator := $(patsubst %.c,$(O)/%.o,$(wildcard fuzz/*.c))
soak := $(patsubst %.c,$(O)/%.o,$(wildcard soak/*.c))

compound := $(O)/storage/transport $(O)/fuzz/generator $(O)/soak/load

all: $(programs) $(compound) $(O)/wire/listen_at_bind.so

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
.PHONY: all
