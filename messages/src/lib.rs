// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The catalogue of every message that the driver, the provider and the tools print.
//!
//! A message starts with its [`Id`]; the text after it is free to change and carries the details.
//! The catalogue holds what the message means and what to do about it. Code names only the id, so
//! the explanations take no room in the kernel module.
//!
//! Ids are only appended: none is removed, renumbered or reused. After adding one, run
//! `make messages` to update `released.txt` and `docs/messages.md`.
//!
//! ```
//! let id = qedr_messages::scripts::STEP_FAILED;
//! assert_eq!(id.to_string(), "QEDR-0901");
//! assert!(qedr_messages::entries().any(|entry| entry.id == id));
//! ```

#![cfg_attr(not(MODULE), no_std)] // Kbuild sets the attribute itself.
#![forbid(unsafe_code)]

use core::{fmt, ops::RangeInclusive};

/// The stable name of a message. It displays as `QEDR-0012`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u16);

impl Id {
    /// The number after `QEDR-`.
    pub const fn number(self) -> u16 {
        self.0
    }
}

impl fmt::Display for Id {
    #[inline]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QEDR-{:04}", self.0)
    }
}

/// What the catalogue knows of one message.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// The message's id.
    pub id: Id,
    /// The name of the id's constant.
    pub name: &'static str,
    /// What happened.
    pub meaning: &'static str,
    /// What to do about it.
    pub remedy: &'static str,
}

/// The messages of one part of the project.
#[derive(Clone, Debug)]
pub struct Component {
    /// The part's name, as a heading.
    pub title: &'static str,
    /// The numbers that are set aside for it.
    pub numbers: RangeInclusive<u16>,
    /// Its messages, by rising id.
    pub entries: &'static [Entry],
}

/// Declares a module's ids and its `COMPONENT`.
macro_rules! catalogue {
    ($title:literal, $numbers:expr;
     $($number:literal $name:ident { meaning: $meaning:literal, remedy: $remedy:literal $(,)? })*
    ) => {
        $(
            #[doc = $meaning]
            pub const $name: crate::Id = crate::Id($number);
        )*

        pub(crate) const COMPONENT: crate::Component = crate::Component {
            title: $title,
            numbers: $numbers,
            entries: &[$(crate::Entry {
                id: $name,
                name: stringify!($name),
                meaning: $meaning,
                remedy: $remedy,
            }),*],
        };
    };
}

pub mod driver;
pub mod provider;
pub mod qedrctl;
pub mod qedsim;
pub mod scripts;

/// The whole catalogue.
pub const COMPONENTS: &[Component] = &[
    driver::COMPONENT,
    provider::COMPONENT,
    qedsim::COMPONENT,
    qedrctl::COMPONENT,
    scripts::COMPONENT,
];

/// Every message, by rising id.
#[inline]
pub fn entries() -> impl Iterator<Item = &'static Entry> {
    COMPONENTS.iter().flat_map(|component| component.entries)
}
