// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The part of the tests' driver that stands for qed's iWARP endpoints.

use crate::{
    formats::{chip::*, iwarp::*, l2::*, Format, Gid, Hex, ReversedMac},
    net::{
        frame::{Ip, Link},
        tcp::Segment,
    },
    tests::{
        ethernet::Queues,
        rig::{settle, Rig, PAGES},
        verbs::*,
    },
    Config,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, DerefMut},
    time::Duration,
};

pub const PORT: u16 = 7174;
pub const MSS: u16 = 300;
pub const TIMEOUT: Duration = Duration::from_secs(8);
pub const ESTABLISHED: &str = "mpa_handshake_complete ok";
pub const BAD_CLOSE: &str = "qp_in_error_state bad_close";
pub const GOOD_CLOSE: &str = "qp_in_error_state good_close";

const SYN_CID: u16 = 61;
const SYN_BLOCK: u16 = 3;
const SYN_BUFFER: u64 = 128;
/// An endpoint's page has the peer's private data, then ours, then firmware's output.
const OUTGOING: u64 = 512;
const OUTPUT: u64 = 1024;

/// What a node asks for in its handshakes.
#[derive(Clone)]
pub struct Offer {
    pub v6: bool,
    pub vlan: u16,
    pub mode: MpaMode,
    pub rtrs: u8,
    pub crc: bool,
    pub ird: u16,
    pub ord: u16,
    pub data: Vec<u8>,
}

impl Default for Offer {
    fn default() -> Self {
        Self {
            v6: false,
            vlan: 0,
            mode: MpaMode::Enhanced,
            rtrs: 7,
            crc: true,
            ird: 4,
            ord: 4,
            data: Vec::new(),
        }
    }
}

impl Offer {
    pub fn private_data(&self) -> Vec<u8> {
        let bit = |kind: Rtr, bit: u16| u16::from(self.rtrs & kind as u8 != 0) * bit;
        let ird = self.ird | bit(Rtr::Send, 0x4000) | (u16::from(self.rtrs != 0) << 15);
        let ord = self.ord | bit(Rtr::Write, 0x8000) | bit(Rtr::Read, 0x4000);
        match self.mode {
            MpaMode::Basic => self.data.clone(),
            MpaMode::Enhanced => [&ird.to_be_bytes(), &ord.to_be_bytes(), &self.data[..]].concat(),
        }
    }
}

struct Endpoint {
    tcp_cid: u16,
    /// On the active side.
    qp: Option<u16>,
    page: u64,
    events: Vec<String>,
}

pub struct Node {
    pub host: Queues,
    pub offer: Offer,
    /// The endpoints whose requests wait for an answer.
    pub requests: Vec<usize>,
    /// The cids that firmware has been given, and has not released.
    pub cids: BTreeSet<u16>,
    /// The events of CQs and SRQs.
    pub affiliated: Vec<(IwarpEvent, u64)>,
    /// An endpoint's handle is its place here.
    endpoints: Vec<Endpoint>,
    list_pages: BTreeMap<u16, u64>,
    syn_buffers: u64,
    syn_completions: u64,
    syns: u16,
    returns: u64,
    returned: u16,
}

impl Deref for Node {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.host.rig
    }
}

impl DerefMut for Node {
    fn deref_mut(&mut self) -> &mut Rig {
        &mut self.host.rig
    }
}

fn ip(v6: bool, host: u8) -> Gid {
    let address = match v6 {
        true => (0x2001_0db8 << 96) | u128::from(host),
        false => (0xc000_0200 | u128::from(host)) << 96,
    };
    Gid(address.to_be_bytes())
}

impl Node {
    /// It listens on [`PORT`].
    pub fn new(host: u8, mut config: Config) -> Self {
        config.iwarp = true;
        config.impairments.seed += u64::from(host) << 32;
        let mut rig = Rig::new(host, config);
        let (completions, returns) = (rig.pages(2), rig.pages(1));
        let [chain, syn_buffers] = [1, 256 * SYN_BUFFER as usize].map(|size| rig.allocate(size));
        for slot in 0..255 {
            let (addr, nbytes) = (Hex(syn_buffers + slot * SYN_BUFFER), SYN_BUFFER as u16);
            rig.write(chain + 16 * slot, &Buffer { addr, nbytes }.to_bytes());
        }
        rig.write(chain + 4080, &chain.to_le_bytes());
        let receive = Ll2RxStart {
            bd_base: Hex(chain),
            cqe_pbl_addr: completions.list,
            sb_id: SYN_BLOCK,
            num_of_pbl_pages: 2,
            queue_id: MAX_NUM_LL2_RX_RAM_QUEUES,
            main_func_queue: 1,
            ..Default::default()
        };
        let transmit = Ll2TxStart {
            pbl_base_addr: returns.list,
            pbl_size: 1,
            sb_id: SYN_BLOCK,
            sb_index: 1,
            conn_type: Protocol::Iwarp as u8,
            ..Default::default()
        };
        for (code, data) in [
            (Ll2Command::RxQueueStart, receive.to_bytes()),
            (Ll2Command::TxQueueStart, transmit.to_bytes()),
        ] {
            rig.command(Protocol::Core, code as u8, SYN_CID, &data);
        }
        rig.set(PRS_REG_SEARCH_TCP, 1);
        let mut node = Self {
            host: Queues::on(rig, Protocol::Eth),
            offer: Offer::default(),
            requests: Vec::new(),
            cids: BTreeSet::new(),
            affiliated: Vec::new(),
            endpoints: Vec::new(),
            list_pages: BTreeMap::new(),
            syn_buffers,
            syn_completions: completions.start,
            syns: 0,
            returns: returns.start,
            returned: 0,
        };
        node.post_syn_buffers();
        node
    }

    /// Keeps 200 posted. The index skips the link at the end of the page.
    fn post_syn_buffers(&mut self) {
        let posted = self.syns + 200;
        let doorbell = Ll2Doorbell {
            icid: SYN_CID,
            bd_prod: posted + (posted - 1) / 255,
        };
        self.doorbell(PAGES + LL2_DOORBELL, &doorbell.to_bytes());
    }

    pub fn iwarp(&mut self, command: IwarpCommand, cid: u16, data: &[u8]) -> Option<u8> {
        self.command(Protocol::Iwarp, command as u8, cid, data)
    }

    pub fn create_qp(&mut self) -> Qp {
        self.create_qp_with(255, |_| {})
    }

    pub fn create_qp_with(&mut self, max_cqes: u32, change: impl FnOnce(&mut IwarpCreateQp)) -> Qp {
        let qp = self.qp(max_cqes);
        let page = self.allocate(2 * 4096) - RQ_LIST;
        for (offset, queue) in [(SQ_LIST, &qp.sq), (RQ_LIST, &qp.rq)] {
            self.write(
                page + offset,
                &self.read(queue.pages.list.0, 8 * RING_PAGES),
            );
        }
        let mut create = IwarpCreateQp {
            sq_num_pages: RING_PAGES as u16,
            rq_num_pages: RING_PAGES as u16,
            qp_handle_for_cqe: Hex(qp.icid.into()),
            cq_cid_for_sq: qp.cq.icid.into(),
            cq_cid_for_rq: qp.cq.icid.into(),
            fmr_and_reserved_en: true,
            ..Default::default()
        };
        change(&mut create);
        self.list_pages.insert(qp.icid, page);
        self.cids.insert(qp.icid);
        self.iwarp(IwarpCommand::CreateQp, qp.icid, &create.to_bytes());
        qp
    }

    pub fn move_to(&mut self, qp: &Qp, state: Transition) {
        let modify = IwarpModifyQp {
            transition_to_state: state as u16,
            state_trans_en: true,
        };
        self.iwarp(IwarpCommand::ModifyQp, qp.icid, &modify.to_bytes());
    }

    pub fn destroy(&mut self, qp: &Qp) {
        self.iwarp(IwarpCommand::DestroyQp, qp.icid, &[]);
        self.serve();
    }

    fn offload_tcp(&mut self, peer: u8, qp: Option<u16>, tcp: TcpParameters) -> usize {
        let (handle, page) = (self.endpoints.len(), self.allocate(1));
        let (tcp_cid, v6) = (0x8000 + handle as u16, tcp.ip_version != 0);
        let tcp = TcpParameters {
            local_mac_addr: ReversedMac(self.mac),
            remote_mac_addr: ReversedMac([2, 0, 0, 0, 2, peer]),
            local_ip: ip(v6, self.mac[5]),
            remote_ip: ip(v6, peer),
            ttl: 64,
            mss: MSS,
            ..tcp
        };
        let offload = OffloadParameters {
            incoming_ulp_buffer: Hex(page),
            incoming_len: OUTGOING as u16,
            async_eqe_output_buf: Hex(page + OUTPUT),
            handle_for_async: Hex(handle as u64),
            mpa_mode: MpaMode::Enhanced as u8,
        };
        self.endpoints.push(Endpoint {
            tcp_cid,
            qp,
            page,
            events: Vec::new(),
        });
        self.cids.insert(tcp_cid);
        let data = [tcp.to_bytes(), offload.to_bytes()].concat();
        self.iwarp(IwarpCommand::TcpOffload, tcp_cid, &data);
        handle
    }

    /// Returns the endpoint.
    pub fn dial(&mut self, qp: &Qp, peer: u8, remote_port: u16) -> usize {
        let tcp = TcpParameters {
            vlan_id: self.offer.vlan,
            ip_version: self.offer.v6.into(),
            local_port: 30000 + qp.icid,
            remote_port,
            ..Default::default()
        };
        self.offload_tcp(peer, Some(qp.icid), tcp)
    }

    /// Without a QP, it rejects.
    pub fn answer(&mut self, endpoint: usize, qp: Option<&Qp>) {
        self.requests.retain(|&waiting| waiting != endpoint);
        self.offload_mpa(endpoint, qp.map(|qp| qp.icid), Side::Passive);
    }

    fn offload_mpa(&mut self, endpoint: usize, qp: Option<u16>, side: Side) {
        let Endpoint { tcp_cid, page, .. } = self.endpoints[endpoint];
        let (offer, data) = (&self.offer, self.offer.private_data());
        self.write(page + OUTGOING, &data);
        let offload = MpaOffload {
            crc_needed: offer.crc.into(),
            reject: qp.is_none().into(),
            ird: offer.ird.into(),
            ord: offer.ord.into(),
            outgoing_ulp_buffer: Hex(page + OUTGOING),
            outgoing_len: data.len() as u16,
            tcp_cid: tcp_cid.into(),
            mode: offer.mode as u8,
            tcp_connect_side: side as u8,
            incoming_ulp_buffer: Hex(page),
            incoming_len: OUTGOING as u16,
            async_eqe_output_buf: Hex(page + OUTPUT),
            handle_for_async: Hex(endpoint as u64),
            shared_queue_addr: Hex(qp.map_or(0, |qp| self.list_pages[&qp])),
            rtr_supported: offer.rtrs,
        };
        let cid = qp.unwrap_or(tcp_cid);
        self.iwarp(IwarpCommand::MpaOffload, cid, &offload.to_bytes());
    }

    /// The peer's private data, and the byte of firmware's output that follows its length.
    pub fn arrived(&self, endpoint: usize) -> (Vec<u8>, u8) {
        let page = self.endpoints[endpoint].page;
        let output: RequestArrived = self.load(page + OUTPUT);
        let data = self.read(page, output.ulp_data_len.into());
        (data, output.mpa_handshake_mode)
    }

    /// An endpoint's events since the last call, each with its code.
    pub fn heard(&mut self, endpoint: usize) -> Vec<String> {
        self.serve();
        std::mem::take(&mut self.endpoints[endpoint].events)
    }

    /// Does what qed does on an interrupt, and says whether there was anything.
    pub fn serve(&mut self) -> bool {
        let syns = self.index(SYN_BLOCK.into(), 0).wrapping_sub(self.syns);
        (0..syns).for_each(|_| self.take_syn());
        let events = self.raw_events();
        events.iter().for_each(|event| self.take_event(event));
        syns > 0 || !events.is_empty()
    }

    fn take_syn(&mut self) {
        let entry: Ll2Completion =
            self.load(self.syn_completions + 32 * u64::from(self.syns % 256));
        let address = self.syn_buffers + SYN_BUFFER * u64::from(self.syns % 255);
        let frame = self.read(address, entry.packet_length.into());
        let (link, flow) = (
            Link::parse(&frame).unwrap(),
            Segment::parse(&frame).unwrap().flow,
        );
        let ip = Ip::parse(&frame, &link).unwrap();
        if flow.local.port == PORT {
            let tcp = TcpParameters {
                vlan_id: flow.vlan,
                ip_version: ip.v6.into(),
                local_port: PORT,
                remote_port: flow.remote.port,
                connect_mode: Side::Passive as u8,
                syn_ip_payload_length: (ip.end - ip.payload) as u16,
                syn_phy_addr: Hex(address + ip.payload as u64),
                ..Default::default()
            };
            self.offload_tcp(link.source.0[5], None, tcp);
        } else {
            let first = Ll2TxFirst {
                start_bd: true,
                nbds: 1,
                tx_dst: Ll2Destination::Lb as u8,
                ..Default::default()
            };
            let (addr, nbytes) = (Hex(address), entry.packet_length);
            let mut descriptor = first.to_bytes();
            Buffer { addr, nbytes }.store(&mut descriptor);
            self.write(
                self.returns + 16 * u64::from(self.returned % 256),
                &descriptor,
            );
            self.returned += 1;
            self.host.rig.ring_core(SYN_CID.into(), self.returned);
        }
        self.syns += 1;
        self.post_syn_buffers();
    }

    fn take_event(&mut self, event: &Event) {
        use IwarpEvent::*;
        assert_eq!(event.protocol_id, Protocol::Iwarp as u8);
        let (kind, handle) = (event.opcode.try_into().unwrap(), event.data.0 as usize);
        let code = event.fw_return_code;
        let name = match kind {
            CidCleaned => return assert!(self.cids.remove(&(handle as u16))),
            CqOverflow | SrqLimit | SrqEmpty => return self.affiliated.push((kind, event.data.0)),
            ExceptionDetected => Exception::try_from(code).unwrap().to_string(),
            QpInErrorState => Close::try_from(code).unwrap().to_string(),
            _ => Handshake::try_from(code).unwrap().to_string(),
        };
        self.endpoints[handle].events.push(format!("{kind} {name}"));
        match (kind, self.endpoints[handle].qp) {
            (ConnectComplete, None) if code == 0 => self.requests.push(handle),
            (ConnectComplete, qp) if code == 0 => self.offload_mpa(handle, qp, Side::Active),
            (EnhancedMpaReplyArrived, Some(qp)) => {
                self.iwarp(IwarpCommand::MpaOffloadSendRtr, qp, &[]);
            }
            _ => {}
        }
    }
}

/// Lets `time` pass for one node, or for two on a wire.
pub fn pass(nodes: &mut [&mut Node], time: Duration) {
    let end = nodes[0].now + time;
    let mut step = Duration::ZERO;
    loop {
        let mut rigs: Vec<_> = nodes.iter_mut().map(|node| &mut node.host.rig).collect();
        settle(&mut rigs, step);
        let served = nodes.iter_mut().fold(false, |any, node| node.serve() | any);
        if !served && nodes[0].now == end {
            return;
        }
        let due = nodes.iter().filter_map(|it| it.adapter.deadline()).min();
        let until = due.map_or(end, |due| due.clamp(nodes[0].now, end));
        step = (until - nodes[0].now) * u32::from(!served);
    }
}

pub fn exception(name: &str) -> String {
    format!("exception_detected {name}")
}

/// Two nodes with a QP each. The endpoint of each is 0.
pub struct Pair {
    pub near: Node,
    pub far: Node,
    pub a: Qp,
    pub b: Qp,
}

impl Pair {
    pub fn idle(config: Config) -> Self {
        let [mut near, mut far] = [1, 2].map(|host| Node::new(host, config.clone()));
        let (a, b) = (near.create_qp(), far.create_qp());
        Self { near, far, a, b }
    }

    pub fn connected(config: Config) -> Self {
        Self::idle(config).connect()
    }

    pub fn connect(mut self) -> Self {
        self.shake_hands();
        for node in [&mut self.near, &mut self.far] {
            assert_eq!(node.heard(0).last().unwrap(), ESTABLISHED);
        }
        self
    }

    pub fn request(&mut self) {
        self.near.dial(&self.a, 2, PORT);
        self.pass(2 * SECOND);
    }

    pub fn shake_hands(&mut self) {
        self.request();
        self.far.answer(0, Some(&self.b));
        self.pass(SECOND);
    }

    pub fn pass(&mut self, time: Duration) {
        pass(&mut [&mut self.near, &mut self.far], time);
    }

    /// Posts on the near side, and lets a second pass.
    pub fn post(&mut self, list: &[Wr]) {
        self.near.post(&mut self.a, list);
        self.pass(SECOND);
    }

    /// Destroys the QPs, after which firmware must have nothing left.
    pub fn finish(mut self) {
        for (node, qp) in [(&mut self.near, &self.a), (&mut self.far, &self.b)] {
            node.destroy(qp);
            let stats = node.adapter.stats();
            assert_eq!((stats.qps, stats.tcp_connections, stats.cids), (0, 0, 0));
            assert_eq!(node.cids, BTreeSet::new());
        }
    }
}
