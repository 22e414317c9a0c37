// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The dispatch of firmware commands.

use super::Adapter;
use crate::{
    chip::slow_path::{Command, Reply},
    faults::{Deed, Fate},
    formats::{
        chip::*,
        commands::{RdmaCommand, ReturnCode},
        iwarp::IwarpCommand,
    },
    rdma::Rdma,
};
use messages::qedsim::BAD_COMMAND;

/// qed takes any other code of a deregistration for success.
fn failure_of(command: Command) -> ReturnCode {
    if command.code == RdmaCommand::DeregisterMr as u8 {
        ReturnCode::DeregisterMrBadStateErr
    } else {
        ReturnCode::GeneralErr
    }
}

impl Adapter {
    /// Takes the commands before `producer`.
    pub(super) fn take_commands(&mut self, producer: u16) {
        while let Some(command) = self.next_command(producer) {
            let bus = &mut self.bus;
            let is_rdma = command.protocol == bus.config.protocol() as u8;
            let is_rtr = (command.protocol, command.code)
                == (Protocol::Iwarp as u8, IwarpCommand::MpaOffloadSendRtr as u8);
            let ordered = is_rdma.then(|| bus.faults.fate_of(command.code)).flatten();
            match ordered.or(bus.config.rtr_delay.filter(|_| is_rtr).map(Fate::Late)) {
                None | Some(Fate::Spared) => self.obey(command),
                Some(Fate::Failed) => command.complete(bus, failure_of(command) as u8),
                Some(Fate::Busy) => {
                    bus.faults.needs_drain = true;
                    self.obey(command);
                }
                Some(Fate::Late(by)) => bus.faults.put_off(bus.now + by, Deed::Command(command)),
                Some(Fate::Lost) => {}
            }
        }
    }

    fn next_command(&mut self, producer: u16) -> Option<Command> {
        self.function.slow_path.as_mut()?.next(&self.bus, producer)
    }

    pub(super) fn obey(&mut self, command: Command) {
        match self.execute(command) {
            Ok(Reply::Event(code)) => command.complete(&mut self.bus, code),
            Ok(Reply::Sent) => {}
            Err(text) => {
                let Command {
                    protocol,
                    code,
                    cid,
                    ..
                } = command;
                let text = format!("command {code} of protocol {protocol} on cid {cid}: {text}");
                if !self.bus.faults.out_of_step {
                    self.bus.violation(BAD_COMMAND, text);
                }
                command.complete(&mut self.bus, ReturnCode::GeneralErr as u8);
            }
        }
    }

    fn execute(&mut self, command: Command) -> Result<Reply, String> {
        let (bus, function) = (&mut self.bus, &mut self.function);
        let slow_path = function
            .slow_path
            .as_mut()
            .ok_or("the function has stopped")?;
        match Protocol::try_from(command.protocol)? {
            Protocol::Common => match CommonCommand::try_from(command.code)? {
                name @ CommonCommand::PfStart => slow_path.start(command.parameters(bus, name))?,
                name @ CommonCommand::PfStop => {
                    command.trace(bus, name);
                    command.complete(bus, 0);
                    slow_path.deliver_events(bus);
                    self.unload();
                    return Ok(Reply::Sent);
                }
                name @ (CommonCommand::PfUpdate | CommonCommand::Empty) => command.trace(bus, name),
            },
            _ if !slow_path.started() => return Err("the function has not started".into()),
            Protocol::Eth => return function.ethernet.execute(bus, command),
            Protocol::Core => function.ll2.execute(bus, command)?,
            protocol if protocol == bus.config.protocol() => {
                return Rdma::execute(&mut function.rdma, bus, command)
            }
            Protocol::Roce | Protocol::Iwarp => {
                return Err("the function has the other personality".into())
            }
        }
        Ok(Reply::OK)
    }
}
