// SPDX-License-Identifier: GPL-2.0

//! The numbers by which firmware objects refer to each other.

/// The number of a protection domain.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct PdId(pub(crate) u16);

/// The number of an XRC domain.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct XrcdId(pub(crate) u16);

/// The number by which doorbells and other objects name a CQ: its icid.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct CqId(pub(crate) u16);

/// The number by which events, QPs and XRC senders name an SRQ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SrqId(pub(crate) u16);

macro_rules! impl_into_integer {
    ($($id:ty => $integer:ty),*) => {$(
        impl From<$id> for $integer {
            fn from(id: $id) -> Self {
                id.0.into()
            }
        }
    )*};
}

impl_into_integer!(PdId => u32, XrcdId => u32, CqId => u16, SrqId => u16);
