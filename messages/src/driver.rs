// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Messages of the kernel module.

catalogue! {
    "Driver", 1..=199;

    1 ADAPTER_ADDED {
        meaning: "The driver has taken charge of an adapter's RDMA function.",
        remedy: "None is needed.",
    }
    2 OTHER_DRIVER_LOADED {
        meaning: "qede takes one RDMA driver, and has one: usually the kernel's `qedr`, which udev \
                  loads by itself.",
        remedy: "Run `rmmod qedr`, and load `qedr_rs` again.",
    }
    3 IWARP_DECLINED {
        meaning: "The adapter has two engines and is set up for iWARP, which would send all frames \
                  through one of them and so slow Ethernet down. It stays off until you allow that.",
        remedy: "Run `devlink dev param set pci/ADDRESS name iwarp_cmt value true cmode runtime`, and \
                  load `qedr_rs` again.",
    }
    4 ADAPTER_FAILED {
        meaning: "The adapter's RDMA function could not be started. Ethernet is not affected.",
        remedy: "Look for a message from qed just before. It needs MSI-X, and a free vector for \
                  RDMA. After `ENOEXEC`, build the module again from the running kernel's source.",
    }
    5 BAD_PARAMETER {
        meaning: "A module parameter is out of range.",
        remedy: "Load the module with a value in the range that the message gives.",
    }
    6 CQ_OVERRUN {
        meaning: "A completion queue had no room for an entry. It has failed, and so has every QP \
                  that completes into it.",
        remedy: "Make the program's CQ as large as all its work queues together, or create it \
                  with `IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN`.",
    }
    7 CQ_FAILED {
        meaning: "Firmware has failed a completion queue for another reason than an overrun. Every \
                  QP that completes into it has failed too.",
        remedy: "Create the CQ and its QPs again. Report it if it repeats.",
    }
    8 CQ_RESERVATION_REFUSED {
        meaning: "A CQ that ignores overruns cannot cover one more work queue.",
        remedy: "For a kernel client, raise the module parameter `overrun_cqe`. A program that passes \
                  the flag to the kernel must bring a longer ring.",
    }
    9 DESTROY_UNCONFIRMED {
        meaning: "Firmware did not confirm a command, and may still use an object's memory. That \
                  memory stays allocated and pinned until the next boot.",
        remedy: "Look for a message from qed just before, and report both.",
    }
    10 STRAY_EVENT {
        meaning: "Firmware sent an event that is unknown, or that names no live object. It was \
                  counted and dropped.",
        remedy: "One after an object's destruction is harmless. Report a count that keeps rising.",
    }
    11 STRAY_COMPLETION {
        meaning: "A kernel client's CQ had an entry for a request that is not outstanding. It was \
                  counted and dropped.",
        remedy: "Report it with the entry's words.",
    }
    12 ADDRESS_FILTER_FAILED {
        meaning: "The adapter has no filter for the interface's new Ethernet address, so \
                  connection requests may not arrive.",
        remedy: "Set the address again, or reload the module.",
    }
    13 NO_DOORBELL_WINDOW {
        meaning: "Each open device context takes a doorbell window, and none is free.",
        remedy: "Close some RDMA programs, or enlarge the doorbell BAR in the adapter's firmware \
                  set-up.",
    }
    14 QP_COMMAND_FAILED {
        meaning: "A QP could not be changed. It is as it was, or in the error state.",
        remedy: "Look for a message from qed just before. Destroy the QP and create another.",
    }
    15 BEYOND_LIMITS {
        meaning: "A program or a kernel client passed a value that is beyond the adapter's limits, \
                  and got `EINVAL`.",
        remedy: "Keep to the limit that the message names. `ibv_devinfo -v` shows most of them.",
    }
    16 NOT_ADDED_AGAIN {
        meaning: "A firmware recovery has removed the adapter's RDMA device. qede gives it back only \
                  together with all others, and one of those is in use.",
        remedy: "Unbind the adapter from qede and bind it again, which interrupts its Ethernet too. Or \
                  reload `qedr_rs` when the other adapters can be spared.",
    }
}
