// SPDX-License-Identifier: GPL-2.0

//! Protection and XRC domains. They are only numbers, and cost no command.

use crate::Function;
use kernel::{bitmap::BitmapVec, prelude::*};

/// A protection or an XRC domain.
#[derive(Clone, Copy)]
pub(crate) struct Domain(usize);

/// The domains of objects whose end firmware has not confirmed. Their numbers are not given out
/// again, because the next owner could use those objects.
pub(crate) struct Tainted(BitmapVec);

impl Tainted {
    /// The numbers of each kind of domain.
    const NUMBERS: usize = 1 << u16::BITS;

    pub(crate) fn new() -> Result<Self> {
        Ok(Self(BitmapVec::new(2 * Self::NUMBERS, GFP_KERNEL)?))
    }

    pub(crate) fn add(&self, domain: Domain) {
        self.0.set_bit_atomic(domain.0);
    }

    fn has(&self, domain: Domain) -> bool {
        self.0.next_bit(domain.0) == Some(domain.0)
    }
}

macro_rules! domain {
    ($what:literal, $name:ident, $id:ident, $kind:literal, $supply:ident, $allocate:ident, $free:ident) => {
        #[doc = concat!("The number of ", $what, ".")]
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        pub struct $id(pub(crate) u16);

        impl From<$id> for u32 {
            fn from(id: $id) -> u32 {
                id.0.into()
            }
        }

        impl From<$id> for Domain {
            fn from(id: $id) -> Self {
                Self((usize::from(id.0) << 1) | $kind)
            }
        }

        #[doc = concat!("Owns the number of ", $what, ".")]
        pub struct $name {
            id: $id,
            function: Function,
        }

        impl $name {
            /// Takes a free number, or fails with `ENOMEM`.
            pub fn new(function: &Function) -> Result<Self> {
                let qed = function.qed();
                let mut id = 0;
                // SAFETY: `function` keeps `qed` valid.
                let allocate = || unsafe { call!(qed.rdma, $allocate(qed.context, &mut id)) };
                function.supplies().$supply.take(allocate)?;
                Ok(Self {
                    id: $id(id),
                    function: function.clone(),
                })
            }

            /// The number.
            pub fn id(&self) -> $id {
                self.id
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                if self.function.tainted().has(self.id.into()) {
                    return;
                }
                let qed = self.function.qed();
                let _always_ok = self.function.supplies().$supply.give_back(|| {
                    // SAFETY: `function` keeps `qed` valid.
                    unsafe { call!(qed.rdma, $free(qed.context, self.id.0)) };
                    Ok(())
                });
            }
        }
    };
}

domain!(
    "a protection domain",
    Pd,
    PdId,
    0,
    pds,
    rdma_alloc_pd,
    rdma_dealloc_pd
);
domain!(
    "an XRC domain",
    Xrcd,
    XrcdId,
    1,
    xrcds,
    rdma_alloc_xrcd,
    rdma_dealloc_xrcd
);
