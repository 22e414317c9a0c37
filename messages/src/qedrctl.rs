// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Messages of the operator's command. Most are faults that `qedrctl doctor` finds.

catalogue! {
    "qedrctl", 400..=499;

    401 NO_ADAPTER {
        meaning: "No FastLinQ 41000 or 45000 PCI function was found, or none of that name.",
        remedy: "Look for the card with `lspci -d 1077:`. A virtual function has no RDMA.",
    }
    402 RDMA_OFF {
        meaning: "qede has not offered the adapter to the driver, so RDMA is off in its firmware \
                  set-up.",
        remedy: "Turn on RDMA, as RoCE or iWARP, for this port in the adapter's set-up in UEFI, and reboot.",
    }
    403 IWARP_MODE {
        meaning: "The adapter has two engines and is set up for iWARP, which stays off until you \
                  allow it to slow Ethernet down.",
        remedy: "Run `devlink dev param set pci/ADDRESS name iwarp_cmt value true cmode runtime` and \
                  load `qedr_rs` again, or choose RoCE in the adapter's set-up in UEFI.",
    }
    404 NO_FIRMWARE {
        meaning: "The file that qed loads into the adapter is missing, so qede cannot start it.",
        remedy: "Install `firmware-qlogic` from non-free-firmware, and load `qede` again.",
    }
    405 KERNEL_UNFIT {
        meaning: "The running kernel cannot load the driver, which needs Linux 7.2 or later with Rust and \
                  qed.",
        remedy: "Install Linux and its headers from trixie-backports, and boot it.",
    }
    406 C_DRIVER_LOADED {
        meaning: "The kernel's `qedr` has the adapters, and qede takes only one RDMA driver.",
        remedy: "Stop all RDMA programs and run `rmmod qedr; modprobe qedr_rs`, or install \
                  `qedr-rs-dkms` and reboot.",
    }
    407 DRIVER_NOT_LOADED {
        meaning: "No RDMA driver for these adapters is loaded.",
        remedy: "Run `modprobe qedr_rs`. If that finds no module, install `qedr-rs-dkms` and see \
                  `dkms status`. Under Secure Boot, enrol DKMS's key.",
    }
    408 QEDE_NOT_BOUND {
        meaning: "The Ethernet driver qede, on which RDMA stands, does not drive this function.",
        remedy: "Unbind any other driver and run `modprobe qede`. If it is loaded, the kernel's \
                  log says why it gave up.",
    }
    409 NO_RDMA_DEVICE {
        meaning: "The adapter has no RDMA device: RDMA could not be started, or a firmware \
                  recovery has removed it. Only the kernel's log tells which, or that the mode is \
                  wrong.",
        remedy: "As root, run `modprobe -r qedr_rs; modprobe qedr_rs` and check again. That ends \
                  the RDMA connections of all adapters.",
    }
    410 CANNOT_OPEN {
        meaning: "libibverbs does not list the device, or cannot open it.",
        remedy: "Run `modprobe ib_uverbs`, install `libqedr-rs`, and check that you may write to \
                  `/dev/infiniband/uverbs*`.",
    }
    411 WRONG_PROVIDER {
        meaning: "libibverbs gives programs another provider than `libqedr_rs`.",
        remedy: "Install `libqedr-rs`, and take `qedr` out of `RDMAV_DRIVERS`. It needs an \
                  rdma-core from release 56 to 65.",
    }
    412 LINK_DOWN {
        meaning: "The port is down, because its network interface is down or has no carrier.",
        remedy: "Run `ip link set INTERFACE up`, and check the cable and the switch.",
    }
    413 NO_GID {
        meaning: "The port has no IP address or GID but the link-local ones, so `rdma_cm` cannot reach it.",
        remedy: "Give its interface, or a VLAN on it, an IP address. After a failover in a \
                  `balance-tlb` or `balance-alb` bond, make the first port active again: Linux \
                  moves GIDs only in active-backup mode.",
    }
    414 LOW_MEMLOCK {
        meaning: "Programs may lock less than 64 MiB, and registering more memory fails with \
                  `ENOMEM`. Root is exempt, but the programs of other users are not.",
        remedy: "For programs that register more, put `* - memlock unlimited` and \
                  `root - memlock unlimited` into `/etc/security/limits.conf` and log in again. \
                  For a service, set `LimitMEMLOCK=infinity`.",
    }
    415 UNKNOWN_MESSAGE {
        meaning: "`qedrctl explain` does not know that id.",
        remedy: "`qedrctl explain` alone lists them all. A newer driver may have more.",
    }
    416 WHICH_ADAPTER {
        meaning: "`qedrctl qualify` tests one adapter, and the machine has several.",
        remedy: "Name one, by its RDMA device, interface or PCI address.",
    }
    417 OUTPUT_FAILED {
        meaning: "qedrctl could not write its output.",
        remedy: "Check the file or the device that it goes to.",
    }
    418 OTHER_NAMESPACE {
        meaning: "The adapter's RDMA device, or its interface and all its addresses, are in another \
                  network namespace.",
        remedy: "Run qedrctl there, with `ip netns exec`. To use the adapter here, bring it over \
                  with `rdma dev set DEVICE netns NAME` and `ip link set INTERFACE netns NAME`.",
    }
    419 CANNOT_CONNECT {
        meaning: "A connection from the port to its own address failed, or did not carry a message.",
        remedy: "If `/dev/infiniband/rdma_cm` is missing, run `modprobe rdma_ucm`. RDMA uses only \
                  the port's own Ethernet address, so use a VLAN in place of a macvlan. iWARP \
                  does not work on a bond. Otherwise \
                  look for the driver's messages in the kernel's log, and report them. Reloading \
                  `qedr_rs` resets RDMA, and ends the connections of all adapters.",
    }
}
