// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The part of the tests' driver that stands for qedr and its provider.

use super::rig::{Pages, Rig, PAGES};
use crate::{
    formats::{commands::*, queues::*, Format, Gid, Hex, Mac},
    net::roce::Remote,
    ring::PAGE,
    Config,
};
use std::time::Duration;

pub const SECOND: Duration = Duration::from_secs(1);
pub const MTU: u16 = 256;
/// Sequence numbers wrap soon after the start.
const FIRST_PSN: u32 = 0xff_fff0;
pub const RING_PAGES: usize = 4;
const RING_ELEMENTS: u64 = 256 * RING_PAGES as u64;

pub struct Cq {
    pub icid: u16,
    start: u64,
    slots: u32,
    taken: u32,
}

/// A send or receive ring.
pub struct WorkQueue {
    pub pages: Pages,
    elements: u64,
    pub posted: u16,
    previous: u8,
}

pub struct Qp {
    pub icid: u16,
    pub cq: Cq,
    pub sq: WorkQueue,
    pub rq: WorkQueue,
}

/// A send WQE before it is encoded.
#[derive(Clone, Default)]
pub struct Wr {
    pub head: WqeHeader,
    /// What follows the first element.
    pub body: Vec<u8>,
}

impl Wr {
    pub fn new(kind: RequestType, local: &[Remote], remote: Remote) -> Self {
        let mut body = WqeRemote {
            remote_va: Hex(remote.address),
            r_key: remote.key,
        }
        .to_bytes();
        for it in local {
            body.extend(
                SendSge {
                    length: it.length,
                    addr: Hex(it.address),
                    l_key: it.key,
                }
                .to_bytes(),
            );
        }
        let length = local
            .iter()
            .fold(0u32, |sum, it| sum.wrapping_add(it.length));
        Self {
            head: WqeHeader {
                req_type: kind as u8,
                length,
                comp_flg: true,
                ..Default::default()
            },
            body,
        }
    }

    pub fn send(local: Remote) -> Self {
        Self::new(RequestType::Send, &[local], Remote::default())
    }

    pub fn inline(kind: RequestType, data: &[u8], remote: Remote) -> Self {
        let (mut wr, mut padded) = (Self::new(kind, &[], remote), data.to_vec());
        padded.resize(data.len().next_multiple_of(ELEMENT), 0);
        wr.body
            .extend(padded.chunks(8).flat_map(|word| word.iter().rev()));
        wr.with(|head| (head.inline_flg, head.length) = (true, data.len() as u32))
    }

    pub fn atomic(kind: RequestType, local: Remote, remote: Remote, operands: WqeOperands) -> Self {
        let mut wr = Self::new(kind, &[local], remote);
        wr.body.splice(ELEMENT..ELEMENT, operands.to_bytes());
        wr
    }

    /// A WQE of a format of its own.
    pub fn local(kind: RequestType, wqe: &impl Format) -> Self {
        let bytes = wqe.to_bytes();
        let head = WqeHeader {
            req_type: kind as u8,
            comp_flg: true,
            ..WqeHeader::parse(&bytes)
        };
        Self {
            head,
            body: bytes[ELEMENT..].into(),
        }
    }

    pub fn with(mut self, change: impl FnOnce(&mut WqeHeader)) -> Self {
        change(&mut self.head);
        self
    }
}

/// The `length` bytes of a buffer from `offset` on.
pub fn part(buffer: Remote, offset: u32, length: u32) -> Remote {
    Remote {
        address: buffer.address + u64::from(offset),
        length,
        ..buffer
    }
}

/// Writes of no bytes, which need no keys.
pub fn writes(count: usize) -> Vec<Wr> {
    vec![Wr::new(RequestType::RdmaWr, &[], Remote::default()); count]
}

pub fn pattern(seed: u64, length: u32) -> Vec<u8> {
    let mut bytes = vec![0; length as usize];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

impl WorkQueue {
    pub fn new(rig: &Rig) -> Self {
        Self {
            pages: rig.pages(RING_PAGES),
            elements: 0,
            posted: 0,
            previous: 0,
        }
    }

    pub fn append(&mut self, rig: &Rig, wqe: &[u8]) {
        for element in wqe.chunks(ELEMENT) {
            rig.write(
                self.pages.start + self.elements % RING_ELEMENTS * ELEMENT as u64,
                element,
            );
            self.elements += 1;
        }
        self.posted = self.posted.wrapping_add(1);
    }

    /// Overwrites the newest WQE with one of the same size.
    pub fn replace_last(&mut self, rig: &Rig, wqe: &[u8]) {
        self.elements -= (wqe.len() / ELEMENT) as u64;
        self.posted = self.posted.wrapping_sub(1);
        self.append(rig, wqe);
    }

    pub fn srq_command(&self, srq: u16, producers: u64) -> CreateSrq {
        CreateSrq {
            srq,
            pbl_base_addr: self.pages.list,
            pages_in_srq_pbl: RING_PAGES as u16,
            page_size: PAGE as u16,
            producers_addr: Hex(producers),
            ..Default::default()
        }
    }

    pub fn producers(&self) -> SrqProducers {
        SrqProducers {
            sge_prod: self.elements as u32,
            wqe_prod: self.posted.into(),
        }
    }
}

/// Changes the commands that connect a QP.
pub type Tweak<'a> = &'a dyn Fn(&mut CreateResponder, &mut CreateRequester);

impl Rig {
    fn id(&mut self) -> u16 {
        self.next_id += 2;
        self.next_id
    }

    /// Registers a task, and returns its key.
    pub fn register(&mut self, it: RegisterTid) -> u32 {
        let itid = self.id().into();
        assert_eq!(
            self.rdma(RdmaCommand::RegisterMr, 0, &RegisterTid { itid, ..it }),
            Some(0)
        );
        (itid << 8) | u32::from(it.key)
    }

    /// A buffer that anyone may use. It starts within a page, and its virtual address is its bus
    /// address.
    pub fn buffer(&mut self, length: u32) -> Remote {
        self.buffer_with(length, |_| {})
    }

    pub fn buffer_with(&mut self, length: u32, change: impl FnOnce(&mut RegisterTid)) -> Remote {
        let pages = self.pages((length / PAGE + 2) as usize);
        let address = pages.start + 1000;
        let mut it = RegisterTid {
            key: 7,
            va: Hex(address),
            length_lo: length,
            pbl_base: pages.list,
            ..open_region()
        };
        change(&mut it);
        Remote {
            address,
            key: self.register(it),
            length,
        }
    }

    pub fn filled(&mut self, data: &[u8]) -> Remote {
        let buffer = self.buffer(data.len() as u32);
        self.write(buffer.address, data);
        buffer
    }

    pub fn contents(&self, buffer: Remote) -> Vec<u8> {
        self.read(buffer.address, buffer.length as usize)
    }

    /// Its handle is its icid.
    pub fn cq(&mut self, max_cqes: u32) -> Cq {
        let (icid, pbl_num_pages) = (self.id(), (max_cqes / 128 + 1) as u16);
        let Pages {
            start,
            list: pbl_addr,
        } = self.pages(pbl_num_pages.into());
        let it = CreateCq {
            cq_handle: Hex(icid.into()),
            pbl_addr,
            max_cqes,
            pbl_num_pages,
            ..Default::default()
        };
        self.rdma(RdmaCommand::CreateCq, icid, &it);
        Cq {
            icid,
            start,
            slots: max_cqes + 1,
            taken: 0,
        }
    }

    /// A QP with a CQ of its own, which firmware does not know yet. Its handles are its icid.
    pub fn qp(&mut self, max_cqes: u32) -> Qp {
        Qp {
            icid: self.id(),
            cq: self.cq(max_cqes),
            sq: WorkQueue::new(self),
            rq: WorkQueue::new(self),
        }
    }

    pub fn connect(&mut self, qp: &Qp, peer_mac: [u8; 6], peer: &Qp, tweak: Tweak<'_>) {
        let gid = |mac: [u8; 6]| Gid((0xc000_0200 | u128::from(mac[5])).to_be_bytes());
        macro_rules! half {
            ($type:ident { $($field:ident: $value:expr),* }) => {
                $type {
                    roce_flavor: Flavor::V2Ipv4 as u8,
                    local_mac_addr: Mac(self.mac),
                    remote_mac_addr: Mac(peer_mac),
                    src_gid: gid(self.mac),
                    dst_gid: gid(peer_mac),
                    dst_qp_id: 0xff_0000 | u32::from(peer.icid),
                    initial_psn: FIRST_PSN,
                    mtu: MTU,
                    cq_cid: qp.cq.icid.into(),
                    qp_handle_for_cqe: Hex(qp.icid.into()),
                    qp_handle_for_async: Hex(qp.icid.into()),
                    $($field: $value,)*
                    ..Default::default()
                }
            };
        }
        let mut responder = half!(CreateResponder {
            rq_pbl_addr: qp.rq.pages.list,
            rq_num_pages: RING_PAGES as u16,
            rdma_rd_en: true,
            rdma_wr_en: true,
            atomic_en: true,
            min_rnr_nak_timer: 14
        });
        let mut requester = half!(CreateRequester {
            sq_pbl_addr: qp.sq.pages.list,
            sq_num_pages: RING_PAGES as u16,
            max_ord: 4,
            ack_timeout_val: 16,
            err_retry_cnt: 7,
            rnr_nak_cnt: 7
        });
        tweak(&mut responder, &mut requester);
        self.rdma(RdmaCommand::CreateQp, qp.icid, &responder);
        self.rdma(RdmaCommand::CreateQp, qp.icid + 1, &requester);
    }

    /// Puts a WQE in the ring without ringing, and returns its bytes.
    pub fn stage(&mut self, qp: &mut Qp, wr: &Wr) -> Vec<u8> {
        let wqe_size = 1 + (wr.body.len() / ELEMENT) as u8;
        let prev_wqe_size =
            std::mem::replace(&mut qp.sq.previous, wqe_size) + wr.head.prev_wqe_size;
        let wqe = [
            WqeHeader {
                wqe_size,
                prev_wqe_size,
                ..wr.head
            }
            .to_bytes(),
            wr.body.clone(),
        ]
        .concat();
        qp.sq.append(self, &wqe);
        wqe
    }

    pub fn post(&mut self, qp: &mut Qp, list: &[Wr]) {
        list.iter().for_each(|wr| drop(self.stage(qp, wr)));
        self.ring_send(qp.icid, qp.sq.posted);
    }

    pub fn post_receive(&mut self, qp: &mut Qp, list: &[Remote]) {
        let element = |(index, it): (usize, &Remote)| {
            let num_sges = if index == 0 { list.len() as u8 } else { 0 };
            ReceiveSge {
                addr: Hex(it.address),
                length: it.length,
                l_key_lo: it.key,
                num_sges,
                l_key_hi: 0,
            }
            .to_bytes()
        };
        qp.rq.append(
            self,
            &list
                .iter()
                .enumerate()
                .flat_map(element)
                .collect::<Vec<_>>(),
        );
        self.ring_receive(qp.icid, qp.rq.posted);
    }

    pub fn arm(&mut self, cq: &Cq, agg_flags: u8) {
        let doorbell = CqDoorbell {
            icid: cq.icid,
            agg_flags,
            value: cq.taken,
            agg_cmd: DB_AGG_CMD_SET,
        };
        self.doorbell(PAGES + CQ_DOORBELL, &doorbell.to_bytes());
    }

    /// Takes all entries. A requester's count is given as `rq_cons_or_srq_id`.
    pub fn poll(&mut self, cq: &mut Cq) -> Vec<ReceiveCqe> {
        let mut entries = Vec::new();
        loop {
            let bytes = self.read(cq.start + 32 * u64::from(cq.taken % cq.slots), 32);
            if u32::from(bytes[CQE_FLAGS] & 1) == cq.taken / cq.slots % 2 {
                self.arm(cq, 0);
                return entries;
            }
            let mut entry = ReceiveCqe::parse(&bytes);
            if entry.r#type == CqeType::Requester as u8 {
                entry.rq_cons_or_srq_id = SendCqe::parse(&bytes).sq_cons;
            }
            entries.push(entry);
            cq.taken += 1;
        }
    }

    /// Takes all entries, which must be a requester's, as counts and statuses.
    pub fn sent(&mut self, qp: &mut Qp) -> Vec<(u16, SendStatus)> {
        self.statuses(qp, CqeType::Requester)
    }

    pub fn received(&mut self, qp: &mut Qp) -> Vec<(u16, ReceiveStatus)> {
        self.statuses(qp, CqeType::ResponderRq)
    }

    fn statuses<T: TryFrom<u8, Error = String>>(
        &mut self,
        qp: &mut Qp,
        kind: CqeType,
    ) -> Vec<(u16, T)> {
        let decode = |entry: &ReceiveCqe| {
            assert_eq!(
                (entry.r#type, entry.qp_handle.0),
                (kind as u8, qp.icid.into())
            );
            (entry.rq_cons_or_srq_id, entry.status.try_into().unwrap())
        };
        self.poll(&mut qp.cq).iter().map(decode).collect()
    }

    /// Posts one work request, and returns how it ends within a second.
    pub fn outcome(&mut self, qp: &mut Qp, wr: Wr) -> SendStatus {
        self.post(qp, &[wr]);
        self.wait(SECOND);
        let [(count, status)] = self.sent(qp)[..] else {
            panic!("not one completion")
        };
        assert_eq!(count, qp.sq.posted);
        status
    }

    pub fn failed(&mut self, qp: &Qp) -> bool {
        let responder: ResponderState = self.query(RdmaCommand::QueryQp, qp.icid);
        let requester: RequesterState = self.query(RdmaCommand::QueryQp, qp.icid + 1);
        assert_eq!(responder.error_flg, requester.err_flg);
        requester.err_flg
    }

    pub fn modify(&mut self, qp: &Qp, change: impl FnOnce(&mut ModifyRequester)) {
        let mut modify = ModifyRequester::default();
        change(&mut modify);
        self.rdma(RdmaCommand::ModifyQp, qp.icid + 1, &modify);
    }

    /// Two QPs of this adapter, connected to each other.
    pub fn pair(&mut self, max_cqes: u32, tweak: Tweak<'_>) -> (Qp, Qp) {
        let (a, b) = (self.qp(max_cqes), self.qp(max_cqes));
        self.connect(&a, self.mac, &b, tweak);
        self.connect(&b, self.mac, &a, tweak);
        (a, b)
    }
}

pub fn open_region() -> RegisterTid {
    let [remote_read, remote_write, remote_atomic, local_read, local_write] = [true; 5];
    RegisterTid {
        remote_read,
        remote_write,
        remote_atomic,
        local_read,
        local_write,
        ..Default::default()
    }
}

pub fn looped() -> (Rig, Qp, Qp) {
    looped_with(Config::default(), &|_, _| {})
}

pub fn looped_with(config: Config, tweak: Tweak<'_>) -> (Rig, Qp, Qp) {
    let mut rig = Rig::new(1, config);
    let (a, b) = rig.pair(255, tweak);
    (rig, a, b)
}

/// Two adapters with a QP each, connected to each other.
pub fn wired(config: Config, tweak: Tweak<'_>) -> [(Rig, Qp); 2] {
    let [mut near, mut far] = [1, 2].map(|host| {
        let mut config = config.clone();
        config.impairments.seed += u64::from(host) << 32;
        Rig::new(host, config)
    });
    let (a, b) = (near.qp(255), far.qp(255));
    near.connect(&a, far.mac, &b, tweak);
    far.connect(&b, near.mac, &a, tweak);
    [(near, a), (far, b)]
}
