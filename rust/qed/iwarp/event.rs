// SPDX-License-Identifier: GPL-2.0

//! What qed reports of connections.

use core::net::SocketAddr;
use kernel::prelude::*;

/// What one end says in the MPA handshake.
#[derive(Clone, Copy, Debug, Default)]
pub struct Params<'a> {
    /// The client's own bytes: at most 508.
    pub private_data: &'a [u8],
    /// How many reads it serves at once.
    pub ird: u8,
    /// How many reads it can have outstanding.
    pub ord: u8,
}

/// Names a [`Request`] until it has been answered. An adapter gives none out twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId(pub usize);

/// A peer's request for a connection.
#[derive(Debug)]
pub struct Request<'a> {
    /// What to answer it by.
    pub id: RequestId,
    /// The address that it came to. qed's listeners on a wildcard take both IP versions.
    pub local: SocketAddr,
    /// The address that it came from.
    pub remote: SocketAddr,
    /// What the peer says.
    pub params: Params<'a>,
}

/// What has happened to the connection of a QP.
#[derive(Clone, Copy, Debug)]
pub enum ConnectionEvent<'a> {
    /// The handshake has succeeded, and the QP is in RTS. Only a QP that connected gets private data.
    Established(Params<'a>),
    /// The handshake has failed, perhaps by a rejection with this private data. No more events come,
    /// and the QP is not in the error state yet.
    Failed(Error, &'a [u8]),
    /// The peer has closed its half, and the QP is to be moved to SQD. With an error it has reset the
    /// connection, and the QP is to be moved to the error state.
    Disconnected(Result),
    /// One of the QP's CQs had no room for an entry.
    CqOverflow,
    /// The connection is over, and the QP is in the error state. No more events come.
    Closed(Result),
}
