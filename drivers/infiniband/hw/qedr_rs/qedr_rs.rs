// SPDX-License-Identifier: GPL-2.0

//! RoCE and iWARP driver for QLogic and Marvell FastLinQ adapters.
//!
//! This crate is policy only. [`rdma`] wraps the RDMA core, [`qed`] wraps the adapter's firmware,
//! and [`hsi`] knows the formats of its queues.
//!
//! [`verbs`] names the type of each verbs object, which has a module of its own. Those stand on the
//! [`device`] and its services, which reach them only through traits. A kernel client's posts and
//! polls are in [`datapath`]; a program's never enter the kernel.
//!
//! # Lock order
//!
//! 1. A CQ's rings (mutex).
//! 2. A QP's state machine (mutex), then the handshakes of [`cm_timer`] (mutex).
//! 3. A table of [`events`] or of [`removal`], then the handlers of CQs and SRQs that it leads to.
//! 4. A send or receive queue, or QP1's queues.
//! 5. A CQ's poller, or a QP's connection or backlog of events.
//! 6. An SRQ's queue.
//!
//! A QP's event handler runs under no lock.

#![forbid(unsafe_code)]
#![warn(
    clippy::arithmetic_side_effects,
    clippy::indexing_slicing,
    clippy::unwrap_used
)]

#[macro_use]
mod log;

mod adapter;
mod ah;
mod cm;
mod cm_timer;
mod context;
mod counters;
mod cq;
mod datapath;
mod device;
mod domain;
mod error_watch;
mod events;
mod gsi;
mod memory;
mod mr;
mod mw;
mod params;
mod qp;
mod removal;
mod services;
mod srq;
mod table;
mod verbs;
mod xrcd_ids;

use kernel::{page::PAGE_SIZE, prelude::*};
use log::Show;
use messages::driver as ids;

module! {
    type: QedrRs,
    name: "qedr_rs",
    description: "RoCE and iWARP driver for QLogic and Marvell FastLinQ adapters",
    license: "GPL",
}

struct QedrRs {
    _registration: qed::Registration<adapter::Adapter>,
}

impl kernel::Module for QedrRs {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let overrun_cqe = params::overrun_cqe.value();
        let most = hsi::max_overrun_cqe(PAGE_SIZE);
        if !(1..=most).contains(&overrun_cqe) {
            pr_err!(
                "{}: overrun_cqe={overrun_cqe} is not from 1 to {most}\n",
                Show(ids::BAD_PARAMETER)
            );
            return Err(EINVAL);
        }
        let registration = qed::Registration::new().inspect_err(|&error| {
            if error == EBUSY {
                pr_err!(
                    "{}: qede already has an RDMA driver; run 'rmmod qedr', then load qedr_rs\n",
                    Show(ids::OTHER_DRIVER_LOADED)
                );
            }
        })?;
        Ok(Self {
            _registration: registration,
        })
    }
}
