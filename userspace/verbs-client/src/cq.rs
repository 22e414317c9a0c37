// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Completion queues.

use crate::{done, is_readable, made, offered, Context, ObjectId};
use std::{ffi::CStr, fmt, io, ptr, rc::Rc, time::Duration};

/// An `enum ibv_wc_status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(u32);

#[allow(missing_docs)]
impl Status {
    pub const SUCCESS: Self = Self(sys::IBV_WC_SUCCESS);
    pub const FLUSHED: Self = Self(sys::IBV_WC_WR_FLUSH_ERR);
    pub const TOO_LONG: Self = Self(sys::IBV_WC_LOC_LEN_ERR);
    pub const REMOTE_INVALID_REQUEST: Self = Self(sys::IBV_WC_REM_INV_REQ_ERR);
    pub const REMOTE_ACCESS: Self = Self(sys::IBV_WC_REM_ACCESS_ERR);
    pub const NO_ANSWER: Self = Self(sys::IBV_WC_RETRY_EXC_ERR);
    pub const NOT_READY: Self = Self(sys::IBV_WC_RNR_RETRY_EXC_ERR);
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: The library has a static string for every number.
        let text = unsafe { CStr::from_ptr(sys::ibv_wc_status_str(self.0)) };
        f.write_str(&text.to_string_lossy())
    }
}

/// How a request ended.
#[derive(Clone, Copy, Debug)]
pub struct Completion {
    /// The request's id.
    pub id: u64,
    /// Its outcome.
    pub status: Status,
    /// The immediate that a message brought.
    pub immediate: Option<u32>,
}

/// # Invariants
///
/// `channel` is live, and `raw` is null or a CQ on it. This value owns both.
struct Owned {
    raw: *mut sys::ibv_cq,
    channel: *mut sys::ibv_comp_channel,
    context: Context,
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: By the type invariant. A channel that is still in use is not freed.
        unsafe {
            if !self.raw.is_null() {
                sys::ibv_destroy_cq(self.raw);
            }
            sys::ibv_destroy_comp_channel(self.channel);
        }
    }
}

/// A counted reference to a CQ with a channel of its own.
#[derive(Clone)]
pub struct Cq(Rc<Owned>);

impl Cq {
    /// Creates one that holds at least so many `entries`.
    pub fn new(context: &Context, entries: u16) -> io::Result<Self> {
        // INVARIANT: Both are new.
        let mut owned = Owned {
            raw: ptr::null_mut(),
            // SAFETY: The context is open.
            channel: made(unsafe { sys::ibv_create_comp_channel(context.raw()) })?,
            context: context.clone(),
        };
        // SAFETY: As above, and the channel is one of its own.
        owned.raw = made(unsafe {
            sys::ibv_create_cq(
                context.raw(),
                entries.into(),
                ptr::null_mut(),
                owned.channel,
                0,
            )
        })?;
        Ok(Self(Rc::new(owned)))
    }

    pub(crate) fn raw(&self) -> *mut sys::ibv_cq {
        self.0.raw
    }

    /// What events call it.
    pub fn id(&self) -> ObjectId {
        ObjectId(self.0.raw.addr())
    }

    /// The entries that it is said to hold.
    pub fn capacity(&self) -> u32 {
        // SAFETY: The CQ is live.
        unsafe { (*self.0.raw).cqe as u32 }
    }

    /// Takes the next completion, if there is one.
    pub fn poll(&self) -> io::Result<Option<Completion>> {
        let poll = offered(self.0.context.operations().poll_cq)?;
        let mut entry = sys::ibv_wc::default();
        // SAFETY: The CQ is live, and there is room for one entry. Its union is of two integers.
        let (count, immediate) = unsafe {
            (
                poll(self.0.raw, 1, &mut entry),
                entry.__bindgen_anon_1.imm_data,
            )
        };
        if count < 0 {
            return Err(io::Error::other("the CQ cannot be polled"));
        }
        Ok((count > 0).then_some(Completion {
            id: entry.wr_id,
            status: Status(entry.status),
            immediate: (entry.wc_flags & sys::IBV_WC_WITH_IMM != 0).then_some(immediate),
        }))
    }

    /// Asks for a notification of the next entry, or of the next solicited one.
    pub fn arm(&self, solicited: bool) -> io::Result<()> {
        let arm = offered(self.0.context.operations().req_notify_cq)?;
        // SAFETY: The CQ is live.
        done(unsafe { arm(self.0.raw, solicited.into()) })
    }

    /// Waits for a notification, and says whether one came.
    pub fn is_notified(&self, patience: Duration) -> io::Result<bool> {
        let (mut cq, mut cookie) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: The channel is live, and has only our CQ.
        unsafe {
            if !is_readable((*self.0.channel).fd, patience) {
                return Ok(false);
            }
            done(sys::ibv_get_cq_event(self.0.channel, &mut cq, &mut cookie))?;
            sys::ibv_ack_cq_events(cq, 1);
        }
        Ok(true)
    }
}
