# SPDX-License-Identifier: GPL-2.0
# qedr_rs.ko as an external module. The driver's Makefile is written for a kernel tree, and is told where things are here.

ifneq ($(wildcard $(objtree)/include/config/auto.conf),)
ifeq ($(filter %clean,$(MAKECMDGOALS)),)
ifneq ($(CONFIG_RUST)$(CONFIG_QED_RDMA)$(CONFIG_INFINIBAND_USER_MEM),yyy)
$(error QEDR-0911: the kernel must have RUST, QED_RDMA and INFINIBAND_USER_ACCESS)
endif
$(shell bash -c '. $(src)/scripts/lib/common.sh; . $(src)/scripts/lib/kernel.sh; check_series QEDR-0911 $(VERSION).$(PATCHLEVEL)' Kbuild)
ifneq ($(.SHELLSTATUS),0)
$(error the kernel is too old)
endif
endif
endif

CONFIG_INFINIBAND_QEDR_RS := m
rust-dir := $(src)/rust
include-dir := $(src)/include
messages-dir := $(src)/messages/src
driver-dir := $(src)/drivers/infiniband/hw/qedr_rs
include $(driver-dir)/Makefile

# Compiles the examples in the documentation of the abstractions. They cannot be linked or run.
abstractions := kernel_ext rdma qed
doctest-flags = $(filter-out --remap-path-scope=%,$(rust_flags)) -Zunstable-options --sysroot=/dev/null \
	-L $(objtree)/rust -L $(obj) --extern kernel $(kernel-crate) --extern pin_init \
	$(foreach name,raw $(abstractions),--extern $(name)=$(obj)/lib$(name).rmeta)

$(obj)/doctests.lst: $(abstractions:%=$(obj)/crate_%.o) FORCE
	$(Q)export RUST_MODFILE=doctest DOCTEST_RUSTC='$(RUSTC) $(doctest-flags)'; \
	for name in $(abstractions); do \
		$(RUSTDOC) --test --no-run --crate-name $$name $(doctest-flags) \
			--test-builder $(src)/scripts/compile-doctest $(rust-dir)/$$name/lib.rs >$@ || { cat $@; exit 1; }; \
		grep '^test result' $@; \
	done
