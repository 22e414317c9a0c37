# SPDX-License-Identifier: GPL-2.0 OR MIT
# For a kernel tree, where scripts/into-linux puts this beside abi/, lib/ and verbs/. They need libibverbs and librdmacm.

CFLAGS += -O2 -std=gnu11 -Wall -pthread -Ilib
LDLIBS += -lrdmacm -libverbs
TEST_GEN_PROGS := $(subst /,_,$(basename $(wildcard abi/*.c verbs/*.c)))
library = $(patsubst lib/%.c,$(OUTPUT)/lib_%.o,$(wildcard lib/*.c))
EXTRA_CLEAN = $(library) $(OUTPUT)/libtest.a

include ../../lib.mk

$(OUTPUT)/lib_%.o: lib/%.c $(wildcard lib/*.h)
	$(COMPILE.c) -o $@ $<

$(OUTPUT)/libtest.a: $(library)
	$(AR) rcs $@ $^

$(OUTPUT)/abi_%: abi/%.c $(OUTPUT)/libtest.a
	$(LINK.c) -o $@ $^ $(LDLIBS)

$(OUTPUT)/verbs_%: verbs/%.c $(OUTPUT)/libtest.a
	$(LINK.c) -o $@ $^ $(LDLIBS)
