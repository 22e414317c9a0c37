// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The types that a field can have.

use std::{fmt, net::Ipv6Addr, ops::Range};

/// A field that fills `size_of::<Self>()` whole bytes.
pub(super) trait Value: Copy {
    fn get(bytes: &[u8]) -> Self;
    fn put(self, bytes: &mut [u8]);
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Value for $type {
            fn get(bytes: &[u8]) -> Self {
                Self::from_le_bytes(std::array::from_fn(|i| bytes[i]))
            }

            fn put(self, bytes: &mut [u8]) {
                bytes[..size_of::<Self>()].copy_from_slice(&self.to_le_bytes());
            }
        }

        impl Bits for $type {
            fn from_bits(bits: u32) -> Self {
                bits as Self
            }
        }
    )*};
}
integers!(u8, u16, u32, u64);

/// A field that is part of a word.
pub(super) trait Bits {
    fn from_bits(bits: u32) -> Self;
}

impl Bits for bool {
    fn from_bits(bits: u32) -> Self {
        bits != 0
    }
}

pub(super) fn get_bits<T: Bits>(bytes: &[u8], bits: Range<usize>) -> T {
    let used = bytes[..bits.end.div_ceil(8)].iter().rev();
    let word = used.fold(0, |word, &byte| (word << 8) | u32::from(byte));
    T::from_bits((word >> bits.start) & (u32::MAX >> (32 - bits.len())))
}

pub(super) fn put_bits(bytes: &mut [u8], bits: Range<usize>, value: u32) {
    let word = (value & (u32::MAX >> (32 - bits.len()))) << bits.start;
    for (byte, new) in bytes.iter_mut().zip(word.to_le_bytes()) {
        *byte |= new;
    }
}

/// An address or a handle. The trace shows these, and nothing else, with `0x`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Hex(pub u64);

impl Value for Hex {
    fn get(bytes: &[u8]) -> Self {
        Self(u64::get(bytes))
    }

    fn put(self, bytes: &mut [u8]) {
        self.0.put(bytes);
    }
}

impl fmt::Display for Hex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// An Ethernet address, in wire order. Firmware holds it as three 16-bit numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Mac(pub [u8; 6]);

/// An Ethernet address, in wire order, that firmware holds as one 48-bit number.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ReversedMac(pub [u8; 6]);

impl Value for ReversedMac {
    fn get(bytes: &[u8]) -> Self {
        Self(std::array::from_fn(|i| bytes[5 - i]))
    }

    fn put(mut self, bytes: &mut [u8]) {
        self.0.reverse();
        bytes[..6].copy_from_slice(&self.0);
    }
}

impl fmt::Display for ReversedMac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Mac(self.0).fmt(f)
    }
}

/// A GID, in wire order; an IPv4 address is its last four bytes, after zeros. Firmware holds it as
/// four 32-bit numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Gid(pub [u8; 16]);

macro_rules! swapped_words {
    ($($type:ident: $word:literal),*) => {$(
        impl Value for $type {
            fn get(bytes: &[u8]) -> Self {
                Self(std::array::from_fn(|i| bytes[i ^ ($word - 1)]))
            }

            fn put(self, bytes: &mut [u8]) {
                for (i, byte) in self.0.into_iter().enumerate() {
                    bytes[i ^ ($word - 1)] = byte;
                }
            }
        }
    )*};
}
swapped_words!(Mac: 2, Gid: 4);

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ipv6Addr::from(self.0).fmt(f)
    }
}
