// SPDX-License-Identifier: GPL-2.0

//! Addresses and private data, as `struct qed_iwarp_cm_info` has them.

use super::event::Params;
use core::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    slice,
};
use kernel::prelude::*;

/// The size of each of an endpoint's two buffers for private data, `QED_MAX_PRIV_DATA_LEN`.
const BUFFER_BYTES: usize = 512;

/// MPA revision 2 takes the first four bytes for the read depths.
const MAX_PRIVATE_DATA: usize = BUFFER_BYTES - 4;

/// The length of private data to send. qed copies it without a check.
pub(super) fn outgoing_length(private_data: &[u8]) -> Result<u16> {
    match private_data.len() {
        length @ ..=MAX_PRIVATE_DATA => Ok(length as u16),
        _ => Err(EINVAL),
    }
}

/// What the peer has said, or `None` if `info` does not have that.
///
/// qed subtracts from firmware's length without a check, and after a failure may still point to what we
/// have sent. The buffer for the peer's data starts a page, and ours follows it.
///
/// # Safety
///
/// `info` must be that of an event that ends a handshake or brings a request, whose callback outlasts
/// the borrow.
pub(super) unsafe fn incoming(info: &raw::qed_iwarp_cm_info) -> Option<Params<'_>> {
    let (data, length) = (info.private_data, usize::from(info.private_data_len));
    let end = (data.addr() % kernel::page::PAGE_SIZE).saturating_add(length);
    (!data.is_null() && end <= BUFFER_BYTES).then(|| Params {
        // SAFETY: It lies within the endpoint's first buffer. By the safety requirement that is live,
        // and firmware has finished writing it.
        private_data: unsafe { slice::from_raw_parts(data.cast(), length) },
        ird: info.ird,
        ord: info.ord,
    })
}

/// The IP version, and the address as four numbers. One of IPv4 is the first of them.
pub(super) fn ip_to_raw(address: IpAddr) -> (raw::qed_tcp_ip_version, [u32; 4]) {
    match address {
        IpAddr::V4(address) => (raw::QED_TCP_IPV4, [address.to_bits(), 0, 0, 0]),
        IpAddr::V6(address) => (
            raw::QED_TCP_IPV6,
            [96, 64, 32, 0].map(|shift| address.to_bits().wrapping_shr(shift) as u32),
        ),
    }
}

/// The local address and the remote one.
pub(super) fn addresses(info: &raw::qed_iwarp_cm_info) -> (SocketAddr, SocketAddr) {
    let ip = |words: [u32; 4]| match (info.ip_version, words) {
        (raw::QED_TCP_IPV4, [first, ..]) => IpAddr::V4(Ipv4Addr::from_bits(first)),
        _ => {
            let join = |bits: u128, word| (bits << u32::BITS) | u128::from(word);
            IpAddr::V6(Ipv6Addr::from_bits(words.into_iter().fold(0, join)))
        }
    };
    (
        (ip(info.local_ip), info.local_port).into(),
        (ip(info.remote_ip), info.remote_port).into(),
    )
}
