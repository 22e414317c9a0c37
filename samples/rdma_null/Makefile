# SPDX-License-Identifier: GPL-2.0

ifdef KBUILD_EXTMOD
CONFIG_SAMPLE_RUST_RDMA_NULL := m
rust-dir := $(src)/../../rust
include-dir := $(src)/../../include
endif

module := rust_rdma_null
obj-$(CONFIG_SAMPLE_RUST_RDMA_NULL) += rust_rdma_null.o

rust-dir ?= $(srctree)/drivers/infiniband/rust
include $(rust-dir)/Kbuild.include

$(eval $(call crate,rust_rdma_null,$(src)/rust_rdma_null.rs,kernel_ext rdma))
