// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads `tests/bench/shapes.txt`, which explains the fields, and makes the requests of a shape.
//! `tests/bench/shape.h` makes the same ones for the guest.

use testbed::sys::*;

const SHAPES: &str = include_str!("../../../../tests/bench/shapes.txt");

/// The bytes of an SGE.
pub const SIZE: u32 = 64;

/// A random mix draws from the first five.
const OPCODES: [(&str, u32); 8] = [
    ("write", IBV_WR_RDMA_WRITE),
    ("write_imm", IBV_WR_RDMA_WRITE_WITH_IMM),
    ("send", IBV_WR_SEND),
    ("send_imm", IBV_WR_SEND_WITH_IMM),
    ("read", IBV_WR_RDMA_READ),
    ("send_inv", IBV_WR_SEND_WITH_INV),
    ("fetch_add", IBV_WR_ATOMIC_FETCH_AND_ADD),
    ("cmp_swap", IBV_WR_ATOMIC_CMP_AND_SWP),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Send,
    Receive,
    PollSq,
    PollRq,
    PollBoth,
    Arm,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Queue {
    Rc,
    Remote,
    Srq,
    Xrc,
}

pub struct Shape {
    pub verb: Verb,
    pub count: usize,
    pub list: usize,
    signal: usize,
    pub sges: u32,
    pub inline: u32,
    pub qps: usize,
    pub queue: Queue,
    /// Empty for a random mix.
    opcodes: Vec<u32>,
    pub title: String,
}

pub struct Request {
    pub opcode: u32,
    pub flags: u32,
    pub lengths: Vec<u32>,
}

/// Numbers below a bound, from a linear congruential generator.
fn below(seed: &mut u64, bound: u32) -> u32 {
    *seed = seed.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
    (*seed >> 33) as u32 % bound
}

fn named<T: Copy>(table: &[(&str, T)], word: &str) -> T {
    let found = table.iter().find(|(name, _)| *name == word);
    found
        .unwrap_or_else(|| panic!("shapes.txt: unknown word '{word}'"))
        .1
}

impl Shape {
    pub fn all() -> impl Iterator<Item = Self> {
        SHAPES
            .lines()
            .filter(|line| !line.starts_with('#'))
            .map(Self::parse)
    }

    fn parse(line: &str) -> Self {
        let words: Vec<_> = line.split_whitespace().collect();
        let number = |index: usize| words[index].parse::<u32>().expect(line);
        let verbs = [
            ("send", Verb::Send),
            ("receive", Verb::Receive),
            ("poll-sq", Verb::PollSq),
            ("poll-rq", Verb::PollRq),
            ("poll-both", Verb::PollBoth),
            ("arm", Verb::Arm),
        ];
        let queues = [
            ("rc", Queue::Rc),
            ("remote", Queue::Remote),
            ("srq", Queue::Srq),
            ("xrc", Queue::Xrc),
        ];
        let opcodes = words[8].split(',').filter(|word| *word != "random");
        Self {
            verb: named(&verbs, words[0]),
            count: number(1) as usize,
            list: number(2) as usize,
            signal: number(3) as usize,
            sges: number(4),
            inline: number(5),
            qps: number(6) as usize,
            queue: named(&queues, words[7]),
            opcodes: opcodes.map(|word| named(&OPCODES, word)).collect(),
            title: words[9..].join(" "),
        }
    }

    pub fn is_random(&self) -> bool {
        self.opcodes.is_empty()
    }

    /// Whether the measured QP sends.
    pub fn sends(&self) -> bool {
        matches!(self.verb, Verb::Send | Verb::PollSq | Verb::PollBoth)
    }

    /// Whether it receives.
    pub fn receives(&self) -> bool {
        matches!(self.verb, Verb::Receive | Verb::PollRq | Verb::PollBoth)
    }

    /// What the cost of a sample is divided by.
    pub fn operations(&self) -> usize {
        self.count.max(1) << usize::from(self.verb == Verb::PollBoth)
    }

    fn request(&self, index: usize, seed: &mut u64) -> Request {
        let (opcode, sges, mut length, mut inline, signalled);
        if self.is_random() {
            opcode = OPCODES[below(seed, 5) as usize].1;
            sges = 1 + below(seed, self.sges);
            length = 1 + below(seed, self.inline / sges);
            inline = below(seed, 4) == 0;
            inline &= opcode != IBV_WR_RDMA_READ;
            signalled = below(seed, 4) == 0;
        } else {
            (opcode, sges) = (self.opcodes[index % self.opcodes.len()], self.sges);
            inline = self.inline > 0;
            length = if inline { self.inline / sges } else { SIZE };
            signalled = (index + 1) % self.signal == 0;
        }
        if matches!(
            opcode,
            IBV_WR_ATOMIC_FETCH_AND_ADD | IBV_WR_ATOMIC_CMP_AND_SWP
        ) {
            length = 8;
        }
        let signalled = signalled || index + 1 == self.count;
        Request {
            opcode,
            flags: (u32::from(inline) * IBV_SEND_INLINE)
                | (u32::from(signalled) * IBV_SEND_SIGNALED),
            lengths: vec![length; sges as usize],
        }
    }

    /// The requests of a sample, by the post.
    pub fn posts(&self, mut seed: u64) -> Vec<Vec<Request>> {
        let (mut posts, mut first) = (Vec::new(), 0);
        while first < self.count {
            let length = match self.verb {
                Verb::Send | Verb::Receive if self.list == 0 => 1 + below(&mut seed, 8) as usize,
                Verb::Send | Verb::Receive => self.list,
                _ if self.qps > 1 || self.verb == Verb::PollBoth => 1,
                _ => self.count,
            };
            let end = self.count.min(first + length);
            posts.push(
                (first..end)
                    .map(|index| self.request(index, &mut seed))
                    .collect(),
            );
            first = end;
        }
        posts
    }
}
