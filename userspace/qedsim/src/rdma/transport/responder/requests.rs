// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Executing the request packet that is next in sequence.

use super::{Message, Refusal, Responder, ATOMIC_HISTORY, FORBIDDEN, INVALID};
use crate::{
    bus::Bus,
    formats::queues::{ReceiveCqe, ReceiveStatus, RDMA_MAX_DATA_SIZE_IN_WQE},
    net::roce::{Extra, Header, Kind, Packet, Remote, Syndrome, PSN_MASK},
    rdma::{
        regions::{Access, Denied, Owner},
        Resources,
    },
};

fn require(condition: bool) -> Result<(), Refusal> {
    condition.then_some(()).ok_or(INVALID)
}

impl Responder {
    pub(super) fn execute(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        packet: &Packet<'_>,
    ) -> Result<(), Refusal> {
        let header = &packet.header;
        let (size, mtu) = (packet.payload.len() as u32, self.path.mtu);
        require(self.message.as_ref().map(|it| it.kind) == (!header.first).then_some(header.kind))?;
        require(size == mtu || (header.last && size < mtu))?;

        let msn = self.msn.wrapping_add(header.last.into());
        let mut packets = 1;
        match header.kind {
            Kind::Read => {
                let owner = self.check_read(shared, header)?;
                self.replies.read(header, owner, msn, &self.path, false);
                packets = self.path.packets(header.remote.length) as u32;
            }
            Kind::CompareSwap | Kind::FetchAdd => {
                let original = self.atomic(bus, shared, header)?;
                self.replies.atomic(header.psn, msn, original);
            }
            _ => {
                self.take_data(bus, shared, packet)?;
                if header.ack_request {
                    self.replies.acknowledge(header.psn, msn, Syndrome::Ack);
                }
            }
        }
        (self.expected, self.msn) = ((self.expected + packets) & PSN_MASK, msn);
        self.complained = false;
        Ok(())
    }

    fn owner(&self, shared: &Resources, header: &Header) -> Result<Owner, Refusal> {
        let owner = self.queue.owner(shared, header.xrc_srq);
        owner.map_err(|event| Refusal::Event(Syndrome::InvalidRequest, event))
    }

    pub(super) fn check_read(&self, shared: &Resources, header: &Header) -> Result<Owner, Refusal> {
        let owner = self.owner(shared, header)?;
        require(self.allowed.read && u64::from(header.remote.length) <= RDMA_MAX_DATA_SIZE_IN_WQE)?;
        require(self.replies.has_room())?;
        shared
            .regions
            .check(owner, header.remote, Access::RemoteRead)
            .map_err(|Denied| FORBIDDEN)?;
        Ok(owner)
    }

    fn atomic(&mut self, bus: &Bus, shared: &Resources, header: &Header) -> Result<u64, Refusal> {
        let owner = self.owner(shared, header)?;
        require(self.allowed.atomic && header.remote.address % 8 == 0 && self.replies.has_room())?;
        let place = shared.regions.check(owner, header.remote, Access::Atomic);
        let (address, _) = place.map_err(|Denied| FORBIDDEN)?.locate(bus);
        require(address % 8 == 0)?;
        let original = bus.update(address, &|old| match header.kind {
            Kind::FetchAdd => old.wrapping_add(header.operand),
            _ if old == header.compare => header.operand,
            _ => old,
        });
        if self.atomics.len() == ATOMIC_HISTORY {
            self.atomics.pop_front();
        }
        self.atomics.push_back((header.psn, original));
        Ok(original)
    }

    /// Takes a packet of a send or a write.
    fn take_data(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        packet: &Packet<'_>,
    ) -> Result<(), Refusal> {
        let (header, data) = (&packet.header, packet.payload);
        let owner = self.owner(shared, header)?;
        let (remote, offset) = self
            .message
            .as_ref()
            .map_or((header.remote, 0), |it| (it.remote, it.received));
        let received = offset + data.len() as u32;
        require(u64::from(received) <= RDMA_MAX_DATA_SIZE_IN_WQE)?;

        if header.kind == Kind::Send {
            self.take_receive(bus, shared, header)?;
            self.fill_receive(bus, shared, owner, offset, data)?;
        } else {
            let fits = if header.last {
                received == remote.length
            } else {
                received < remote.length
            };
            require(self.allowed.write && fits)?;
            let address = remote.address.wrapping_add(offset.into());
            let rest = Remote {
                address,
                length: remote.length - offset,
                ..remote
            };
            let place = shared.regions.check(owner, rest, Access::RemoteWrite);
            let place = place.map_err(|Denied| FORBIDDEN)?;
            if header.extra != Extra::None {
                self.take_receive(bus, shared, header)?;
            }
            place.write(bus, data);
        }

        self.message = (!header.last).then_some(Message {
            kind: header.kind,
            remote,
            received,
        });
        if header.last {
            self.finish(bus, shared, owner, header, received)?;
        }
        Ok(())
    }

    /// Takes a receive for the message, unless it has one.
    fn take_receive(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        header: &Header,
    ) -> Result<(), Refusal> {
        if self.receive.is_none() {
            self.receive = self.queue.take(bus, shared, header.xrc_srq);
        }
        match &self.receive {
            None => Err(Refusal::NotReady),
            Some(receive) if receive.unusable => Err(Refusal::Receive(
                Syndrome::RemoteOperation,
                ReceiveStatus::LocalQpOperationErr,
            )),
            Some(_) => Ok(()),
        }
    }

    fn fill_receive(
        &self,
        bus: &Bus,
        shared: &Resources,
        owner: Owner,
        offset: u32,
        data: &[u8],
    ) -> Result<(), Refusal> {
        let Some(receive) = &self.receive else {
            return Err(Refusal::NotReady);
        };
        let filled = self.queue.fill(bus, shared, owner, receive, offset, data);
        filled.map_err(|status| match status {
            ReceiveStatus::LocalLengthErr => Refusal::Receive(Syndrome::InvalidRequest, status),
            _ => Refusal::Receive(Syndrome::RemoteOperation, status),
        })
    }

    /// Completes the receive of a message that has ended, if it took one.
    fn finish(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        owner: Owner,
        header: &Header,
        length: u32,
    ) -> Result<(), Refusal> {
        let mut entry = ReceiveCqe {
            length,
            rdma_flg: header.kind == Kind::Write,
            ..Default::default()
        };
        match header.extra {
            Extra::None => {}
            Extra::Immediate(value) => (entry.imm_flg, entry.imm_or_key) = (true, value),
            Extra::Invalidate(key) => {
                shared.regions.invalidate(owner, key).map_err(|Denied| {
                    Refusal::Receive(Syndrome::RemoteAccess, ReceiveStatus::MemoryMgtOperationErr)
                })?;
                (entry.inv_flg, entry.imm_or_key) = (true, key);
            }
        }
        if let Some(receive) = self.receive.take() {
            self.queue
                .complete(bus, &mut shared.cqs, receive, entry, header.solicited);
        }
        Ok(())
    }
}
