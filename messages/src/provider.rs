// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Messages of the libibverbs provider. It prints them only if `VERBS_LOG_LEVEL` is 1 or more.

catalogue! {
    "Provider", 200..=299;

    200 BEYOND_LIMITS {
        meaning: "A program passed a value that is beyond the adapter's limits or not allowed at that point, and got `EINVAL`.",
        remedy: "Keep to the limit that the message names. `ibv_devinfo -v` shows most of them.",
    }
    201 OVERRUN_RING_FULL {
        meaning: "A CQ that ignores overruns has no room left for every completion that a new queue could give it, so creating the QP or SRQ failed with `ENOMEM`.",
        remedy: "Set `QEDR_OVERRUN_CQE` to at least the sum of the depths of all queues on the CQ.",
    }
    202 BAD_OVERRUN_SETTING {
        meaning: "The ring of a CQ that ignores overruns could not be sized, so creating it failed with `EINVAL`.",
        remedy: "Set `QEDR_OVERRUN_CQE` to a decimal number. Keep it and `cqe` within the limit that the message names.",
    }
    203 MAPPING_FAILED {
        meaning: "The doorbell window or a doorbell recovery record could not be mapped.",
        remedy: "Check the process's limit on address space and `vm.max_map_count`: a QP takes up to three mappings, and a CQ two.",
    }
    204 BAD_CQE {
        meaning: "Firmware completed a request that is not outstanding, or named a queue that the CQ does not have. The entry was dropped.",
        remedy: "Report it with the message and the firmware version. After a CQ overflow it is harmless.",
    }
    205 NO_ATOMICS {
        meaning: "A program posted an atomic operation on a device that has none, and got `EINVAL`.",
        remedy: "Check `atomic_cap` first. The adapter needs a PCIe path that completes AtomicOps.",
    }
    206 NOT_SUPPORTED {
        meaning: "A program asked for something that the adapter does not have, and got `EOPNOTSUPP`.",
        remedy: "Use what the message names instead.",
    }
    207 CQ_CANNOT_GROW {
        meaning: "`ibv_resize_cq` asked for more than the CQ's ring holds, and got `EOPNOTSUPP`. qed cannot give a CQ another ring.",
        remedy: "Create the CQ with the largest size that it will need.",
    }
    208 KERNEL_REFUSED {
        meaning: "The kernel's driver refused a command.",
        remedy: "For `ENOMEM` (errno 12), raise `ulimit -l` or destroy other objects. Otherwise see the kernel's log.",
    }
}
