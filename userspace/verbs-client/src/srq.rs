// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Shared receive queues.

use crate::{done, made, offered, qp::with_receives, Context, ObjectId, Span};
use std::{io, rc::Rc};

/// # Invariants
///
/// `raw` is a live SRQ that this value owns.
struct Owned {
    raw: *mut sys::ibv_srq,
    context: Context,
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { sys::ibv_destroy_srq(self.raw) };
    }
}

/// A counted reference to an SRQ.
#[derive(Clone)]
pub struct Srq(Rc<Owned>);

impl Srq {
    /// Creates one for at least `depth` requests of one buffer.
    pub fn new(context: &Context, depth: u32) -> io::Result<Self> {
        let mut init = sys::ibv_srq_init_attr::default();
        (init.attr.max_wr, init.attr.max_sge) = (depth, 1);
        // INVARIANT: It is new.
        Ok(Self(Rc::new(Owned {
            // SAFETY: The domain is live.
            raw: made(unsafe { sys::ibv_create_srq(context.pd(), &mut init) })?,
            context: context.clone(),
        })))
    }

    pub(crate) fn raw(&self) -> *mut sys::ibv_srq {
        self.0.raw
    }

    /// What events call it.
    pub fn id(&self) -> ObjectId {
        ObjectId(self.0.raw.addr())
    }

    /// Asks for an event when fewer than `limit` requests remain.
    pub fn arm(&self, limit: u32) -> io::Result<()> {
        let mut attributes = sys::ibv_srq_attr {
            srq_limit: limit,
            ..Default::default()
        };
        // SAFETY: The SRQ is live.
        done(unsafe { sys::ibv_modify_srq(self.0.raw, &mut attributes, sys::IBV_SRQ_LIMIT as i32) })
    }

    /// Posts ids with their buffers, as one list.
    pub fn receive(&self, requests: impl IntoIterator<Item = (u64, Span)>) -> io::Result<()> {
        let post = offered(self.0.context.operations().post_srq_recv)?;
        // SAFETY: The SRQ is live, and the list is valid during the call.
        with_receives(requests, |first, refused| unsafe {
            post(self.0.raw, first, refused)
        })
    }
}
