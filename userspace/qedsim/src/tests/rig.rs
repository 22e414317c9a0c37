// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The part of the tests' driver that stands for qed: memory, registers, commands and events.

use crate::{
    formats::{chip::*, commands::*, iwarp::*, queues::*, Format, Hex},
    ring::PAGE,
    Adapter, Config, Memory, Region, Unmapped,
};
use messages::Id;
use std::{cell::RefCell, rc::Rc, time::Duration};

const BASE: u64 = 0x1_0000_0000;
const SLOW_PATH_CID: u64 = 53;
/// Where the RDMA doorbell pages start.
pub const PAGES: u64 = 2 * PAGE as u64;

/// Grows as it is allocated. Nothing else is mapped.
#[derive(Default)]
pub struct Ram(RefCell<Vec<u8>>);

impl Ram {
    fn with<T>(
        &self,
        at: u64,
        size: usize,
        act: impl FnOnce(&mut [u8]) -> T,
    ) -> Result<T, Unmapped> {
        let (mut bytes, start) = (self.0.borrow_mut(), at.checked_sub(BASE).ok_or(Unmapped)?);
        let rest = bytes.get_mut(start as usize..);
        rest.and_then(|rest| rest.get_mut(..size))
            .map(act)
            .ok_or(Unmapped)
    }
}

impl Memory for Ram {
    fn read(&self, address: u64, data: &mut [u8]) -> Result<(), Unmapped> {
        self.with(address, data.len(), |bytes| data.copy_from_slice(bytes))
    }

    fn write(&self, address: u64, data: &[u8]) -> Result<(), Unmapped> {
        self.with(address, data.len(), |bytes| bytes.copy_from_slice(data))
    }

    fn update(&self, address: u64, change: &dyn Fn(u64) -> u64) -> Result<u64, Unmapped> {
        self.with(address, 8, |bytes| {
            let old = u64::from_le_bytes((*bytes).try_into().unwrap());
            bytes.copy_from_slice(&change(old).to_le_bytes());
            old
        })
    }
}

/// Contiguous pages with a list of them.
#[derive(Clone, Copy)]
pub struct Pages {
    pub start: u64,
    pub list: Hex,
}

/// A ring that the adapter fills, and how much of it we have taken.
#[derive(Default)]
struct Taken {
    start: u64,
    count: u16,
}

pub struct Rig {
    pub adapter: Adapter,
    pub mac: [u8; 6],
    pub protocol: Protocol,
    pub now: Duration,
    /// The address of the status block of vector 0. The others follow, 64 bytes apart.
    pub blocks: u64,
    pub next_id: u16,
    ram: Rc<Ram>,
    commands: Taken,
    parameters: u64,
    events: Taken,
    notifications: Taken,
    unclaimed: Vec<Event>,
}

impl Rig {
    /// An adapter with RDMA started and its link asked for. `host` ends its addresses.
    pub fn new(host: u8, config: Config) -> Self {
        let (ram, mac) = (Rc::new(Ram::default()), [2, 0, 0, 0, 2, host]);
        let mut rig = Self {
            protocol: config.protocol(),
            adapter: Adapter::new(Config { mac, ..config }, ram.clone()),
            mac,
            now: Duration::ZERO,
            blocks: 0,
            next_id: 2,
            ram,
            commands: Taken::default(),
            parameters: 0,
            events: Taken::default(),
            notifications: Taken::default(),
            unclaimed: Vec::new(),
        };
        rig.start_function();
        rig.start_rdma();
        rig.set(crate::chip::management::MAILBOX, DRV_MSG_CODE_INIT_PHY | 1);
        rig
    }

    fn start_function(&mut self) {
        [self.blocks, self.commands.start, self.parameters] = [(); 3].map(|()| self.allocate(1));
        for vector in 0..crate::VECTORS as u32 {
            self.set_wide(
                CAU_REG_SB_ADDR_MEMORY + 8 * vector,
                self.blocks + 64 * u64::from(vector),
            );
        }
        self.set(IGU_REG_PF_CONFIGURATION, IGU_PF_CONF_MSI_MSIX_EN);
        self.set(DORQ_REG_PF_MIN_ADDR_REG1, 2);
        // 51 contexts fit in a line, so ours is the third of the second.
        let line = self.allocate(2 * CONTEXT_SIZE as usize + 256);
        self.set_wide(PSWRQ2_REG_ILT_MEMORY + 8, (line >> 12) | (1 << 52));
        let context = line + 2 * u64::from(CONTEXT_SIZE);
        self.write(
            context + CONTEXT_SPQ_BASE,
            &self.commands.start.to_le_bytes(),
        );

        let ring = self.pages(1);
        self.events.start = ring.start;
        let start = PfStart {
            event_ring_pbl_addr: ring.list,
            event_ring_num_pages: 1,
            ..Default::default()
        };
        self.command(
            Protocol::Common,
            CommonCommand::PfStart as u8,
            0,
            &start.to_bytes(),
        );
    }

    fn start_rdma(&mut self) {
        let ring = self.pages(1);
        self.notifications.start = ring.start;
        let mut init = FuncInit {
            num_cnqs: 1,
            ..Default::default()
        }
        .to_bytes();
        init.resize(CNQ_PARAMETERS as usize, 0);
        let queue = CnqParameters {
            sb_num: 1,
            num_pbl_pages: 1,
            pbl_base_addr: ring.list,
            ..Default::default()
        };
        init.extend(queue.to_bytes());
        self.command(self.protocol, RdmaCommand::FuncInit as u8, 0, &init);
    }

    /// Returns zeroed whole pages.
    pub fn allocate(&self, size: usize) -> u64 {
        let mut bytes = self.ram.0.borrow_mut();
        let start = bytes.len();
        bytes.resize(start + size.next_multiple_of(PAGE as usize), 0);
        BASE + start as u64
    }

    pub fn list(&self, addresses: impl Iterator<Item = u64>) -> Hex {
        let bytes: Vec<_> = addresses.flat_map(u64::to_le_bytes).collect();
        let list = self.allocate(bytes.len());
        self.write(list, &bytes);
        Hex(list)
    }

    pub fn pages(&self, count: usize) -> Pages {
        let start = self.allocate(count * PAGE as usize);
        Pages {
            start,
            list: self.list((start..).step_by(PAGE as usize).take(count)),
        }
    }

    pub fn write(&self, address: u64, data: &[u8]) {
        self.ram.write(address, data).unwrap();
    }

    pub fn read(&self, address: u64, size: usize) -> Vec<u8> {
        self.ram
            .with(address, size, |bytes| bytes.to_vec())
            .unwrap()
    }

    pub fn load<T: Format>(&self, address: u64) -> T {
        T::parse(&self.read(address, T::SIZE))
    }

    /// An index of a status block.
    pub fn index(&self, block: u64, index: u64) -> u16 {
        u16::from_le_bytes(
            self.read(self.blocks + 64 * block + 2 * index, 2)
                .try_into()
                .unwrap(),
        )
    }

    fn aim(&mut self, register: u32) -> u64 {
        self.adapter
            .write(Region::Registers, 0, &(register / 4).to_le_bytes());
        PAGE.into()
    }

    pub fn set(&mut self, register: u32, value: u32) {
        let window = self.aim(register);
        self.adapter
            .write(Region::Registers, window, &value.to_le_bytes());
        self.adapter.run();
    }

    pub fn set_wide(&mut self, register: u32, value: u64) {
        self.set(register, value as u32);
        self.set(register + 4, (value >> 32) as u32);
    }

    pub fn get(&mut self, register: u32) -> u32 {
        let (window, mut bytes) = (self.aim(register), [0; 4]);
        self.adapter.read(Region::Registers, window, &mut bytes);
        u32::from_le_bytes(bytes)
    }

    pub fn doorbell(&mut self, offset: u64, data: &[u8]) {
        self.adapter.write(Region::Doorbells, offset, data);
        self.adapter.run();
    }

    fn ring_queue(&mut self, offset: u64, icid: u16, value: u16) {
        self.doorbell(PAGES + offset, &QueueDoorbell { icid, value }.to_bytes());
    }

    pub fn ring_send(&mut self, qp: u16, posted: u16) {
        let icid = qp + u16::from(self.protocol == Protocol::Roce);
        self.ring_queue(SQ_DOORBELL, icid, posted);
    }

    pub fn ring_receive(&mut self, qp: u16, posted: u16) {
        if self.protocol == Protocol::Roce {
            return self.ring_queue(RQ_DOORBELL, qp, posted);
        }
        self.ring_queue(IWARP_RQ_DOORBELL, qp, posted);
        self.ring_queue(FLAGS_DOORBELL, qp, DQ_TCM_IWARP_POST_RQ_CF_CMD);
    }

    pub fn ring_core(&mut self, cid: u64, producer: u16) {
        self.doorbell(4 * cid, &CoreDoorbell { producer }.to_bytes());
    }

    /// Returns the code in the command's event, if one came at once.
    pub fn command(
        &mut self,
        protocol: Protocol,
        command: u8,
        cid: u16,
        data: &[u8],
    ) -> Option<u8> {
        self.write(self.parameters, &[data, &[0; 64]].concat());
        let (echo, data_ptr) = (self.commands.count, Hex(self.parameters));
        let element = SlowPathElement {
            cid: cid.into(),
            command,
            protocol: protocol as u8,
            echo,
            data_ptr,
        };
        self.write(
            self.commands.start + 16 * u64::from(echo % 256),
            &element.to_bytes(),
        );
        self.commands.count += 1;
        self.ring_core(SLOW_PATH_CID, self.commands.count);
        self.last_completion()
    }

    /// The code in the event that answers the newest command.
    pub fn last_completion(&mut self) -> Option<u8> {
        let echo = self.commands.count - 1;
        self.take_events();
        let place = self
            .unclaimed
            .iter()
            .position(|event| !event.r#async && event.echo == echo)?;
        Some(self.unclaimed.remove(place).fw_return_code)
    }

    pub fn rdma(&mut self, command: RdmaCommand, cid: u16, data: &impl Format) -> Option<u8> {
        self.command(self.protocol, command as u8, cid, &data.to_bytes())
    }

    /// Runs a command that has a result.
    pub fn query<T: Format>(&mut self, command: RdmaCommand, cid: u16) -> T {
        let out = self.parameters + 2048;
        self.rdma(
            command,
            cid,
            &Query {
                output_params_addr: Hex(out),
            },
        );
        self.load(out)
    }

    fn take_events(&mut self) {
        while self.events.count != self.index(0, 0) {
            self.unclaimed
                .push(self.load(self.events.start + 16 * u64::from(self.events.count % 256)));
            self.events.count += 1;
            self.set(EVENT_CONSUMER, self.events.count.into());
        }
    }

    /// The asynchronous events since the last call.
    pub fn raw_events(&mut self) -> Vec<Event> {
        self.take_events();
        self.unclaimed
            .drain(..)
            .filter(|event| event.r#async)
            .collect()
    }

    /// Those of RoCE, with their handles.
    pub fn events(&mut self) -> Vec<(AsyncEvent, u64)> {
        let decode = |event: Event| (event.opcode.try_into().unwrap(), event.data.0);
        self.raw_events().into_iter().map(decode).collect()
    }

    /// The handles of the CQs that have notified since the last call.
    pub fn notified(&mut self) -> Vec<u64> {
        let mut handles = Vec::new();
        while self.notifications.count != self.index(1, 0) {
            let at = self.notifications.start + 8 * u64::from(self.notifications.count % 512);
            handles.push(u64::from_le_bytes(self.read(at, 8).try_into().unwrap()));
            self.notifications.count += 1;
            self.set(CNQ_CONSUMERS, self.notifications.count.into());
        }
        handles
    }

    pub fn violations(&mut self) -> Vec<Id> {
        self.adapter
            .take_violations()
            .iter()
            .map(|violation| violation.id)
            .collect()
    }

    pub fn wait(&mut self, time: Duration) {
        settle(&mut [self], time);
    }
}

/// Every violation must be one that the test has asked about.
impl Drop for Rig {
    fn drop(&mut self) {
        let violations = self.adapter.take_violations();
        assert!(
            violations.is_empty() || std::thread::panicking(),
            "{violations:?}"
        );
    }
}

/// Lets `time` pass for one adapter, or for two on a wire.
pub fn settle(rigs: &mut [&mut Rig], time: Duration) {
    let end = rigs[0].now + time;
    loop {
        let mut quiet = true;
        for from in 0..rigs.len() {
            rigs[from].adapter.run();
            while let Some(frame) = rigs[from].adapter.take_frame() {
                quiet = false;
                if let Some(other) = rigs.get_mut(from ^ 1) {
                    other.adapter.receive(&frame);
                }
            }
        }
        let due = rigs.iter().filter_map(|rig| rig.adapter.deadline()).min();
        let now = due.map_or(end, |due| due.clamp(rigs[0].now, end));
        if quiet && rigs[0].now == end && due.is_none_or(|due| due > end) {
            return;
        }
        for rig in rigs.iter_mut().filter(|_| quiet) {
            rig.now = now;
            rig.adapter.set_time(now);
        }
    }
}
