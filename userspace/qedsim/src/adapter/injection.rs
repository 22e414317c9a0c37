// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How each fault is brought about.

use super::Adapter;
use crate::{
    bus::Bus,
    faults::{Deed, Fault, Kind},
    formats::chip::{DORQ_REG_PF_OVFL_STICKY, PGLUE_B_REG_INTERNAL_PFID_ENABLE_MASTER},
};

impl Adapter {
    /// Brings a fault about, now or at its next occasion. Fails if it has nothing to act on.
    pub fn inject(&mut self, Fault(kind): Fault) -> Result<(), &'static str> {
        let faults = &mut self.bus.faults;
        let mut deed = None;
        match kind {
            Kind::Command(codes, fate) => {
                let code = codes.under(self.bus.config.protocol());
                faults
                    .commands
                    .push_back((code.ok_or("this protocol has no such command")?, fate));
            }
            Kind::Event { code, handle } => {
                deed = Some(Deed::Event {
                    code,
                    handle,
                    status: 0,
                })
            }
            Kind::QpEvent { code, qp, status } => {
                let handle = self
                    .function
                    .rdma
                    .as_ref()
                    .and_then(|rdma| rdma.async_handle(qp));
                let handle = handle.ok_or("firmware has no such QP, or no handle for it")?;
                deed = Some(Deed::Event {
                    code,
                    handle,
                    status,
                });
            }
            Kind::RepeatEvent => deed = Some(faults.events.last.ok_or("there has been no event")?),
            Kind::RepeatNotification => {
                deed = Some(
                    faults
                        .notifications
                        .last
                        .ok_or("there has been no notification")?,
                );
            }
            Kind::LateEvent(by) => faults.events.lateness = Some(by),
            Kind::LateNotification(by) => faults.notifications.lateness = Some(by),
            Kind::CqeStatus(status) => faults.cqe_status = Some(status),
            Kind::CqeType(kind) => faults.cqe_type = Some(kind),
            Kind::CqeLength(length) => faults.cqe_length = Some(length),
            Kind::DropDoorbells => faults.overflow = true,
            Kind::Loss(probability) => self.bus.port.impairments.loss = probability,
            Kind::Crash => self.crash(),
            Kind::SlowCrash(time) => {
                faults.crashing = true;
                faults.put_off(self.bus.now + time, Deed::Halt);
                self.management.report_crash(&mut self.bus);
            }
        }
        let bus = &mut self.bus;
        if let Some(deed) = deed.filter(|&deed| bus.faults.on_time(bus.now, deed)) {
            self.carry_out(deed);
        }
        Ok(())
    }

    pub(super) fn crash(&mut self) {
        self.halt();
        self.management.report_crash(&mut self.bus);
    }

    /// Ends firmware's work, and with it all DMA.
    pub(super) fn halt(&mut self) {
        self.unload();
        self.bus.faults.crashed = true;
        let registers = &mut self.bus.registers;
        registers.set(PGLUE_B_REG_INTERNAL_PFID_ENABLE_MASTER, 0);
    }

    pub(super) fn carry_out(&mut self, deed: Deed) {
        match (deed, &mut self.function.rdma) {
            (Deed::Command(command), _) => self.obey(command),
            (Deed::Halt, _) => self.halt(),
            (
                Deed::Event {
                    code,
                    handle,
                    status,
                },
                Some(_),
            ) => self
                .bus
                .raise_event(self.bus.config.protocol(), code, handle.0, status),
            (Deed::Notification { vector, handle }, Some(rdma)) => rdma.notify(vector, handle),
            (_, None) => {}
        }
    }
}

impl Bus {
    /// Once the doorbell queue has overflowed, it drops RDMA doorbells until qed has noticed. qed
    /// then rings each one that has a recovery record again.
    pub(super) fn doorbell_is_dropped(&mut self) -> bool {
        if std::mem::take(&mut self.faults.overflow) {
            self.registers.set(DORQ_REG_PF_OVFL_STICKY, 1);
            self.raise_block_attention();
        }
        self.registers.get(DORQ_REG_PF_OVFL_STICKY) != 0
    }
}
