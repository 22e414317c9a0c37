// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The RDMA commands.

use super::{
    queues::{completion::CompletionQueues, shared::SharedQueue},
    transport::{requester::Requester, responder::Responder},
    Rdma, Resources,
};
use crate::{
    bus::Bus,
    chip::slow_path::{Command, Reply},
    formats::{commands::*, iwarp::IwarpCommand, Hex},
};
use std::collections::btree_map::Entry;

const NOT_STARTED: &str = "RDMA has not started";
const NO_QP: &str = "no such QP";
const NO_SRQ: &str = "no such SRQ";

fn is_requester(command: Command) -> bool {
    command.cid % 2 == 1
}

impl Rdma {
    pub fn execute(
        this: &mut Option<Self>,
        bus: &mut Bus,
        command: Command,
    ) -> Result<Reply, String> {
        if bus.config.iwarp && command.code >= IwarpCommand::TcpOffload as u8 {
            let rdma = this.as_mut().ok_or(NOT_STARTED)?;
            if command.code == IwarpCommand::DestroyQp as u8 {
                rdma.pushes.forget(command.cid);
            }
            return rdma.with_iwarp(bus, |iwarp, bus, shared| {
                iwarp.execute(bus, shared, command)
            });
        }
        let name = RdmaCommand::try_from(command.code)?;
        let Some(rdma) = this else {
            if name != RdmaCommand::FuncInit {
                return Err(NOT_STARTED.into());
            }
            *this = Some(Self::start(bus, command)?);
            return Ok(Reply::OK);
        };
        let Resources { cqs, srqs, regions } = &mut rdma.resources;
        match name {
            RdmaCommand::FuncInit => return Err("RDMA has already started".into()),
            RdmaCommand::FuncClose => {
                command.trace(bus, name);
                let left = [
                    rdma.qps.len() + rdma.iwarp.cids(),
                    cqs.len(),
                    srqs.len(),
                    regions.len(),
                ];
                *this = None;
                if left != [0; 4] {
                    return Err(format!(
                        "closed with {left:?} QPs or connections, CQs, SRQs and MRs left"
                    ));
                }
            }
            RdmaCommand::RegisterMr => regions.register(command.parameters(bus, name))?,
            RdmaCommand::DeregisterMr => {
                let DeregisterTid { itid } = command.parameters::<DeregisterTid>(bus, name);
                let code = match bus.faults.needs_drain {
                    true => ReturnCode::NigDrainReq,
                    false => regions.deregister(itid),
                };
                return Ok(Reply::Event(code as u8));
            }
            RdmaCommand::CreateCq => cqs.create(command.cid, command.parameters(bus, name))?,
            RdmaCommand::DestroyCq => {
                let Query { output_params_addr } = command.parameters::<Query>(bus, name);
                bus.store(output_params_addr.0, &cqs.destroy(command.cid)?);
            }
            RdmaCommand::CreateSrq => {
                let create: CreateSrq = command.parameters(bus, name);
                let Entry::Vacant(place) = srqs.entry(create.srq) else {
                    return Err("the SRQ exists".into());
                };
                place.insert(SharedQueue::new(create, cqs)?);
            }
            RdmaCommand::ModifySrq => {
                let ModifySrq { srq, wqe_limit } = command.parameters::<ModifySrq>(bus, name);
                srqs.get_mut(&srq).ok_or(NO_SRQ)?.limit = wqe_limit;
            }
            RdmaCommand::DestroySrq => {
                let DestroySrq { srq } = command.parameters::<DestroySrq>(bus, name);
                let responders = rdma.qps.values().filter_map(|qp| qp.responder.as_ref());
                let mut queues = responders
                    .map(|half| &half.queue)
                    .chain(rdma.iwarp.qps().map(|qp| &qp.rq));
                if queues.any(|queue| queue.srq() == Some(srq)) {
                    return Err("a QP still uses the SRQ".into());
                }
                cqs.detach(srqs.remove(&srq).ok_or(NO_SRQ)?.xrc.map(|xrc| xrc.cq));
            }
            RdmaCommand::CreateQp => rdma.create_qp(bus, command)?,
            RdmaCommand::ModifyQp => rdma.modify_qp(bus, command)?,
            RdmaCommand::QueryQp => rdma.query_qp(bus, command)?,
            RdmaCommand::DestroyQp => {
                rdma.destroy_qp(bus, command)?;
                command.complete(bus, ReturnCode::Ok as u8);
                bus.raise(AsyncEvent::DestroyQpDone, Hex(command.cid.into()));
                return Ok(Reply::Sent);
            }
        }
        Ok(Reply::OK)
    }

    fn start(bus: &mut Bus, command: Command) -> Result<Self, String> {
        let init = command.parameters(bus, RdmaCommand::FuncInit);
        let cqs = CompletionQueues::new(bus, init, command.data.wrapping_add(CNQ_PARAMETERS))?;
        Ok(Self {
            resources: Resources {
                cqs,
                srqs: Default::default(),
                regions: Default::default(),
            },
            qps: Default::default(),
            pushes: Default::default(),
            schedule: Default::default(),
            iwarp: Default::default(),
        })
    }

    fn create_qp(&mut self, bus: &mut Bus, command: Command) -> Result<(), String> {
        let (key, shared) = (command.cid & !1, &mut self.resources);
        let old = self.qps.get(&key);
        let qp = if is_requester(command) {
            let create: CreateRequester = command.parameters(bus, "create_requester");
            if old.is_some_and(|qp| qp.requester.is_some()) {
                return Err("the requester exists".into());
            }
            let requester = Requester::new(key, &create, shared)?;
            let qp = self.qps.entry(key).or_default();
            qp.async_handle = create.qp_handle_for_async;
            qp.requester = Some(requester);
            qp
        } else {
            let create: CreateResponder = command.parameters(bus, "create_responder");
            if old.is_some() {
                return Err("the QP exists".into());
            }
            let responder = Responder::new(key, &create, shared)?;
            let qp = self.qps.entry(key).or_default();
            qp.async_handle = create.qp_handle_for_async;
            qp.responder = Some(responder);
            qp
        };
        qp.spread_failure(bus, shared);
        Ok(())
    }

    fn modify_qp(&mut self, bus: &mut Bus, command: Command) -> Result<(), String> {
        let modified = self.with_qp(bus, command.cid, |qp, bus, shared| {
            if is_requester(command) {
                let modify = command.parameters(bus, "modify_requester");
                qp.requester
                    .as_mut()
                    .ok_or(NO_QP)?
                    .modify(bus, shared, &modify)
            } else {
                let modify = command.parameters(bus, "modify_responder");
                qp.responder
                    .as_mut()
                    .ok_or(NO_QP)?
                    .modify(bus, shared, &modify)
            }
        });
        modified.ok_or(NO_QP)?
    }

    fn query_qp(&mut self, bus: &mut Bus, command: Command) -> Result<(), String> {
        let Query {
            output_params_addr: Hex(out),
        } = command.parameters::<Query>(bus, RdmaCommand::QueryQp);
        let qp = self.qps.get(&(command.cid & !1)).ok_or(NO_QP)?;
        if is_requester(command) {
            bus.store(out, &qp.requester.as_ref().ok_or(NO_QP)?.state());
        } else {
            bus.store(out, &qp.responder.as_ref().ok_or(NO_QP)?.state());
        }
        Ok(())
    }

    fn destroy_qp(&mut self, bus: &mut Bus, command: Command) -> Result<(), String> {
        let Query { output_params_addr } = command.parameters::<Query>(bus, RdmaCommand::DestroyQp);
        let key = command.cid & !1;
        let qp = self.qps.get_mut(&key).ok_or(NO_QP)?;
        let cq = if is_requester(command) {
            self.pushes.forget(command.cid);
            Some(qp.requester.take().ok_or(NO_QP)?.queue.cq)
        } else {
            qp.responder.take().ok_or(NO_QP)?.queue.cq()
        };
        if qp.requester.is_none() && qp.responder.is_none() {
            self.qps.remove(&key);
        }
        let cq_prod = self.resources.cqs.detach(cq);
        bus.store(output_params_addr.0, &DestroyedQp { cq_prod });
        Ok(())
    }
}
