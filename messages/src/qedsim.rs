// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Messages of the emulated adapter.

catalogue! {
    "qedsim", 300..=399;

    301 USAGE {
        meaning: "qedsim's command line, or a line in its control file, is wrong.",
        remedy: "Run `qedsim --help`.",
    }
    302 HOST_IO {
        meaning: "qedsim could not use a socket or a file of the host.",
        remedy: "Check the path and the error in the message. Each running qedsim needs sockets of \
                 its own.",
    }
    303 STRAY_DMA {
        meaning: "The adapter was told to read or write memory that is not mapped for it.",
        remedy: "The driver gave out a wrong address, or unmapped memory that firmware still \
                 owned. Run with `--trace` to see the command or WQE before it.",
    }
    304 BAD_ACCESS {
        meaning: "A register or doorbell was accessed at an offset, with a size or with a value \
                  that the adapter does not take.",
        remedy: "Fix the code that writes it. `--trace` shows the doorbells.",
    }
    305 BAD_COMMAND {
        meaning: "A firmware command was malformed, or came in the wrong state.",
        remedy: "Fix the driver. `--trace` shows every command with its fields.",
    }
    306 BAD_WQE {
        meaning: "A work queue element is malformed. Its queue pair has gone to the error state.",
        remedy: "Fix the code that posted it. `--trace` shows the elements before it.",
    }
    307 BAD_PUSH {
        meaning: "A direct push differs from the work request in the ring, or is an enhanced one \
                  to the sender's own address.",
        remedy: "Fix the provider. A real adapter would send what was pushed.",
    }
    308 BAD_DESCRIPTOR {
        meaning: "An Ethernet or LL2 transmit descriptor, or the frame in it, is malformed. The \
                  frame was dropped.",
        remedy: "Fix the code that sent the frame.",
    }
    309 NOT_EMULATED {
        meaning: "The guest used a feature of the adapter that qedsim lacks.",
        remedy: "See the limits in docs/qedsim.md.",
    }
}
