// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Damaged WQEs of every kind of queue, and damaged pushes.

use super::scene::*;
use crate::{
    formats::{commands::*, queues::*, Format, Hex},
    tests::{
        rig::{Rig, PAGES},
        verbs::*,
    },
    Config,
};
use arbitrary::{Result, Unstructured};
use messages::qedsim::STRAY_DMA;

const SRQ: u16 = 9;

struct Scene {
    rig: Rig,
    buffers: Buffers,
    sender: Qp,
    receiver: Qp,
    /// The receiver's SRQ and the address of its counts.
    shared: Option<(WorkQueue, u64)>,
    /// Of a window, and of a region for fast registration.
    keys: [u32; 2],
    page_list: Hex,
}

/// Whatever is in the rings, each request ends once and in order, and a QP without privileges
/// touches only what its keys allow. Violations are expected.
pub fn wqes(mut input: Unstructured<'_>) -> Result<()> {
    let privileged = input.int_in_range(0..=3)? == 3;
    let mut scene = Scene::new(privileged, input.int_in_range(0..=2)?);
    for _ in 0..STEPS {
        match input.int_in_range(0..=3)? {
            _ if input.is_empty() => break,
            0 => scene.receive(&mut input)?,
            1 => tick(&mut scene.rig),
            _ => scene.send(&mut input)?,
        }
    }
    let rig = &mut scene.rig;
    (0..4).for_each(|_| tick(rig));
    // A privileged QP may overwrite its own rings.
    if !privileged {
        check_completions(rig, &mut scene.sender);
        check_completions(rig, &mut scene.receiver);
        scene.buffers.check(rig);
    }
    assert!(!rig.violations().contains(&STRAY_DMA) || privileged);
    Ok(())
}

impl Scene {
    /// `source` is 0 for the QP's own receive queue, 1 for an SRQ and 2 for an XRC SRQ.
    fn new(privileged: bool, source: u8) -> Self {
        let mut rig = Rig::new(1, Config::default());
        let shared = (source != 0).then(|| {
            let (ring, counts) = (WorkQueue::new(&rig), rig.allocate(8));
            let create = CreateSrq {
                xrc_flag: source == 2,
                xrc_srq_cq_cid: rig.cq(255).icid.into(),
                ..ring.srq_command(SRQ, counts)
            };
            rig.rdma(RdmaCommand::CreateSrq, 0, &create);
            (ring, counts)
        });
        let (sender, receiver) = rig.pair(255, &|responder, requester| {
            (responder.reserved_key_en, requester.fmr_and_reserved_en) = (privileged, privileged);
            (responder.srq_flg, responder.srq) = (source == 1, SRQ);
            (responder.xrc_flag, requester.xrc_flag) = (source == 2, source == 2);
            requester.rnr_nak_cnt = 2;
        });
        Self {
            buffers: Buffers::new(&mut rig),
            keys: [TidType::Mw, TidType::Fmr].map(|kind| blank_key(&mut rig, kind)),
            page_list: rig.pages(2).list,
            rig,
            sender,
            receiver,
            shared,
        }
    }

    fn request(&self, input: &mut Unstructured<'_>) -> Result<Wr> {
        let kind = RequestType::try_from(input.int_in_range(0..=10)?).unwrap();
        let (mut remote, local) = (self.buffers.choose(input)?, self.buffers.choose(input)?);
        remote.key = *input.choose(&[remote.key, remote.key, self.keys[0], self.keys[1]])?;
        let wr = match kind {
            RequestType::LocalInvalidate => Wr::local(
                kind,
                &WqeInvalidate {
                    inv_l_key: remote.key,
                },
            ),
            RequestType::FastMr => {
                let wqe = WqeFastRegister {
                    addr: Hex(local.address),
                    l_key: self.keys[1],
                    length_lo: local.length,
                    pbl_addr: self.page_list,
                    remote_write: true,
                    ..Default::default()
                };
                Wr::local(kind, &wqe)
            }
            RequestType::Bind => {
                let wqe = WqeBind {
                    addr: Hex(local.address),
                    l_key: self.keys[0],
                    length_lo: local.length,
                    parent_l_key: local.key,
                    remote_write: true,
                    ..Default::default()
                };
                Wr::local(kind, &wqe)
            }
            RequestType::AtomicCmpAndSwap | RequestType::AtomicAdd => {
                let operands = WqeOperands {
                    cmp_data: 0,
                    swap_data: 1,
                };
                Wr::atomic(kind, local, remote, operands)
            }
            _ => match input.int_in_range(0..=6)? {
                6 => Wr::inline(kind, &[0xa5; 80][..input.int_in_range(0..=80)?], remote),
                count => Wr::new(kind, &[local; 6][..(count + 1) % 6], remote),
            }
            .with(|head| head.imm_data = remote.key),
        };
        let is_request = (kind as u8) < RequestType::LocalInvalidate as u8;
        Ok(wr.with(|head| head.xrc_srq = if is_request { SRQ.into() } else { head.xrc_srq }))
    }

    fn send(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        let wr = self.request(input)?;
        let mut wqe = self.rig.stage(&mut self.sender, &wr);
        damage(input, &mut wqe)?;
        self.sender.sq.replace_last(&self.rig, &wqe);
        match input.int_in_range(0..=3)? {
            0 | 1 => self.rig.post(&mut self.sender, &[]),
            2 => self.push(input, wqe)?,
            _ => {}
        }
        Ok(())
    }

    /// The header's icid and count stay right.
    fn push(&mut self, input: &mut Unstructured<'_>, mut wqe: Vec<u8>) -> Result<()> {
        wqe.chunks_mut(8).for_each(<[u8]>::reverse);
        let header = PushHeader {
            icid: self.sender.icid + 1,
            prod_val: self.sender.sq.posted,
            size: 1 + (wqe.len() / 8) as u8,
            ..Default::default()
        };
        let mut bytes = [header.to_bytes(), wqe].concat();
        damage(input, &mut bytes[4..])?;
        let size = *input.choose(&[8, 4])?;
        for (offset, word) in (PAGES..).step_by(size).zip(bytes.chunks(size)) {
            self.rig.doorbell(offset, word);
        }
        Ok(())
    }

    fn receive(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        let (buffer, num_sges) = (self.buffers.choose(input)?, input.int_in_range(1..=5)?);
        let (addr, length) = (Hex(buffer.address), buffer.length);
        if let Some((ring, counts)) = &mut self.shared {
            let sge = SrqSge {
                addr,
                length,
                l_key: buffer.key,
            };
            let mut wqe = SrqHeader {
                wr_id: Hex(1),
                num_sges,
            }
            .to_bytes();
            wqe.extend(sge.to_bytes().repeat(num_sges.into()));
            damage(input, &mut wqe)?;
            ring.append(&self.rig, &wqe);
            let mut producers = ring.producers().to_bytes();
            damage(input, &mut producers)?;
            self.rig.write(*counts, &producers);
            return Ok(());
        }
        let sge = |num_sges| ReceiveSge {
            addr,
            length,
            l_key_lo: buffer.key,
            num_sges,
            l_key_hi: 0,
        };
        let mut wqe = sge(num_sges).to_bytes();
        wqe.extend(sge(0).to_bytes().repeat(usize::from(num_sges) - 1));
        damage(input, &mut wqe)?;
        self.receiver.rq.append(&self.rig, &wqe);
        let doorbell = QueueDoorbell {
            icid: self.receiver.icid,
            value: self.receiver.rq.posted,
        };
        self.rig.doorbell(PAGES + RQ_DOORBELL, &doorbell.to_bytes());
        Ok(())
    }
}
