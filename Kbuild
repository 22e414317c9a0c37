# SPDX-License-Identifier: GPL-2.0
# qedr_rs.ko: C shims and seven Rust crates. docs/architecture.md says what each is for.

include $(src)/rust/Kbuild.include

obj-m := qedr_rs.o
qedr_rs-y := rust/helpers/kernel.o rust/helpers/qed.o rust/helpers/rdma.o
ccflags-y := -I$(src)/include

#                    name        root, without .rs                      the crates that it uses
$(eval $(call crate,messages,    messages/src/lib,                      ))
$(eval $(call crate,hsi,         rust/hsi/lib,                          ))
$(eval $(call crate,raw,         rust/bindings/lib,                     ))
$(eval $(call crate,kernel_ext,  rust/kernel_ext/lib,                   raw))
$(eval $(call crate,rdma,        rust/rdma/lib,                         raw kernel_ext))
$(eval $(call crate,qed,         rust/qed/lib,                          raw kernel_ext))
$(eval $(call crate,qedr_rs,     drivers/infiniband/hw/qedr_rs/qedr_rs, messages hsi kernel_ext rdma qed))
