# SPDX-License-Identifier: GPL-2.0 OR MIT
# The entry points. `make help` lists them. All output goes to build/.

MAKEFLAGS += --no-print-directory
BUILD := $(CURDIR)/build
PROGRAMS := $(BUILD)
TARGET :=

.PHONY: all help clean module module-clippy sample siw provider qedrctl qedsim guest guest-tests messages fmt run test test-long fuzz panics soak bench
.PHONY: stage deb install uninstall test-install test-libibverbs

ifdef KDIR
all: module
else
all: module provider qedrctl qedsim
endif

help:
	@echo 'make run            boot a guest and show the stack at work'
	@echo 'make test           lints and all tests; ONLY=NAME,NAME selects suites, LIST=1 lists them'
	@echo 'make deb            four Debian packages, in build/deb'
	@echo 'make install        the same without packages; DESTDIR stages it, and make uninstall undoes it'
	@echo 'make test-install   install and remove the packages in a guest, with reboots'
	@echo 'make test-libibverbs  the provider under seven releases of rdma-core, which micromamba fetches'
	@echo 'make test-long      the tests that take too long for CI'
	@echo 'make fuzz           10 minutes for each fuzz target, and a million generated uverbs commands'
	@echo 'make panics         look for ways to a panic in the built module and provider'
	@echo 'make soak           30 minutes of traffic under faults; SOAK_SECONDS, SOAK_QPS and SOAK_SEED change it'
	@echo 'make bench          instructions per verb, the C stack and ours'
	@echo 'make                the module, the provider, qedrctl and qedsim, for the guest'
	@echo 'make sample         the sample driver'
	@echo 'make KERNEL_SERIES=7.2 ...  any of these on that series of Linux'
	@echo 'make ARCH=arm64     the module, the provider and qedrctl for arm64, in build/arm64'
	@echo 'make KDIR=TREE      the module, for a prepared Linux tree, with the tools of this machine'
	@echo 'make fmt            format all Rust'
	@echo 'make messages       publish new message ids'
	@echo 'make clean          remove build/'

clean:
	rm -rf build

# These work on the host. Under sudo, the user's checkout is built as the user.
install:
	@$(if $(filter 0:$(SUDO_UID),$(shell id -u):$(shell stat -c %u .)),runuser -u $(SUDO_USER) --) $(MAKE) stage
	@packaging/install

uninstall:
	@packaging/install --remove

test-libibverbs:
	@for release in 56 57 59 61 63 64 65; do test -e build/rdma-core/$$release/lib/libibverbs.so.1 || \
		micromamba create -qy -p $(BUILD)/rdma-core/$$release -c conda-forge --always-copy --no-deps rdma-core=$$release || exit; done
	@scripts/vm --timeout 1800 -- tests/run 'stack/libibverbs:release_*'

test-install:
	@$(MAKE) deb
	@tests/install/run

ifeq ($(QEDR_IN_ROOT)$(KDIR),)

# On the host, every other goal is made in the build root.
HOST_GOALS := help clean install uninstall test-install test-libibverbs
ROOT_GOALS := $(filter-out all $(HOST_GOALS),$(MAKECMDGOALS))
.PHONY: $(ROOT_GOALS) in-root
$(sort $(ROOT_GOALS) module provider qedrctl qedsim): in-root ; @:
in-root:
	@scripts/buildroot make $(filter-out $(HOST_GOALS),$(MAKECMDGOALS)) $(MAKEOVERRIDES)

else

# What is built for a kernel goes to OUT. The file RELEASE names that kernel.
ifeq ($(KERNEL),debug)
OUT := $(BUILD)/debug
KDIR := /opt/linux/debug-$(shell sha256sum <scripts/debug-kernel/config | cut -c-8)
KERNEL_FLAGS := LLVM=1
RELEASE := $(KDIR)/ready
$(RELEASE):
	@scripts/debug-kernel/build $(KDIR)
module sample: $(RELEASE)
else ifeq ($(ARCH)$(KDIR),arm64)
OUT := $(BUILD)/arm64
KDIR := /opt/arm64/obj
RELEASE := /opt/arm64/release
CROSS_CC := aarch64-linux-gnu-gcc-14
KERNEL_FLAGS = CROSS_COMPILE=aarch64-linux-gnu- CC=$(CROSS_CC) KERNELRELEASE=$(file <$(RELEASE))
$(RELEASE):
	@scripts/add-on arm64
module sample provider qedrctl guest-tests: $(RELEASE)
ifneq ($(filter stage deb,$(MAKECMDGOALS)),)
$(error QEDR-0905: the packages are for amd64 only)
endif

# Programs are for the guest too, but for qedsim.
export GUEST_ROOT := /opt/arm64/root
GUEST_LIBS := $(GUEST_ROOT)/usr/lib/aarch64-linux-gnu
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER := $(CROSS_CC)
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUSTFLAGS := -Clink-arg=-L$(GUEST_LIBS) -Clink-arg=-Wl,-rpath-link=$(GUEST_LIBS)
provider qedrctl guest-tests: PROGRAMS := $(OUT)
provider qedrctl: TARGET := aarch64-unknown-linux-gnu
TEST_FLAGS := CC='$(CROSS_CC) --sysroot=$(GUEST_ROOT)'
else
OUT := $(BUILD)
RELEASE := /etc/qedr-kernel-release
ifndef KDIR
KDIR := /opt/linux/obj
KERNEL_FLAGS := CC=x86_64-linux-gnu-gcc-14 KERNELRELEASE=$(file <$(RELEASE))
endif
endif

# The roots of two series have their trees at one path, so Kbuild would not notice a change of kernel.
ifeq ($(origin KDIR),file)
ifneq ($(file </etc/qedr-kernel-release),$(file <$(BUILD)/release))
$(shell cd $(BUILD) 2>/dev/null && rm -rf module clippy clippy-* sample siw tests/kernel initramfs.cpio debug arm64)
$(shell install -D -m 644 /etc/qedr-kernel-release $(BUILD)/release)
endif
endif
KBUILD = $(MAKE) -j$(shell nproc) -C $(KDIR) $(KERNEL_FLAGS)

module:
	@$(KBUILD) M=$(CURDIR) MO=$(OUT)/module modules

# Of rust/compat, the last line takes the parts that build on any kernel.
module-clippy:
	@$(KBUILD) M=$(CURDIR) MO=$(BUILD)/clippy CLIPPY=1 KRUSTFLAGS=-Dwarnings qedr_rs.o doctests.lst
	@$(KBUILD) M=$(CURDIR)/samples/rdma_null MO=$(BUILD)/clippy-sample CLIPPY=1 KRUSTFLAGS=-Dwarnings rust_rdma_null.o
	@$(KBUILD) M=$(CURDIR) MO=$(BUILD)/clippy-compat CLIPPY=1 KRUSTFLAGS=-Dwarnings crate_compat.o \
		lacking='barriers network_errnos owner_module relaxed_mmio spinlock_irq synchronize_rcu'

sample:
	@$(KBUILD) M=$(CURDIR)/samples/rdma_null MO=$(OUT)/sample modules

# Soft-iWARP, which Debian's kernel lacks, from that kernel's source.
siw: $(OUT)/siw/siw.ko

$(OUT)/siw/siw.ko: $(RELEASE)
	@$(KBUILD) M=/opt/linux/src/drivers/infiniband/sw/siw MO=$(@D) CONFIG_RDMA_SIW=m modules
	@touch $@

CARGO_BUILD = cargo build --release --locked $(TARGET:%=--target %)

# libibverbs looks for a name that has its private interface in it. One library serves them all.
provider:
	@$(CARGO_BUILD) -p libqedr-rs
	@install -CD $(BUILD)/cargo/$(TARGET)/release/libqedr_rs.so $(PROGRAMS)/lib/libqedr_rs-rdmav34.so
	@cd $(PROGRAMS)/lib && for name in libqedr_rs-rdmav57.so libqedr_rs-rdmav59.so libqedr_rs-rdmav64.so libqedr_rs-rdmav65.so; do \
		test -L $$name || ln -sf libqedr_rs-rdmav34.so $$name; done

qedrctl qedsim:
	@$(CARGO_BUILD) -p $@
	@install -CD $(BUILD)/cargo/$(TARGET)/release/$@ $(PROGRAMS)/bin/$@

stage: provider qedrctl qedsim
	@packaging/stage

deb: stage
	@packaging/make-debs

guest: $(OUT)/initramfs.cpio guest-tests

$(OUT)/initramfs.cpio: scripts/guest/make-initramfs scripts/guest/initramfs-init $(RELEASE)
	@install -D -m 644 $(RELEASE) $(OUT)/release
	@scripts/guest/make-initramfs "$$(cat $(RELEASE))" $@ scripts/guest/initramfs-init 9pnet_virtio 9p overlay

guest-tests: $(OUT)/tests/kernel/kverbs.ko
	@$(MAKE) -C tests O=$(PROGRAMS)/tests $(TEST_FLAGS)

$(OUT)/tests/kernel/kverbs.ko: tests/kernel/Kbuild $(wildcard tests/kernel/*.[ch]) $(RELEASE)
	@$(KBUILD) M=$(CURDIR)/tests/kernel MO=$(@D) modules
	@touch $@

RUNNER = cargo run --quiet --locked -p qedr-test-runner -- $(if $(LIST),--list) $(ONLY)

test:
	@$(RUNNER)

test-long:
	@$(RUNNER) --long

run:
	@scripts/vm --timeout 300 -- tests/demo/tour.sh

bench:
	@tests/bench/run $(ONLY)

fuzz:
	@QEDR_FUZZ_CORPUS=$(BUILD)/fuzz/corpus fuzz/run -max_total_time=600
	@scripts/vm --kernel debug -- env QEDR_FUZZ_SEEDS='$(or $(SEEDS),1 2 3 4)' QEDR_FUZZ_COMMANDS=250000 tests/run fuzz/uverbs

PANICS = cargo run --quiet --locked -p qedr-test-panics --

panics: module provider
	@$(PANICS) tests/panics/module.txt all $(BUILD)/module/qedr_rs.ko $(KDIR)/rust/*.o
	@$(PANICS) tests/panics/provider.txt qedr_rs,ibverbs,hsi $(BUILD)/lib/libqedr_rs-rdmav34.so

SOAK_SECONDS ?= 1800
SOAK_QPS ?= 1000
SOAK_SEED ?= 1

soak:
	@tests/host/soak $(SOAK_SECONDS) $(SOAK_QPS) $(SOAK_SEED)

messages:
	@cargo run --quiet -p qedr-messages --example publish

fmt:
	@find drivers fuzz/targets messages rust samples tests userspace -name '*.rs' -exec rustfmt --edition 2021 {} +

endif
