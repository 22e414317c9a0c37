// SPDX-License-Identifier: GPL-2.0 OR MIT

//! PCI configuration space.

use crate::Region;

/// The number of MSI-X vectors: one for the slow path, and four each for Ethernet and RDMA.
pub const VECTORS: usize = 9;

const SIZE: usize = Region::Config.size() as usize;
const POWER: usize = 0x40;
const EXPRESS: usize = 0x70;
const MSIX: usize = 0xb0;

pub(crate) struct ConfigSpace {
    bytes: Box<[u8; SIZE]>,
    writable: Box<[u8; SIZE]>,
}

impl ConfigSpace {
    pub fn new(atomics: bool) -> Self {
        const MEMORY_64_PREFETCHABLE: u32 = 0xc;
        const ATOMIC_REQUESTER: u32 = 0x40;
        let bar_mask = |region: Region| !(region.size() as u32 - 1);
        // Offset, value, and the bits that can be written.
        let words = [
            (0x00, 0x8070_1077, 0),      // QLogic QL41000
            (0x04, 0x0010_0000, 0x0546), // command; has capabilities
            (0x08, 0x0200_0002, 0),      // Ethernet controller, revision 2
            (0x0c, 0, 0xff),             // cache line size
            (0x10, MEMORY_64_PREFETCHABLE, bar_mask(Region::Registers)),
            (0x14, 0, !0),
            (0x18, MEMORY_64_PREFETCHABLE, bar_mask(Region::Doorbells)),
            (0x1c, 0, !0),
            (0x20, MEMORY_64_PREFETCHABLE, bar_mask(Region::Msix)),
            (0x24, 0, !0),
            (0x2c, 0x0001_1077, 0), // subsystem
            (0x34, POWER as u32, 0),
            (0x3c, 0, 0xff), // no interrupt pin
            (POWER, 0x0003_0001 | ((EXPRESS as u32) << 8), 0),
            (POWER + 0x04, 0x8, 0x3), // power state; keeps its settings
            (EXPRESS, 0x0002_0010 | ((MSIX as u32) << 8), 0),
            (EXPRESS + 0x04, 0x8002, 0),      // payloads of 512 bytes
            (EXPRESS + 0x08, 0x2810, 0x7fff), // device control
            (EXPRESS + 0x0c, 0x83, 0),        // 8 lanes at 8 GT/s
            (EXPRESS + 0x10, 0x83 << 16, 0xcb),
            (
                EXPRESS + 0x28,
                if atomics { ATOMIC_REQUESTER } else { 0 },
                0x45f,
            ),
            (EXPRESS + 0x2c, 0xe, 0), // link speeds
            (MSIX, 0x11 | ((VECTORS as u32 - 1) << 16), 0xc000 << 16),
            (MSIX + 0x04, 4, 0),      // the table starts BAR 4
            (MSIX + 0x08, 0x1004, 0), // the pending bits are a page on
        ];
        let mut space = Self {
            bytes: Box::new([0; SIZE]),
            writable: Box::new([0; SIZE]),
        };
        for (offset, value, mask) in words {
            space.bytes[offset..][..4].copy_from_slice(&u32::to_le_bytes(value));
            space.writable[offset..][..4].copy_from_slice(&u32::to_le_bytes(mask));
        }
        space
    }

    pub fn is_bus_master(&self) -> bool {
        self.bytes[0x04] & 0x4 != 0
    }

    pub fn read(&self, offset: usize, data: &mut [u8]) {
        data.copy_from_slice(&self.bytes[offset..][..data.len()]);
    }

    pub fn write(&mut self, offset: usize, data: &[u8]) {
        for (at, new) in (offset..).zip(data) {
            self.bytes[at] ^= (self.bytes[at] ^ new) & self.writable[at];
        }
    }
}
