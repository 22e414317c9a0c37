// SPDX-License-Identifier: GPL-2.0

//! Protection and XRC domains. They are only numbers, and cost no ramrod.

use crate::{
    function::Function,
    id::{PdId, XrcdId},
    quirks::id_limits::IdMap,
};
use kernel::prelude::*;

macro_rules! domain {
    ($what:literal, $name:ident, $id:ident, $allocate:ident, $free:ident) => {
        #[doc = concat!("Owns the number of ", $what, ".")]
        pub struct $name {
            id: $id,
            function: Function,
        }

        impl $name {
            /// Takes a free number, or fails with `ENOMEM`.
            pub fn new(function: &Function) -> Result<Self> {
                let qed = function.qed();
                let id = function.id_limits().alloc(IdMap::$name, || {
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
                if self.function.leaked_ids().contains(self.id) {
                    return;
                }
                let qed = self.function.qed();
                // SAFETY: `function` keeps `qed` valid.
                unsafe { call!(qed.rdma, $free(qed.context, self.id.0)) };
                self.function.id_limits().freed(IdMap::$name);
            }
        }
    };
}

domain!(
    "a protection domain",
    Pd,
    PdId,
    rdma_alloc_pd,
    rdma_dealloc_pd
);
domain!(
    "an XRC domain",
    Xrcd,
    XrcdId,
    rdma_alloc_xrcd,
    rdma_dealloc_xrcd
);
