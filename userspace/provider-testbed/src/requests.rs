// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lists of work requests that own what they point to.

/// The longest buffer whose contents exist, for inline data.
const DATA_BYTES: usize = 1024;

/// Bytes that count up, with a period that is no multiple of a word.
static DATA: [u8; DATA_BYTES] = {
    let mut data = [0; DATA_BYTES];
    let mut index = 0;
    while index < DATA_BYTES {
        data[index] = (index % 251 + 1) as u8;
        index += 1;
    }
    data
};

/// Buffers of those lengths, at different offsets in [`DATA`].
fn sges(lengths: &[u32]) -> Vec<sys::ibv_sge> {
    let sge = |(index, &length): (usize, &u32)| sys::ibv_sge {
        addr: DATA[index * 7..].as_ptr() as u64,
        length,
        lkey: 0x100 + index as u32,
    };
    lengths.iter().enumerate().map(sge).collect()
}

/// Equal sends, whose ids count from zero.
pub struct Sends {
    pub(crate) list: Vec<sys::ibv_send_wr>,
    pub(crate) sges: Vec<sys::ibv_sge>,
}

impl Sends {
    /// `count` requests with buffers of `lengths`, and with something in every operand.
    pub fn new(count: usize, opcode: u32, flags: u32, lengths: &[u32]) -> Self {
        let mut sges = sges(lengths);
        let mut wr = sys::ibv_send_wr {
            opcode,
            send_flags: flags,
            sg_list: sges.as_mut_ptr(),
            num_sge: sges.len() as i32,
            ..Default::default()
        };
        wr.__bindgen_anon_1.imm_data = 0x0102_0304;
        wr.qp_type.xrc.remote_srqn = 0x51_5253;
        wr.wr.atomic = sys::ibv_send_wr__bindgen_ty_2__bindgen_ty_2 {
            remote_addr: 0x1112_1314_1516_1718,
            compare_add: 0x2122_2324_2526_2728,
            swap: 0x3132_3334_3536_3738,
            rkey: 0x4142_4344,
        };
        let mut list: Vec<_> = (0..count as u64)
            .map(|wr_id| sys::ibv_send_wr { wr_id, ..wr })
            .collect();
        (1..count).for_each(|index| list[index - 1].next = &raw mut list[index]);
        Self { list, sges }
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
        (1..count).for_each(|index| list[index - 1].next = &raw mut list[index]);
        Self { list, _sges: sges }
    }
}
