// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The commands for connections and QPs.

use super::{
    connection::{Connection, Mailbox},
    qp::Qp,
    Iwarp,
};
use crate::{
    bus::Bus,
    chip::slow_path::{Command, Reply},
    formats::{iwarp::*, Gid, Mac},
    net::tcp::{address, Path, Socket},
    rdma::Resources,
};
use smoltcp::wire::IpEndpoint;

const NO_QP: &str = "no such QP";
/// qed's limit for firmware, which no header has.
const LARGEST_MSS: u16 = 4120;

fn path_of(it: &TcpParameters) -> Result<Path, String> {
    if !(1..=LARGEST_MSS).contains(&it.mss) {
        return Err(format!("an MSS of {}", it.mss));
    }
    let size = match IpVersion::try_from(it.ip_version)? {
        IpVersion::Ipv4 => 4,
        IpVersion::Ipv6 => 16,
    };
    let endpoint = |Gid(ip), port| IpEndpoint::new(address(&ip[..size]), port);
    Ok(Path {
        local: endpoint(it.local_ip, it.local_port),
        remote: endpoint(it.remote_ip, it.remote_port),
        local_mac: Mac(it.local_mac_addr.0),
        remote_mac: Mac(it.remote_mac_addr.0),
        tag: it.vlan_id,
        ttl: it.ttl,
        mss: it.mss,
    })
}

impl Iwarp {
    pub fn execute(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        command: Command,
    ) -> Result<Reply, String> {
        let (name, cid) = (IwarpCommand::try_from(command.code)?, command.cid);
        let place = bus.events.len();
        match name {
            IwarpCommand::TcpOffload => self.offload_tcp(bus, shared, command)?,
            IwarpCommand::MpaOffload => {
                let offload = command.parameters(bus, name);
                self.offload_mpa(bus, shared, cid, &offload)?;
            }
            IwarpCommand::MpaOffloadSendRtr => {
                command.trace(bus, name);
                // The handshake may have failed while the command was on its way.
                if !self.qps.get(&cid).is_some_and(|qp| qp.failed) {
                    self.with_connection(bus, shared, cid, Connection::send_rtr)
                        .ok_or("no such connection")??;
                }
            }
            IwarpCommand::CreateQp => {
                let create = command.parameters(bus, name);
                self.check_free(cid)?;
                let qp = Qp::new(cid, &create, shared)?;
                self.qps.insert(cid, Box::new(qp));
            }
            IwarpCommand::ModifyQp => {
                let modify = command.parameters(bus, name);
                self.modify_qp(bus, shared, cid, modify)?;
            }
            IwarpCommand::DestroyQp => {
                command.trace(bus, name);
                self.destroy_qp(bus, shared, cid)?;
            }
        }
        // The completion comes before the events that the command has caused.
        command.complete(bus, 0);
        bus.events.make_contiguous()[place..].rotate_right(1);
        Ok(Reply::Sent)
    }

    fn check_free(&self, cid: u16) -> Result<(), &'static str> {
        let used = self.qps.contains_key(&cid) || self.connections.contains_key(&cid);
        (!used).then_some(()).ok_or("the cid is in use")
    }

    fn offload_tcp(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        Command { cid, data, .. }: Command,
    ) -> Result<(), String> {
        let tcp: TcpParameters = bus.load(data);
        let offload: OffloadParameters = bus.load(data.wrapping_add(OFFLOAD_PARAMETERS));
        bus.trace(format_args!("command tcp_offload cid={cid}{tcp}{offload}"));
        bus.stats.tcp_offloads += 1;
        self.check_free(cid)?;
        let (path, side) = (path_of(&tcp)?, Side::try_from(tcp.connect_mode)?);
        let mailbox = Mailbox {
            handle: offload.handle_for_async,
            buffer: offload.incoming_ulp_buffer.0,
            room: offload.incoming_len,
            output: offload.async_eqe_output_buf.0,
        };
        let syn = (side == Side::Passive).then(|| {
            let mut syn = vec![0; tcp.syn_ip_payload_length.into()];
            bus.read(tcp.syn_phy_addr.0, &mut syn);
            syn
        });
        // Peers and programs choose the addresses, so bad ones are no violation.
        let vacant = !self.flows.contains_key(&path.flow());
        let Some(Some(socket)) = vacant.then(|| Socket::open(bus, path, syn.as_deref())) else {
            let code = Handshake::TcpConnectInvalidPacket;
            mailbox.handshake(bus, IwarpEvent::ConnectComplete, code);
            bus.release_cid(cid);
            return Ok(());
        };
        let connection = Connection::new(bus, socket, side, mailbox);
        self.insert(cid, Box::new(connection));
        self.with_connection(bus, shared, cid, |_, _, _| {});
        Ok(())
    }

    fn insert(&mut self, cid: u16, mut connection: Box<Connection>) {
        connection.ticket = Default::default();
        self.flows.insert(connection.tcp.path.flow(), cid);
        self.connections.insert(cid, connection);
    }

    fn offload_mpa(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        cid: u16,
        it: &MpaOffload,
    ) -> Result<(), String> {
        const NO_CONNECTION: &str = "no such TCP connection";
        let tcp_cid = it.tcp_cid as u16;
        let connection = self.connections.get(&tcp_cid).ok_or(NO_CONNECTION)?;
        let frame = connection.frame_for(bus, it)?;
        if !frame.reject {
            let qp = self
                .qps
                .remove(&cid)
                .ok_or("no such QP, or it is connected")?;
            let mut connection = self.connections.remove(&tcp_cid).ok_or(NO_CONNECTION)?;
            connection.qp = Some(qp);
            self.insert(cid, connection);
            bus.release_cid(tcp_cid);
        } else if cid != tcp_cid {
            return Err("a rejection on another cid than the connection's".into());
        }
        self.with_connection(bus, shared, cid, |connection, bus, shared| {
            connection.offload(bus, shared, it, &frame)
        });
        Ok(())
    }

    fn modify_qp(
        &mut self,
        bus: &mut Bus,
        shared: &mut Resources,
        cid: u16,
        it: IwarpModifyQp,
    ) -> Result<(), String> {
        let state = u8::try_from(it.transition_to_state).unwrap_or(u8::MAX);
        let state = it.state_trans_en.then(|| Transition::try_from(state));
        match (state.transpose()?, self.qps.get_mut(&cid)) {
            (Some(Transition::Error), Some(qp)) => qp.fail(bus, shared),
            (Some(Transition::Closing), Some(qp)) if !qp.failed => {
                return Err("closing a QP that has never connected".into());
            }
            (_, Some(_)) => {}
            (state, None) => {
                self.async_handle(cid).ok_or(NO_QP)?;
                match state {
                    Some(Transition::Closing) => self
                        .with_connection(bus, shared, cid, |it, bus, _| it.close(bus))
                        .ok_or(NO_QP)??,
                    Some(Transition::Error) => self
                        .with_connection(bus, shared, cid, Connection::abort)
                        .ok_or(NO_QP)?,
                    None => {}
                }
            }
        }
        Ok(())
    }

    fn destroy_qp(&mut self, bus: &mut Bus, shared: &mut Resources, cid: u16) -> Result<(), &str> {
        // qed has freed the endpoint, so nothing more may be said of it.
        let connection = self.connections.get_mut(&cid).filter(|it| it.qp.is_some());
        let connected = connection.map(|it| it.tcp.abort(bus)).is_some();
        if connected {
            self.remove(bus, cid);
        }
        let qp = self.qps.remove(&cid).ok_or(NO_QP)?;
        shared.cqs.detach(Some(qp.sq.cq));
        shared.cqs.detach(qp.rq.cq());
        bus.release_cid(cid);
        (!connected).then_some(()).ok_or("the QP is connected")
    }
}
