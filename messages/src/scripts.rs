// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Messages of the build and guest scripts, which spell these ids out.

catalogue! {
    "Build and guest scripts", 900..=999;

    901 STEP_FAILED {
        meaning: "A step of the set-up or the build failed.",
        remedy: "Read the output above the message, or the log that it names. Running the command \
                 again retries the step.",
    }
    902 KERNEL_SERIES_GONE {
        meaning: "Debian's trixie-backports lacks the source, binary, modules or headers \
                  of each Linux release of the series that is wanted.",
        remedy: "Set `DEBIAN_MIRROR` to a mirror or snapshot that still has them.",
    }
    903 WRONG_RUSTC {
        meaning: "The kernel was built with another rustc. Rust has no stable ABI, so a module \
                  from this compiler would not work with it.",
        remedy: "Use the compiler that `CONFIG_RUSTC_VERSION_TEXT` names in the kernel's `.config`.",
    }
    904 PREREQUISITE_MISSING {
        meaning: "The host lacks something that the build root needs, and the script may not \
                  install it.",
        remedy: "Run the command in the message.",
    }
    905 USAGE {
        meaning: "The command line is wrong.",
        remedy: "Run the command with `--help`.",
    }
    906 GUEST_TIMED_OUT {
        meaning: "The guest was stopped because its time ran out.",
        remedy: "Raise `--timeout`, or look for a hang in the console's last lines.",
    }
    907 GUEST_KERNEL_WARNED {
        meaning: "The guest's kernel printed a warning, an oops or a DMA fault.",
        remedy: "This is a bug. Report it with the console lines that are shown.",
    }
    908 GUEST_FAILED {
        meaning: "The guest ended before its command did, or its RDMA port never became active.",
        remedy: "Read the console lines that are shown.",
    }
    909 ADAPTER_FAILED {
        meaning: "The emulated adapter reported a protocol violation, or could not run.",
        remedy: "Look up the id in the adapter's own message.",
    }
    910 PEER_FAILED {
        meaning: "The line given to `--peer-run` failed.",
        remedy: "Read the lines that start with `peer:`.",
    }
    911 KERNEL_TREE_UNFIT {
        meaning: "The tree is not Linux, or too old. As `KDIR` it also needs Rust metadata, the RDMA core \
                  and qed's RDMA support.",
        remedy: "Prepare a tree as docs/contributing.md says.",
    }
    912 KERNEL_UNSUPPORTED {
        meaning: "The module is not built for this kernel, which keeps the C driver. It needs Linux \
                  7.2 or later with Rust, qed's RDMA support, user verbs, and its headers. A series \
                  that is newer than the tested ones must also pass a trial build.",
        remedy: "Install Linux and its headers from trixie-backports.",
    }
    913 KERNEL_SOURCE_UNFIT {
        meaning: "The kernel's Rust metadata is made from its source, which is missing or of \
                  another version. The kernel keeps the driver that it has.",
        remedy: "Install the series' `linux-source` package in the version of the kernel's package, and the \
                  module is built by itself. A kernel needs that only once.",
    }
    914 CANNOT_INSTALL {
        meaning: "`make install` or `make uninstall` may not write the system, or would collide \
                  with the packages.",
        remedy: "Run it with `sudo`. Use either the packages or these targets.",
    }
    915 KERNEL_UNTESTED {
        meaning: "The kernel is of a newer series than any that the driver has been tested on. \
                  The module is built if it can be; if not, the kernel keeps the C driver.",
        remedy: "Run `qedrctl doctor` after the next boot, and look for a newer release of qedr-rs.",
    }
}
