// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lists of work requests that own what they point to.

use std::sync::LazyLock;

use crate::batch::{builder, Builder};

/// Room for a buffer of any length, so that one which is too long for inline data is still readable. Its
/// first bytes count up, with a period that is no multiple of a word, and the rest take no memory.
static DATA: LazyLock<&[u8]> = LazyLock::new(|| {
    const BYTES: usize = (1 << 32) + (1 << 20);
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: The mapping is new, zeroed, and never unmapped.
    let data = unsafe {
        let start = libc::mmap(std::ptr::null_mut(), BYTES, protection, flags, -1, 0);
        assert_ne!(start, libc::MAP_FAILED);
        std::slice::from_raw_parts_mut(start.cast::<u8>(), BYTES)
    };
    for (index, byte) in data[..1024].iter_mut().enumerate() {
        *byte = (index % 251 + 1) as u8;
    }
    data
});

/// Buffers of those lengths, at different offsets in [`DATA`].
fn sges(lengths: &[u32]) -> Vec<sys::ibv_sge> {
    let sge = |(index, &length): (usize, &u32)| sys::ibv_sge {
        addr: DATA[index * 7..][..length as usize].as_ptr() as u64,
        length,
        lkey: 0x100 + index as u32,
    };
    lengths.iter().enumerate().map(sge).collect()
}

/// The same buffers, as `ibv_wr_set_inline_data_list` takes them.
fn pieces(sges: &[sys::ibv_sge]) -> Vec<sys::ibv_data_buf> {
    let piece = |sge: &sys::ibv_sge| sys::ibv_data_buf {
        addr: sge.addr as *mut _,
        length: sge.length as usize,
    };
    sges.iter().map(piece).collect()
}

/// Sends, whose ids count from zero.
pub struct Sends {
    pub(crate) list: Vec<sys::ibv_send_wr>,
    /// The buffers of each request, in both forms.
    pub(crate) buffers: Vec<(Vec<sys::ibv_sge>, Vec<sys::ibv_data_buf>)>,
    pub(crate) builder: Builder,
}

impl Sends {
    /// `count` equal requests with buffers of `lengths`, and with something in every operand.
    pub fn new(count: usize, opcode: u32, flags: u32, lengths: &[u32]) -> Self {
        Self::mixed(std::iter::repeat_n((opcode, flags, lengths), count))
    }

    /// A request for each opcode, flags and lengths of buffers.
    pub fn mixed<'a>(requests: impl IntoIterator<Item = (u32, u32, &'a [u32])>) -> Self {
        let mut wr = sys::ibv_send_wr::default();
        wr.__bindgen_anon_1.imm_data = 0x0102_0304;
        wr.qp_type.xrc.remote_srqn = 0x51_5253;
        wr.wr.atomic = sys::ibv_send_wr__bindgen_ty_2__bindgen_ty_2 {
            remote_addr: 0x1112_1314_1516_1718,
            compare_add: 0x2122_2324_2526_2728,
            swap: 0x3132_3334_3536_3738,
            rkey: 0x4142_4344,
        };
        let (mut list, mut buffers) = (Vec::new(), Vec::new());
        for (opcode, send_flags, lengths) in requests {
            let mut sges = sges(lengths);
            let pieces = pieces(&sges);
            list.push(sys::ibv_send_wr {
                wr_id: list.len() as u64,
                opcode,
                send_flags,
                sg_list: sges.as_mut_ptr(),
                num_sge: sges.len() as i32,
                ..wr
            });
            buffers.push((sges, pieces));
        }
        assert!(!list.is_empty());
        (1..list.len()).for_each(|index| list[index - 1].next = &raw mut list[index]);
        Self {
            builder: builder(&list),
            list,
            buffers,
        }
    }

    /// Has the ids count from `first`.
    pub fn numbered(mut self, first: u64) -> Self {
        self.list.iter_mut().for_each(|wr| wr.wr_id += first);
        self
    }

    /// Changes the opcode of one request.
    pub fn set_opcode(&mut self, index: usize, opcode: u32) {
        assert_ne!(opcode, sys::IBV_WR_BIND_MW, "there is no window");
        self.list[index].opcode = opcode;
        self.builder = builder(&self.list);
    }
}

/// Equal receives, whose ids count from zero.
pub struct Receives {
    pub(crate) list: Vec<sys::ibv_recv_wr>,
    _sges: Vec<sys::ibv_sge>,
}

impl Receives {
    /// `count` requests with buffers of `lengths`.
    pub fn new(count: usize, lengths: &[u32]) -> Self {
        let mut sges = sges(lengths);
        let wr = sys::ibv_recv_wr {
            sg_list: sges.as_mut_ptr(),
            num_sge: sges.len() as i32,
            ..Default::default()
        };
        let mut list: Vec<_> = (0..count as u64)
            .map(|wr_id| sys::ibv_recv_wr { wr_id, ..wr })
            .collect();
        assert!(!list.is_empty());
        (1..count).for_each(|index| list[index - 1].next = &raw mut list[index]);
        Self { list, _sges: sges }
    }
}
