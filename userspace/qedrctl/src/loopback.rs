// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Connects a port to its own address, and moves one message.

use std::{
    io,
    net::IpAddr,
    thread,
    time::{Duration, Instant},
};
use verbs_client::{Context, Cq, Listener, Operation, Path, Qp, Region, Status, Work};

const PATIENCE: Duration = Duration::from_secs(10);
const LENGTH: u32 = 256;

fn complete(cq: &Cq, request: &str) -> io::Result<()> {
    let start = Instant::now();
    let problem = loop {
        let is_over = start.elapsed() >= PATIENCE;
        match cq.poll()? {
            Some(completion) if completion.status == Status::SUCCESS => return Ok(()),
            Some(completion) => break format!("ended with: {}", completion.status),
            None if is_over => break "did not complete".into(),
            None => thread::sleep(Duration::from_millis(1)),
        }
    };
    Err(io::Error::other(format!("the {request} {problem}")))
}

/// Returns whether the connection was made by rdma_cm.
pub(crate) fn run(device: &str, gid_index: u8, address: IpAddr) -> io::Result<bool> {
    let context = Context::open(device)?;
    let region = || Region::new(&context, LENGTH as usize);
    let (from, to) = (region()?, region()?);
    let (sends, receives) = (Cq::new(&context, 2)?, Cq::new(&context, 2)?);
    let qp = || Qp::new(&context, [sends.clone(), receives.clone()], None, 1);
    let (client, server) = (qp()?, qp()?);

    let listener = Listener::bind(address)?;
    let connection = if listener.is_on(device) || context.is_iwarp() {
        Some(listener.connect(&client, &server, PATIENCE)?)
    } else {
        // All ports of a load-balancing bond have its address, and rdma_cm starts from only one.
        for (qp, peer) in [(&client, &server), (&server, &client)] {
            qp.connect(Path {
                gid_index,
                peer: peer.number(),
                timeout: 18,
                retries: 7,
            })?;
        }
        None
    };

    from.fill(|offset| !offset as u8);
    server.receive([(0, to.span(0, LENGTH))])?;
    client.send(Work {
        id: 0,
        operation: Operation::Send,
        buffer: from.span(0, LENGTH),
        solicited: false,
    })?;
    complete(&sends, "send")?;
    complete(&receives, "receive")?;
    match to.read(0).eq(from.read(0)) {
        true => Ok(connection.is_some()),
        false => Err(io::Error::other("the message arrived with other contents")),
    }
}
