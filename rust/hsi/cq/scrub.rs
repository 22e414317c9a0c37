// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Removing the entries of a queue that is reset or destroyed.

use super::{poll::shared_owner, CompletionQueue, Owner, Owners};
use crate::cqe::{Kind, Tail};
use crate::{CqRing, Handle, Key};

/// Whose entries are to go.
#[derive(Clone, Copy, Debug)]
pub enum Departed {
    /// Those that lead to this key of the CQ's table. The other half of a handle is a key of
    /// another CQ, so a whole handle does not tell QPs apart.
    Queue(Key),
    /// Those of the XRC SRQ with this id.
    XrcSrq(u16),
}

impl Departed {
    #[inline]
    fn owns(self, tail: Tail, handle: Handle) -> bool {
        match self {
            Self::Queue(key) => match tail.kind() {
                Kind::Send => handle.send == key,
                Kind::Receive | Kind::Shared => handle.receive == key,
                Kind::Xrc => false,
            },
            Self::XrcSrq(id) => tail.kind() == Kind::Xrc && tail.count_or_srq() == id,
        }
    }
}

impl<R: CqRing> CompletionQueue<R> {
    /// Removes the entries of `departed`, closes up the others in their order, and rings the
    /// doorbell. An SRQ gets back the places of its removed entries.
    ///
    /// Call it once firmware has stopped the queue, and while `owners` still finds it.
    pub fn scrub(&mut self, owners: &impl Owners, departed: Departed) {
        let entries = self.ring.entries();
        // The index and the toggle of the entry that is `offset` after the current one.
        let place = |offset: usize| {
            let index = (self.index as usize).wrapping_add(offset);
            index
                .checked_sub(entries)
                .map_or((index, self.toggle), |index| {
                    (index, self.toggle.inverted())
                })
        };
        let waiting = (0..entries)
            .map(place)
            .take_while(|&(index, toggle)| self.valid(index, toggle).is_some())
            .count();
        self.ring.read_barrier();

        // Firmware goes on writing after the newest entry, so the survivors move towards it.
        let mut removed = 0usize;
        for offset in (0..waiting).rev() {
            let [first, handle, data, tail] = self.entry(place(offset).0);
            if departed.owns(Tail(tail), handle.into()) {
                if let Some(owner) = shared_owner(owners, Tail(tail), handle.into()) {
                    if owner.shared().is_some_and(|srq| srq.retire()) {
                        owner.discard_shared(first);
                    }
                }
                removed = removed.wrapping_add(1);
            } else if removed != 0 {
                let (index, toggle) = place(offset.wrapping_add(removed));
                self.ring.write(
                    index,
                    [first, handle, data, Tail(tail).with_toggle(toggle).0],
                );
            }
        }
        if removed != 0 {
            (0..removed).for_each(|_| self.consume(owners));
            self.report(owners);
        }
    }
}
