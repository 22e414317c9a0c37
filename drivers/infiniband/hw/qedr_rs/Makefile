# SPDX-License-Identifier: GPL-2.0

module := qedr_rs
obj-$(CONFIG_INFINIBAND_QEDR_RS) += qedr_rs.o

rust-dir ?= $(srctree)/drivers/infiniband/rust
driver-dir ?= $(src)
messages-dir ?= $(src)/messages
qed-dir ?= $(srctree)/drivers/net/ethernet/qlogic/qed
include $(rust-dir)/Kbuild.include

CFLAGS_helper_qed.o := -I$(qed-dir)
$(eval $(call helper,qed))
$(eval $(call helper,trace))

#                    name      root                       the crates that it uses
$(eval $(call crate,messages,  $(messages-dir)/lib.rs,    ))
$(eval $(call crate,hsi,       $(rust-dir)/hsi/lib.rs,    ))
$(eval $(call crate,qed,       $(rust-dir)/qed/lib.rs,    raw kernel_ext hsi))
$(eval $(call crate,qedr_rs,   $(driver-dir)/qedr_rs.rs,  messages hsi kernel_ext rdma qed))
