# SPDX-License-Identifier: GPL-2.0 OR MIT
# The entry points. `make help` lists them. All output goes to build/.

MAKEFLAGS += --no-print-directory
BUILD := $(CURDIR)/build

.PHONY: all help clean module module-clippy sample siw provider provider-65 qedrctl qedsim guest guest-tests messages fmt run test test-long fuzz panics soak bench
.PHONY: stage deb install uninstall test-install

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
	@echo 'make test-long      the tests that take too long for CI'
	@echo 'make fuzz           10 minutes for each fuzz target, and a million generated uverbs commands'
	@echo 'make panics         look for ways to a panic in the built module and provider'
	@echo 'make soak           30 minutes of traffic under faults; SOAK_SECONDS, SOAK_QPS and SOAK_SEED change it'
	@echo 'make bench          instructions per verb, the C stack and ours'
	@echo 'make                the module, the provider, qedrctl and qedsim, for the guest'
	@echo 'make sample         the sample driver'
	@echo 'make KDIR=TREE      the module, for a prepared Linux 7.3 tree, with the tools of this machine'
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

test-install:
	@$(MAKE) deb
	@tests/install/run

ifeq ($(QEDR_IN_ROOT)$(KDIR),)

# On the host, every other goal is made in the build root.
HOST_GOALS := help clean install uninstall test-install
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
else
OUT := $(BUILD)
RELEASE := /etc/qedr-kernel-release
ifndef KDIR
KDIR := /opt/linux/obj
KERNEL_FLAGS := CC=x86_64-linux-gnu-gcc-14 KERNELRELEASE=$(file <$(RELEASE))
endif
endif
KBUILD = $(MAKE) -j$(shell nproc) -C $(KDIR) $(KERNEL_FLAGS)

module:
	@$(KBUILD) M=$(CURDIR) MO=$(OUT)/module modules

module-clippy:
	@$(KBUILD) M=$(CURDIR) MO=$(BUILD)/clippy CLIPPY=1 KRUSTFLAGS=-Dwarnings qedr_rs.o doctests.lst
	@$(KBUILD) M=$(CURDIR)/samples/rdma_null MO=$(BUILD)/clippy-sample CLIPPY=1 KRUSTFLAGS=-Dwarnings rust_rdma_null.o

sample:
	@$(KBUILD) M=$(CURDIR)/samples/rdma_null MO=$(OUT)/sample modules

# Soft-iWARP, which Debian's kernel lacks, from that kernel's source.
siw: $(OUT)/siw/siw.ko

$(OUT)/siw/siw.ko: $(RELEASE)
	@$(KBUILD) M=/opt/linux/src/drivers/infiniband/sw/siw MO=$(@D) CONFIG_RDMA_SIW=m modules
	@touch $@

provider:
	@cargo build --release --locked -p libqedr-rs
	@install -CD $(BUILD)/cargo/release/libqedr_rs.so $(BUILD)/lib/libqedr_rs-rdmav34.so

provider-65:
	@RDMA_CORE_SRC=/opt/rdma-core-65/src RDMA_CORE_LIB=/opt/rdma-core-65/root/usr/lib/x86_64-linux-gnu \
		cargo build --release --locked -p libqedr-rs --target-dir $(BUILD)/cargo-65
	@install -CD $(BUILD)/cargo-65/release/libqedr_rs.so $(BUILD)/lib/libqedr_rs-rdmav65.so

qedrctl qedsim:
	@cargo build --release --locked -p $@
	@install -CD $(BUILD)/cargo/release/$@ $(BUILD)/bin/$@

stage: provider $(if $(wildcard /opt/rdma-core-65),provider-65) qedrctl qedsim
	@packaging/stage

deb: stage
	@packaging/make-debs

guest: $(OUT)/initramfs.cpio guest-tests

$(OUT)/initramfs.cpio: scripts/guest/make-initramfs scripts/guest/initramfs-init $(RELEASE)
	@install -D -m 644 $(RELEASE) $(OUT)/release
	@scripts/guest/make-initramfs "$$(cat $(RELEASE))" $@ scripts/guest/initramfs-init 9pnet_virtio 9p overlay

guest-tests: $(OUT)/tests/kernel/kverbs.ko
	@$(MAKE) -C tests O=$(BUILD)/tests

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
