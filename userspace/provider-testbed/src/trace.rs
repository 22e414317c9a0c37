// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Single-steps a piece of code, to count its instructions and see its doorbell writes in order.

use std::arch::asm;
use std::cell::Cell;
use std::ffi::{c_int, c_void};

use crate::Bed;

/// The words of the doorbell window that a provider writes.
const WINDOW_WORDS: usize = 0x300 / 8;

/// Fills the window between instructions, so that every write shows.
const UNWRITTEN: u64 = 0xa5a5_a5a5_a5a5_a5a5;

/// What the adapter would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A write to the doorbell window, by the offset and the contents of its 64-bit word.
    Write(usize, u64),
    /// An `sfence`, which sends write-combined data on its way.
    Flush,
}

/// What a piece of code did.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// All instructions.
    pub instructions: usize,
    /// Those that lock a cache line.
    pub locked: usize,
    /// Fences of any kind.
    pub fences: usize,
    /// System calls.
    pub system_calls: usize,
    /// Writes to the window, and flushes.
    pub events: Vec<Event>,
}

impl Trace {
    /// The writes to the window.
    pub fn writes(&self) -> usize {
        self.events
            .iter()
            .filter(|event| **event != Event::Flush)
            .count()
    }

    /// The signal handler must not allocate, so events past the capacity are lost.
    fn note(&mut self, event: Event) {
        if self.events.len() < self.events.capacity() {
            self.events.push(event);
        }
    }

    fn classify(&mut self, code: [u8; 4]) {
        let unprefixed = &code[usize::from(code[0] & 0xf0 == 0x40)..];
        match (code, unprefixed) {
            ([0xf0, ..], _) => self.locked += 1,
            (_, [0x86 | 0x87, operands, ..]) if *operands < 0xc0 => self.locked += 1,
            ([0x0f, 0x05, ..], _) => self.system_calls += 1,
            ([0x0f, 0xae, kind @ (0xe8 | 0xf0 | 0xf8), _], _) => {
                self.fences += 1;
                if kind == 0xf8 {
                    self.note(Event::Flush);
                }
            }
            _ => {}
        }
        self.instructions += 1;
    }
}

thread_local! {
    static ACTIVE: Cell<(*mut Trace, *mut u64)> = const { Cell::new((std::ptr::null_mut(), std::ptr::null_mut())) };
}

/// Runs before each instruction.
unsafe extern "C" fn step(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    let (trace, window) = ACTIVE.get();
    // SAFETY: `stepped` has set both pointers and does not use them meanwhile. The kernel passes
    // the interrupted context, whose instruction is followed by more code.
    unsafe {
        let written = *window.cast::<[u64; WINDOW_WORDS]>() != [UNWRITTEN; WINDOW_WORDS];
        for word in 0..if written { WINDOW_WORDS } else { 0 } {
            let value = window.add(word).replace(UNWRITTEN);
            if value != UNWRITTEN {
                (*trace).note(Event::Write(word * 8, value));
            }
        }
        let next = (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs[libc::REG_RIP as usize];
        (*trace).classify((next as *const [u8; 4]).read());
    }
}

/// Clears the trap flag when it is dropped, so also if the action panics.
struct Stepping;

impl Drop for Stepping {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: It changes only that flag, and leaves the stack as it was.
        unsafe { asm!("pushfq", "and qword ptr [rsp], ~0x100", "popfq") };
    }
}

impl Bed {
    /// Runs `action` one instruction at a time.
    pub fn trace(&self, mut action: impl FnMut()) -> Trace {
        let overhead = self.stepped(&mut || {}).instructions;
        let mut trace = self.stepped(&mut action);
        trace.instructions -= overhead;
        trace
    }

    #[inline(never)]
    fn stepped(&self, action: &mut dyn FnMut()) -> Trace {
        let mut trace = Trace {
            events: Vec::with_capacity(4096),
            ..Trace::default()
        };
        ACTIVE.set((&raw mut trace, self.file));
        let action = std::hint::black_box(action);
        // SAFETY: The window is mapped, and the handler is in place while the trap flag is set.
        unsafe {
            (0..WINDOW_WORDS).for_each(|word| self.file.add(word).write_volatile(UNWRITTEN));
            let handler = libc::sigaction {
                sa_sigaction: step as usize,
                sa_flags: libc::SA_SIGINFO,
                ..std::mem::zeroed()
            };
            assert_eq!(
                libc::sigaction(libc::SIGTRAP, &handler, std::ptr::null_mut()),
                0
            );
            asm!("pushfq", "or qword ptr [rsp], 0x100", "popfq");
        }
        let stepping = Stepping;
        action();
        drop(stepping);
        trace
    }
}
