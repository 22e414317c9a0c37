// SPDX-License-Identifier: GPL-2.0

//! Protection and XRC domains. They are only numbers, and cost no command.

use crate::Function;
use kernel::prelude::*;

macro_rules! domain {
    ($what:literal, $name:ident, $id:ident, $supply:ident, $allocate:ident, $free:ident) => {
        #[doc = concat!("The number of ", $what, ".")]
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        pub struct $id(pub(crate) u16);

        impl From<$id> for u32 {
            fn from(id: $id) -> u32 {
                id.0.into()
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
                let id = function.supplies().$supply.take(|| {
                    let mut id = 0;
                    // SAFETY: `function` keeps `qed` valid.
                    let status = unsafe { call!(qed.rdma, $allocate(qed.context, &mut id)) };
                    (status, id)
                })?;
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
                if self.function.tainted().has(self.id) {
                    return;
                }
                let qed = self.function.qed();
                // SAFETY: `function` keeps `qed` valid.
                unsafe { call!(qed.rdma, $free(qed.context, self.id.0)) };
                self.function.supplies().$supply.give_back();
            }
        }
    };
}

domain!(
    "a protection domain",
    Pd,
    PdId,
    pds,
    rdma_alloc_pd,
    rdma_dealloc_pd
);
domain!(
    "an XRC domain",
    Xrcd,
    XrcdId,
    xrcds,
    rdma_alloc_xrcd,
    rdma_dealloc_xrcd
);
