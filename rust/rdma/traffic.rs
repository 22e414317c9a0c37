// SPDX-License-Identifier: GPL-2.0

//! A port's traffic, which `counters` in its sysfs directory shows.
//!
//! The core reads that as a performance manager would, by management datagrams. Only `PortCountersExtended`
//! is answered, so the files of InfiniBand's error counters give `EINVAL`, and no false zero.
//!
//! C header: [`include/rdma/ib_pma.h`](srctree/include/rdma/ib_pma.h)

use crate::{Device, Driver};
use kernel::prelude::*;

/// What has passed a port in one direction.
///
/// # Examples
///
/// ```
/// # use rdma::Traffic;
/// let sent = Traffic { bytes: 1500, unicast_packets: 1, multicast_packets: 0 };
/// ```
#[derive(Clone, Copy)]
pub struct Traffic {
    /// Headers included.
    pub bytes: u64,
    /// Packets to one address.
    pub unicast_packets: u64,
    /// All others.
    pub multicast_packets: u64,
}

type Mad = [u8; raw::QEDR_RS_MAD_SIZE as usize];

/// Where a performance MAD has its attribute.
const DATA: usize = 64;

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    if T::HAS_TRAFFIC {
        ops.process_mad = Some(process_mad::<T>);
    }
}

fn answer<T: Driver>(device: &T, port: u32, request: &Mad, reply: &mut Mad) -> Result {
    let [_, class, ..] = *request;
    if u32::from(class) != raw::QEDR_RS_PMA_CLASS {
        return Err(EINVAL);
    }
    let mut put = |offset: usize, bytes: &[u8]| {
        let place = reply.iter_mut().skip(DATA + offset);
        place.zip(bytes).for_each(|(to, from)| *to = *from);
    };
    match u16::from_be_bytes([request[16], request[17]]).into() {
        raw::QEDR_RS_PMA_CLASS_PORT_INFO => {
            put(2, &(raw::QEDR_RS_PMA_CAP_EXT_WIDTH as u16).to_be_bytes())
        }
        raw::QEDR_RS_PMA_PORT_COUNTERS_EXT => {
            let both = device.traffic(port)?;
            // After the selectors come four pairs, each with what was sent first. Data counts in words.
            let counters = [
                both.map(|it| it.bytes / 4),
                both.map(|it| it.unicast_packets.wrapping_add(it.multicast_packets)),
                both.map(|it| it.unicast_packets),
                both.map(|it| it.multicast_packets),
            ];
            put(
                8,
                counters
                    .map(|pair| pair.map(u64::to_be_bytes))
                    .as_flattened()
                    .as_flattened(),
            );
        }
        _ => return Err(EINVAL),
    }
    Ok(())
}

/// # Safety
///
/// Only the core may call this, as `T`'s `process_mad`.
unsafe extern "C" fn process_mad<T: Driver>(
    device: *mut raw::ib_device,
    _flags: c_int,
    port: u32,
    arrival: *const raw::ib_wc,
    _grh: *const raw::ib_grh,
    request: *const raw::ib_mad,
    reply: *mut raw::ib_mad,
    _size: *mut usize,
    _pkey_index: *mut u16,
) -> c_int {
    // Those from the wire go on to the core's agents.
    if !arrival.is_null() {
        return raw::QEDR_RS_MAD_PASS as c_int;
    }
    // SAFETY: The core passes its device. Only sysfs passes no completion, and it has two initialised MADs
    // of its own.
    let (device, request, reply) = unsafe {
        (
            Device::<T>::from_raw(device),
            &*request.cast(),
            &mut *reply.cast(),
        )
    };
    match answer::<T>(device, port, request, reply) {
        Ok(()) => raw::QEDR_RS_MAD_REPLY as c_int,
        Err(_) => raw::QEDR_RS_MAD_PASS as c_int,
    }
}
