// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs a qedr provider on the host, with its rings and doorbells in plain memory.
//!
//! The provider and libibverbs are the real ones. `kernel.rs` stands in for libibverbs' kernel
//! commands, and the caller plays firmware by writing CQEs. That is enough to time the data path
//! natively, to compare two providers write by write, and to feed one what no adapter would.

#![cfg(target_arch = "x86_64")]

mod batch;
mod cq;
mod kernel;
mod qp;
mod requests;
mod srq;
mod trace;

use std::ffi::{c_int, c_void, CString};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::{ffi::OsStrExt, net::UnixStream};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

pub use batch::Step;
pub use cq::{Cq, Wc};
pub use kernel::Fault;
pub use qp::{Qp, QpOptions};
pub use requests::{Receives, Sends};
pub use srq::Srq;
pub use sys;
pub use trace::{Event, Trace};

/// Where Debian installs the C provider.
pub const LIBQEDR: &str = "/usr/lib/x86_64-linux-gnu/libibverbs/libqedr-rdmav34.so";

/// The `libqedr_rs` that Cargo has built for the running test.
pub fn libqedr_rs() -> PathBuf {
    std::env::current_exe()
        .unwrap()
        .with_file_name("libqedr_rs.so")
}

/// The object that a verb returned, or its `errno`.
fn created<T>(object: *mut T) -> Result<*mut T, c_int> {
    let errno = std::io::Error::last_os_error().raw_os_error().unwrap();
    Some(object).filter(|object| !object.is_null()).ok_or(errno)
}

/// An open context with a protection domain. Nothing of it is ever freed.
pub struct Bed {
    context: *mut sys::ibv_context,
    pd: *mut sys::ibv_pd,
    /// A parent domain with a thread domain, if the provider has those.
    unlocked_pd: *mut sys::ibv_pd,
    /// Our own mapping of the context's file.
    file: *mut u64,
    icids: std::cell::Cell<u16>,
}

impl Bed {
    /// Opens a device of the provider in that shared library, or for an empty name in this program.
    ///
    /// # Safety
    ///
    /// The library must be a qedr provider. The bed is there to try what programs and firmware should
    /// not do, so nothing that is made from it checks these rules, which the caller must keep:
    ///
    /// - Objects are of one bed, and none is destroyed while another uses it.
    /// - Extended polling needs an extended CQ, and `ibv_wr_*` a QP that has those calls. Only the thread
    ///   that has started a batch, or has been handed it, adds to it or ends it.
    /// - Threads take turns at `libqedr`'s CQs, at polling single-threaded ones, and at the QPs of a
    ///   thread domain. No thread looks at a QP's rings while another posts to it.
    /// - A CQE for `libqedr`, which follows its handle as a pointer, is that of an outstanding request.
    pub unsafe fn new(library: impl AsRef<Path>) -> Self {
        /// libibverbs has no file for a device that is not in sysfs, so this supplies one.
        unsafe extern "C" fn with_file(
            device: *mut sys::ibv_device,
            _: c_int,
            data: *mut c_void,
        ) -> *mut sys::verbs_context {
            // SAFETY: `data` is the pair below.
            unsafe {
                let (operations, file) = *data.cast::<(&sys::verbs_device_ops, c_int)>();
                operations.alloc_context.unwrap()(device, file, null_mut())
            }
        }

        let operations =
            kernel::load(&CString::new(library.as_ref().as_os_str().as_bytes()).unwrap());
        // SAFETY: These are the calls that libibverbs and a program would make, on leaked objects.
        unsafe {
            let file = libc::memfd_create(c"uverbs".as_ptr(), libc::MFD_CLOEXEC);
            assert_eq!(libc::ftruncate(file, kernel::FILE_BYTES as i64), 0);
            let mapping = libc::mmap(
                null_mut(),
                kernel::FILE_BYTES,
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_SHARED,
                file,
                0,
            );
            assert_ne!(mapping, libc::MAP_FAILED);

            let device = operations.alloc_device.unwrap()(null_mut());
            (*device).ops = Box::leak(Box::new(sys::verbs_device_ops {
                alloc_context: Some(with_file),
                ..*operations
            }));
            (*device).device.node_type = sys::IBV_NODE_CA;
            let mut data = (operations, file);
            let context = created(sys::verbs_open_device(
                device.cast(),
                (&raw mut data).cast(),
            ))
            .unwrap();
            let mut bed = Self {
                context,
                pd: created(sys::ibv_alloc_pd(context)).unwrap(),
                unlocked_pd: null_mut(),
                file: mapping.cast(),
                icids: 0.into(),
            };
            if let Ok(td) = created(bed.extended().alloc_td.unwrap()(
                context,
                &mut Default::default(),
            )) {
                let mut attributes = sys::ibv_parent_domain_init_attr {
                    pd: bed.pd,
                    td,
                    ..Default::default()
                };
                bed.unlocked_pd =
                    bed.extended().alloc_parent_domain.unwrap()(context, &mut attributes);
            }
            bed
        }
    }

    /// Has the program read an asynchronous event of that type.
    pub fn read_event(&self, event_type: u32) {
        let (reader, mut writer) = UnixStream::pair().unwrap();
        // `struct ib_uverbs_async_event_desc`.
        let message = [0, u64::from(event_type)].map(u64::to_ne_bytes);
        writer.write_all(message.as_flattened()).unwrap();
        // SAFETY: The context is open, and nothing else uses its file of events.
        unsafe {
            (*self.context).async_fd = reader.as_raw_fd();
            assert_eq!(
                sys::ibv_get_async_event(self.context, &mut Default::default()),
                0
            );
            (*self.context).async_fd = -1;
        }
    }

    /// Chooses the icid of the next object. A QP's send queue gets the one after it.
    fn next_icid(&self) -> u16 {
        let icid = self.icids.replace((self.icids.get() + 2) % 4096);
        kernel::NEXT_ICID.set(icid);
        icid
    }

    fn extended(&self) -> &sys::verbs_context {
        // SAFETY: Every context is the last field of a `verbs_context`.
        unsafe {
            &*self
                .context
                .byte_sub(std::mem::offset_of!(sys::verbs_context, context))
                .cast()
        }
    }

    /// The recovery record of the queue with that icid.
    fn record(&self, icid: u16) -> u64 {
        // SAFETY: The key is an offset within the file, all of which is mapped.
        unsafe {
            self.file
                .byte_add(kernel::record_key(icid) as usize)
                .read_volatile()
        }
    }
}
