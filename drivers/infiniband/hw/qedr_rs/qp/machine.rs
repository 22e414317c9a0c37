// SPDX-License-Identifier: GPL-2.0

//! The state machine of a connected QP.

use super::connection::Due;
use crate::{ah, cq, datapath::qp::KernelQp, device::Device, memory::Ring};
use kernel::{device, prelude::*, sync::Arc};
use qed::qp::{AddressVector, QpAttr, RemoteAccess};
use rdma::{
    ah::Address,
    port::DEFAULT_PKEY,
    qp::{Attributes, Modify, Report, State},
    Permission,
};

/// Pairs the states of verbs with firmware's.
macro_rules! states {
    ($($state:ident)*) => {
        fn to_firmware(state: State) -> Result<qed::qp::State> {
            match state {
                $(State::$state => Ok(qed::qp::State::$state),)*
                // Only unreliable transports have it.
                State::Sqe => Err(EINVAL),
            }
        }

        fn from_firmware(state: qed::qp::State) -> State {
            match state {
                $(qed::qp::State::$state => State::$state,)*
            }
        }
    };
}

states!(Reset Init Rtr Rts Sqd Error);

pub(super) struct Machine {
    pub(super) hardware: qed::qp::Qp<Ring>,
    /// What the client has set since the last reset.
    attributes: Attributes,
    signal_all: bool,
    cqs: [Option<cq::Generation>; 2],
    kernel: Option<Arc<KernelQp>>,
}

impl Machine {
    pub(super) fn new(
        hardware: qed::qp::Qp<Ring>,
        signal_all: bool,
        cqs: [Option<cq::Generation>; 2],
        kernel: Option<Arc<KernelQp>>,
    ) -> Self {
        Self {
            hardware,
            attributes: Attributes::default(),
            signal_all,
            cqs,
            kernel,
        }
    }

    pub(super) fn state(&self) -> State {
        from_firmware(self.hardware.state())
    }

    /// Whether its send CQ and its receive CQ have failed.
    fn failed_cqs(&self) -> [bool; 2] {
        self.cqs
            .each_ref()
            .map(|cq| cq.as_ref().is_some_and(|cq| cq.has_failed()))
    }

    pub(super) fn has_lost_cq(&self) -> bool {
        self.failed_cqs().contains(&true)
    }

    /// The handshake sets up an iWARP QP, so its attributes are only kept for queries.
    fn modify_iwarp(&mut self, device: &Device, modify: &Modify) -> Result {
        let changes = &modify.changes;
        if changes.address.is_some() || changes.mtu.is_some() {
            return Err(EINVAL);
        }
        let settings = settings(device, changes, &self.attributes)?;
        match modify.state {
            Some(State::Error) => self.enter(State::Error, &settings, device.function.device())?,
            Some(State::Init | State::Rtr) if self.has_lost_cq() => return Err(EINVAL),
            Some(state) => self.hardware.modify(to_firmware(state)?, &settings)?,
            None => {}
        }
        self.attributes.update(changes);
        Ok(())
    }

    /// Answers what has happened to an iWARP connection.
    pub(super) fn follow_connection(&mut self, due: Due, device: &device::Device) {
        if due.abort {
            self.fail(device);
        } else if due.close {
            let result = self
                .hardware
                .modify(qed::qp::State::Sqd, &QpAttr::default());
            result.unwrap_or_else(|_| self.fail(device));
        }
        // Firmware has not said which CQ it was, and either may have lost an entry.
        if due.overrun && !self.has_lost_cq() {
            self.cqs.iter().flatten().for_each(cq::Generation::overrun);
        }
    }

    pub(super) fn modify(&mut self, device: &Device, modify: &Modify) -> Result {
        if !device.is_roce() {
            return self.modify_iwarp(device, modify);
        }
        let next = modify.next_state(self.state())?;
        if self.has_lost_cq() && !matches!(next, State::Reset | State::Error) {
            return Err(EINVAL);
        }

        // qed's commands that change a connected QP have no fields for these.
        let link = |address: Address| (address.network, address.destination_mac, address.vlan);
        let addresses = self.attributes.address.zip(modify.changes.address);
        if addresses.is_some_and(|(old, new)| link(old) != link(new)) {
            return Err(EOPNOTSUPP);
        }

        let mut changes = modify.changes;
        if let Some(mtu) = changes.mtu {
            changes.mtu = Some(mtu.min(device.mtu().ok_or(EINVAL)?));
        }
        let mut attributes = self.attributes;
        attributes.update(&changes);
        let settings = settings(device, &changes, &attributes)?;

        self.enter(next, &settings, device.function.device())?;
        self.attributes = match next {
            State::Reset => Attributes::default(),
            _ => attributes,
        };
        Ok(())
    }

    /// Moves to the error state, where a failed command leaves the QP too.
    pub(super) fn fail(&mut self, device: &device::Device) {
        self.enter(State::Error, &QpAttr::default(), device).ok();
    }

    /// Takes a kernel client's failed QP away from firmware, and has the driver flush its queues.
    pub(super) fn flush_without_firmware(&mut self) {
        if let Some(queues) = &self.kernel {
            queues.hold();
            self.hardware.withdraw();
            queues.follow(State::Error, self.failed_cqs());
        }
    }

    fn enter(&mut self, next: State, settings: &QpAttr, device: &device::Device) -> Result {
        if let (Some(queues), State::Reset) = (&self.kernel, next) {
            queues.close();
        }
        let result = self.hardware.modify(to_firmware(next)?, settings);
        if let Some(queues) = &self.kernel {
            queues.follow(self.state(), self.failed_cqs());
        }
        result.inspect_err(|error| {
            let number = self.hardware.number();
            complain!(
                device,
                QP_COMMAND_FAILED,
                "QP {number:#x} could not be changed: {error:?}"
            );
        })
    }

    pub(super) fn query(&mut self) -> Result<Report> {
        let progress = self.hardware.query()?;
        if let Some((initiator, responder)) = progress.read_depths {
            self.attributes.max_rd_atomic = Some(initiator);
            self.attributes.max_dest_rd_atomic = Some(responder);
        }
        Ok(Report {
            state: self.state(),
            draining: progress.draining,
            signal_all: self.signal_all,
            attributes: Attributes {
                rq_psn: Some(progress.rq_psn),
                sq_psn: Some(progress.sq_psn),
                ..self.attributes
            },
        })
    }
}

/// Firmware's view of `changes`, after which the QP will have `attributes`.
fn settings(device: &Device, changes: &Attributes, attributes: &Attributes) -> Result<QpAttr> {
    if changes.max_rd_atomic.max(changes.max_dest_rd_atomic) > Some(device.max_rd_atomic()) {
        return Err(EINVAL);
    }
    // Firmware takes the address and the MTU together.
    let address = attributes
        .address
        .filter(|_| changes.address.is_some() || changes.mtu.is_some());
    let mtu = attributes.mtu.or(device.mtu()).map(|mtu| mtu.bytes());
    Ok(QpAttr {
        access: changes.access.map(|access| RemoteAccess {
            read: access.contains(Permission::RemoteRead),
            write: access.contains(Permission::RemoteWrite),
            atomic: access.contains(Permission::RemoteAtomic),
        }),
        pkey: changes.pkey_index.map(|_| DEFAULT_PKEY),
        path: address
            .map(|address| path(&address, mtu.ok_or(EINVAL)?))
            .transpose()?,
        dest_qp_num: changes.dest_qp_num,
        rq_psn: changes.rq_psn,
        sq_psn: changes.sq_psn,
        max_rd_atomic: changes.max_rd_atomic,
        max_dest_rd_atomic: changes.max_dest_rd_atomic,
        ack_timeout: changes.timeout.map(milliseconds),
        retry_cnt: changes.retry_cnt,
        rnr_retry: changes.rnr_retry,
        min_rnr_timer: changes.min_rnr_timer,
        en_sqd_async_notify: changes
            .en_sqd_async_notify
            .is_some_and(|wanted| wanted != 0),
    })
}

/// 4.096 µs times 2 to the 8th is about a millisecond, the least that firmware can wait.
fn milliseconds(exponent: u8) -> u32 {
    match exponent {
        0 => 0,
        _ => 1u32.wrapping_shl(exponent.saturating_sub(8).into()),
    }
}

fn path(address: &Address, mtu: u16) -> Result<AddressVector> {
    if address.destination_gid == [0; 16] {
        return Err(EINVAL);
    }
    Ok(AddressVector {
        encapsulation: ah::encapsulation(address),
        source_mac: address.source_mac,
        destination_mac: address.destination_mac,
        source_gid: address.source_gid,
        destination_gid: address.destination_gid,
        vlan: address.vlan.unwrap_or(0),
        mtu,
        traffic_class: address.traffic_class,
        hop_limit: address.hop_limit,
        flow_label: address.flow_label,
    })
}
