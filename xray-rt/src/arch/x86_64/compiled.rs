//! The compiler's sleds, which have 11 bytes and are aligned to 2.
//!
//! ```text
//!                 off                    on
//! entry, tail     jmp +9; 9 of nop       call trampoline; test eax, function id; nop
//! exit            ret; 10 of nop         call trampoline; test eax, function id; ret
//! ```
//!
//! Only the first two bytes ever change under a running thread, by one store. The other nine are
//! written once, while no thread can reach them, and stay for a thread that is in the trampoline.
//!
//! The `test` only carries the id. A `push` would make the function's unwind table wrong for one
//! instruction, and crash a profiler that takes backtraces in a signal handler.

use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use xray_fmt::{FunctionId, SledRole};

use super::code::CALL;
use super::{tail_call, trampoline};
use crate::probe;

const SIZE: usize = 11;
const TEST_EAX: u8 = 0xA9;
const RET: u8 = 0xC3;
const NOP: u8 = 0x90;
const JUMP_OVER: [u8; 2] = [0xEB, 9];

pub struct CompiledSled {
    pub address: usize,
    on: [u8; SIZE],
}

impl CompiledSled {
    pub const SIZE: usize = SIZE;

    pub fn new(address: usize, function: FunctionId, role: SledRole) -> Self {
        let (trampoline, last): (unsafe extern "C" fn(), _) = match role {
            SledRole::Entry => (trampoline::compiled_entry, NOP),
            SledRole::Exit => (trampoline::compiled_exit, RET),
            SledRole::Tail => (tail_call::report_jump, NOP),
            SledRole::TailToLibrary => (tail_call::call_library, NOP),
        };
        let [a, b, c, d] = function.get().to_le_bytes();
        let [e, f, g, h] = ((trampoline as usize).wrapping_sub(address + 5) as u32).to_le_bytes();
        Self { address, on: [CALL, e, f, g, h, TEST_EAX, a, b, c, d, last] }
    }

    /// Writes all but the first two bytes, if the sled is off and lacks them, and then returns true.
    /// The cores must be synchronised between that and [`CompiledSled::set`].
    ///
    /// # Safety
    ///
    /// The sled's pages must be writable, and no other thread may be writing to them.
    #[inline]
    pub unsafe fn prepare(&self) -> bool {
        let bytes = std::ptr::with_exposed_provenance_mut::<[u8; SIZE]>(self.address);
        // SAFETY: no thread runs those nine bytes of a sled that is off; the caller vouches for the rest.
        unsafe {
            let found = bytes.read();
            let is_new = self.is_off([found[0], found[1]]) && found[2..] != self.on[2..];
            if is_new {
                bytes.cast::<u8>().add(2).copy_from_nonoverlapping(self.on[2..].as_ptr(), SIZE - 2);
            }
            is_new
        }
    }

    /// Turns the sled on or off. Returns false, and writes nothing, if it is neither.
    ///
    /// # Safety
    ///
    /// As for [`CompiledSled::prepare`], which must come before the sled is turned on.
    #[inline]
    pub unsafe fn set(&self, patched: bool) -> bool {
        // SAFETY: the compiler aligns each sled to 2; the caller vouches for the rest.
        let head =
            unsafe { AtomicU16::from_ptr(std::ptr::with_exposed_provenance_mut(self.address)) };
        let (found, on) = (head.load(Relaxed).to_le_bytes(), [self.on[0], self.on[1]]);
        let off = if self.on[SIZE - 1] == RET { [RET, NOP] } else { JUMP_OVER };
        let (is_on, is_off) = (found == on, self.is_off(found));
        if patched && is_off || !patched && is_on {
            head.store(u16::from_le_bytes(if patched { on } else { off }), Relaxed);
        }
        is_on || is_off
    }

    fn is_off(&self, head: [u8; 2]) -> bool {
        if self.on[SIZE - 1] == RET { head[0] == RET } else { head == JUMP_OVER }
    }
}

// `cargo xray` links with `--wrap`, which sends each panic through here. In other programs nothing
// refers to this.
std::arch::global_asm!(
    ".ifndef __wrap__Unwind_RaiseException",
    ".pushsection .text.xray_before_unwinding, \"ax\", @progbits",
    ".weak __wrap__Unwind_RaiseException, __real__Unwind_RaiseException",
    ".hidden __wrap__Unwind_RaiseException",
    ".type __wrap__Unwind_RaiseException, @function",
    "__wrap__Unwind_RaiseException:",
    ".cfi_startproc",
    "push rdi",
    ".cfi_adjust_cfa_offset 8",
    "call [rip + {before}@GOTPCREL]",
    "pop rdi",
    ".cfi_adjust_cfa_offset -8",
    "jmp [rip + __real__Unwind_RaiseException@GOTPCREL]",
    ".cfi_endproc",
    ".popsection",
    ".endif",
    before = sym probe::compiled::before_unwinding,
);
