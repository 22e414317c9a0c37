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
        meaning: "Debian's trixie-backports no longer has the source, binary, modules and headers \
                  of any one Linux 7.3 release.",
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
        meaning: "The tree is not Linux 7.3. As `KDIR` it also needs Rust metadata, the RDMA core \
                  and qed's RDMA support.",
        remedy: "Prepare a tree as docs/contributing.md says.",
    }
    912 KERNEL_UNSUPPORTED {
        meaning: "The module is not built for this kernel, which keeps the C driver. It needs Linux \
                  7.3 with Rust, qed's RDMA support, user verbs, and its headers.",
        remedy: "Install Linux 7.3 and its headers from trixie-backports.",
    }
    913 KERNEL_SOURCE_UNFIT {
        meaning: "The kernel's Rust metadata is made from its source, which is missing or of \
                  another version. The kernel keeps the driver that it has.",
        remedy: "Install `linux-source-7.3` in the version of the kernel's package, and the \
                  module is built by itself. A kernel needs that only once.",
    }
    914 CANNOT_INSTALL {
        meaning: "`make install` or `make uninstall` may not write the system, or would collide \
                  with the packages.",
        remedy: "Run it with `sudo`. Use either the packages or these targets.",
    }
}
