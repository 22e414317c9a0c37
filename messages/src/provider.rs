// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Messages of the libibverbs provider. It prints them only if `VERBS_LOG_LEVEL` is 1 or more.

catalogue! {
    "Provider", 200..=299;

    200 BEYOND_LIMITS {
        meaning: "A program asked for a CQ, a QP or an SRQ beyond the adapter's limits, and got `EINVAL`.",
        remedy: "Ask for no more than `ibv_devinfo -v` shows, and for at most 256 bytes of inline data.",
    }
    201 OVERRUN_RING_FULL {
        meaning: "A CQ that ignores overruns has no room left for every completion that a new queue could give it, so creating the QP or SRQ failed with `ENOMEM`.",
        remedy: "Set `QEDR_OVERRUN_CQE` to at least the sum of the depths of all queues on the CQ.",
    }
    202 BAD_OVERRUN_SETTING {
        meaning: "The ring of a CQ that ignores overruns could not be sized, so creating it failed with `EINVAL`.",
        remedy: "Set `QEDR_OVERRUN_CQE` to a decimal number. Keep it and `cqe` at least 256 below the device's `max_cqe`.",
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
}
