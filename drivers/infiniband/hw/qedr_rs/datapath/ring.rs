// SPDX-License-Identifier: GPL-2.0

//! The kernel's rings and SGEs, as `hsi` takes them.

use crate::device::Device;
use hsi::{PostError, Shape};
use kernel::{
    prelude::*,
    sync::barrier::{dma_mb, Read},
};

pub(crate) struct WorkRing(pub(crate) qed::WorkRing);

impl WorkRing {
    pub(crate) fn new(device: &Device, shape: Shape) -> Result<Self> {
        let pages = shape.ring_bytes(qed::PAGE_SIZE) / qed::PAGE_SIZE;
        qed::WorkRing::new(device.function.device(), pages).map(Self)
    }
}

impl hsi::WorkRing for WorkRing {
    #[inline]
    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    #[inline]
    fn contiguous(&mut self, offset: usize) -> &mut [u8] {
        self.0.contiguous(offset)
    }
}

pub(super) struct CqRing(pub(super) qed::Ring);

#[derive(Clone, Copy)]
pub(super) struct Cqe<'a>(qed::RingEntry<'a, 4>);

impl hsi::CqRing for CqRing {
    type Cqe<'a> = Cqe<'a>;

    #[inline]
    fn get(&self, index: usize) -> Option<Cqe<'_>> {
        self.0.entry(index).map(Cqe)
    }

    #[inline]
    fn read_barrier() {
        dma_mb(Read);
    }
}

impl hsi::Cqe for Cqe<'_> {
    #[inline]
    fn read(self, word: usize) -> u64 {
        self.0.read(word).unwrap_or(0)
    }

    #[inline]
    fn write(self, word: usize, value: u64) {
        self.0.write(word, value);
    }
}

#[inline]
pub(super) fn sges(sges: &[rdma::wr::Sge]) -> impl ExactSizeIterator<Item = hsi::Sge> + '_ {
    sges.iter()
        .map(|&rdma::wr::Sge { addr, length, lkey }| hsi::Sge { addr, length, lkey })
}

#[inline]
pub(super) fn errno(error: PostError) -> Error {
    match error {
        PostError::Full => ENOMEM,
        PostError::Invalid => EINVAL,
    }
}
