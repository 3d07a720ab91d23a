//! The machine code that is written at run time.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use xray_fmt::FunctionId;

use super::sled::SLED_SIZE;
use super::trampoline;

/// What each sled reserves in `__sled!`.
pub const STUB_SIZE: usize = 32;

pub(super) const CALL: u8 = 0xE8;
const JMP: u8 = 0xE9;
const PUSH: u8 = 0x68;
const INT3: u8 = 0xCC;

/// Which end of a call a sled is at.
#[derive(Clone, Copy)]
pub enum Edge {
    Entry,
    Exit,
}

/// The jump that a sled becomes when it is patched.
pub struct Jump {
    /// The sled's address.
    pub sled: usize,
    instruction: Instruction,
}

impl Jump {
    pub fn new(sled: usize, destination: usize) -> Self {
        Self { sled, instruction: Instruction::jump(sled, destination) }
    }

    /// Writes the jump or the nop. Returns false, and writes nothing, if the sled is neither.
    ///
    /// A sled lies within one aligned word, and is changed by one store of that word, so a running
    /// thread fetches either the whole nop or the whole jump.
    ///
    /// # Safety
    ///
    /// The sled's page must be writable, and no other thread may be writing to it.
    #[inline]
    pub unsafe fn set(&self, patched: bool) -> bool {
        let (offset, word) = (self.sled % 8, self.sled & !7);
        // SAFETY: the word is aligned and is in the sled's page; the caller vouches for the rest.
        let word = unsafe { AtomicU64::from_ptr(std::ptr::with_exposed_provenance_mut(word)) };
        let (jump, nop) = (self.instruction, Instruction::NOP);
        let (old, new) = if patched { (nop, jump) } else { (jump, nop) };
        let bytes = word.load(Relaxed);
        let found = Instruction::within(bytes, offset);
        if found == old {
            word.store(new.placed(bytes, offset), Relaxed);
        }
        found == old || found == new
    }
}

/// An instruction of five bytes, in the low bytes of a word.
#[derive(Clone, Copy, PartialEq)]
struct Instruction(u64);

impl Instruction {
    const NOP: Self = Self(0x00_00_44_1F_0F);
    const SKIP_RED_ZONE: Self = Self(0x80_24_64_8D_48);
    const MASK: u64 = (1 << (8 * SLED_SIZE)) - 1;

    fn jump(at: usize, to: usize) -> Self {
        Self::relative(JMP, at, to)
    }

    /// The instruction at byte `offset` of `word`.
    #[inline]
    fn within(word: u64, offset: usize) -> Self {
        Self(word >> (8 * offset) & Self::MASK)
    }

    /// `word` with this instruction at byte `offset`.
    #[inline]
    fn placed(self, word: u64, offset: usize) -> u64 {
        word & !(Self::MASK << (8 * offset)) | self.0 << (8 * offset)
    }

    /// The linker keeps a module within 2 GiB, or the table's own offsets would not have linked.
    fn relative(opcode: u8, at: usize, to: usize) -> Self {
        Self::with_operand(opcode, to.wrapping_sub(at + SLED_SIZE) as u32)
    }

    fn with_operand(opcode: u8, operand: u32) -> Self {
        Self(u64::from(opcode) | u64::from(operand) << 8)
    }
}

/// The stub at address `at` for the sled at `site`, which logs `edge` of `function`.
///
/// Its last 8 bytes hold the address after the sled, which the trampolines give to unwinders as
/// their return address.
pub fn stub(at: usize, site: usize, function: FunctionId, edge: Edge) -> [u8; STUB_SIZE] {
    let trampoline = match edge {
        Edge::Entry => trampoline::entry as *const (),
        Edge::Exit => trampoline::exit as *const (),
    };
    let resume = site + SLED_SIZE;
    let instructions = [
        Instruction::SKIP_RED_ZONE,
        Instruction::with_operand(PUSH, function.get()),
        Instruction::relative(CALL, at + 10, trampoline.addr()),
        Instruction::jump(at + 15, resume),
    ];
    let mut bytes = [INT3; STUB_SIZE];
    for (place, instruction) in bytes.chunks_exact_mut(SLED_SIZE).zip(instructions) {
        place.copy_from_slice(&instruction.0.to_le_bytes()[..SLED_SIZE]);
    }
    bytes[24..].copy_from_slice(&resume.to_le_bytes());
    bytes
}
