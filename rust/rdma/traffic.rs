// SPDX-License-Identifier: GPL-2.0

//! A port's traffic, which `counters` in its sysfs directory shows.
//!
//! The core makes that directory only from a driver's answers to management datagrams, and then with files
//! for InfiniBand's error counters, which would have to fail or be made up. So this is a group of our own.
//!
//! C header: [`include/rdma/ib_sysfs.h`](srctree/include/rdma/ib_sysfs.h)

use crate::{sysfs::emit, Device, Driver};
use core::{marker::PhantomData, mem, ptr};
use kernel::{prelude::*, str::as_char_ptr_in_const_context};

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

impl Traffic {
    fn packets(self) -> u64 {
        self.unicast_packets.wrapping_add(self.multicast_packets)
    }
}

/// A file, and how its figure follows from what was sent and received.
#[repr(C)]
struct File {
    attribute: raw::ib_port_attribute,
    figure: fn([Traffic; 2]) -> u64,
}

struct Files<T>(PhantomData<T>);

impl<T: Driver> Files<T> {
    /// Data counts in words of four bytes.
    const FILES: &'static [File; 8] = &[
        Self::file(c"port_xmit_data", |[sent, _]| sent.bytes / 4),
        Self::file(c"port_rcv_data", |[_, received]| received.bytes / 4),
        Self::file(c"port_xmit_packets", |[sent, _]| sent.packets()),
        Self::file(c"port_rcv_packets", |[_, received]| received.packets()),
        Self::file(c"unicast_xmit_packets", |[sent, _]| sent.unicast_packets),
        Self::file(c"unicast_rcv_packets", |[_, received]| {
            received.unicast_packets
        }),
        Self::file(c"multicast_xmit_packets", |[sent, _]| {
            sent.multicast_packets
        }),
        Self::file(c"multicast_rcv_packets", |[_, received]| {
            received.multicast_packets
        }),
    ];
    /// It ends in a null pointer, as does the next.
    const LIST: &'static [*const raw::attribute; 9] = &{
        let (mut list, mut index) = ([ptr::null(); 9], 0);
        while index < Self::FILES.len() {
            list[index] = ptr::from_ref(&Self::FILES[index]).cast();
            index += 1;
        }
        list
    };
    const GROUPS: &'static [*const raw::attribute_group; 2] = &[Self::GROUP, ptr::null()];
    const GROUP: &'static raw::attribute_group = &{
        // SAFETY: Zeros are null pointers and absent callbacks.
        let mut group: raw::attribute_group = unsafe { mem::zeroed() };
        group.name = as_char_ptr_in_const_context(c"counters");
        group.__bindgen_anon_2.attrs_const = Self::LIST.as_ptr();
        group
    };

    const fn file(name: &'static CStr, figure: fn([Traffic; 2]) -> u64) -> File {
        // SAFETY: Zeros are null pointers and absent callbacks.
        let mut attribute: raw::ib_port_attribute = unsafe { mem::zeroed() };
        attribute.attr.name = as_char_ptr_in_const_context(name);
        attribute.attr.mode = 0o444;
        attribute.show = Some(Self::show);
        File { attribute, figure }
    }

    /// # Safety
    ///
    /// Only sysfs may call this, for a device of `T` and one of [`Self::FILES`].
    unsafe extern "C" fn show(
        device: *mut raw::ib_device,
        port: u32,
        file: *mut raw::ib_port_attribute,
        page: *mut c_char,
    ) -> isize {
        // SAFETY: Unregistering removes the file first. The attribute starts a `File`, and sysfs passes
        // its page.
        unsafe {
            match Device::<T>::from_raw(device).traffic(port) {
                Ok(both) => emit(page, fmt!("{}", ((*file.cast::<File>()).figure)(both))),
                Err(error) => error.to_errno() as isize,
            }
        }
    }
}

pub(crate) const fn install<T: Driver>(ops: &mut raw::ib_device_ops) {
    if T::HAS_TRAFFIC {
        ops.port_groups = Files::<T>::GROUPS.as_ptr().cast_mut();
    }
}
