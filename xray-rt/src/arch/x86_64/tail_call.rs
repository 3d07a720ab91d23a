//! The trampolines for the compiler's sleds before a tail call. Each returns into the sled, 1 byte
//! before the function's id and 6 before its jump.

use std::arch::naked_asm;

use super::preserve::call_preserving;
use super::sled::COPY;
use super::trampoline::{compiled_exit, end_of, library_exit};
use crate::probe;

/// Words that [`call_library`] passes on. No function of `std` or glibc has more arguments on the stack.
const STACK_ARGUMENTS: usize = 16;

#[repr(C)]
struct TailFrame {
    /// By their numbers in instructions.
    registers: [usize; 12],
    return_address: *const u8,
}

/// Tells Rust where the function jumps to, and lets it jump.
///
/// # Safety
///
/// Only a patched sled may call this.
#[unsafe(naked)]
pub unsafe extern "C" fn report_jump() {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, r11, r10, r9, r8, rdi, rsi, rbp, rax, rbx, rdx, rcx, rax",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov rdi, rsp",
        "mov rsi, [rip + {in_rust}@GOTPCREL]",
        "call {call_preserving}",
        ".irp register, rax, rcx, rdx, rbx, rax, rbp, rsi, rdi, r8, r9, r10, r11",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "ret",
        ".cfi_endproc",
        in_rust = sym jump_in_rust,
        call_preserving = sym call_preserving,
    )
}

extern "C" fn jump_in_rust(frame: &TailFrame) {
    // SAFETY: the sled has the id there. The thread runs the jump next, with these registers.
    let (function, destination) = unsafe {
        let function = frame.return_address.add(1).cast::<u32>().read_unaligned();
        (function, destination(frame.return_address.add(6), &frame.registers))
    };
    probe::compiled::tail_call(function, end_of(frame), destination);
}

/// Where the jump at `code` goes. `None` for any other instruction, and for an operand that is not
/// among `registers`.
///
/// # Safety
///
/// The instruction must be able to run with these `registers`. This reads only what it would.
unsafe fn destination(mut code: *const u8, registers: &[usize; 12]) -> Option<usize> {
    const RSP: u8 = 4;
    const RBP: u8 = 5;
    let code = &mut code;
    // SAFETY: each call takes the next bytes of the instruction.
    let mut take = |size: usize| unsafe {
        let value = if size == 1 {
            code.cast::<i8>().read().into()
        } else {
            code.cast::<i32>().read_unaligned()
        };
        *code = code.add(size);
        (value as isize, code.addr())
    };
    let register = |low: u8, high: u8| {
        let number = low & 7 | (high & 1) << 3;
        registers.get(usize::from(number)).copied().filter(|_| number != RSP)
    };
    let (rex, opcode) = match take(1).0 as u8 {
        rex @ 0x40..=0x4F => (rex, take(1).0 as u8),
        opcode => (0, opcode),
    };
    if let 0xE9 | 0xEB = opcode {
        let (offset, next) = take(if opcode == 0xEB { 1 } else { 4 });
        return Some(next.wrapping_add_signed(offset));
    }
    let modrm = (opcode == 0xFF).then(|| take(1).0 as u8).filter(|it| it >> 3 & 7 == 4)?;
    let (mode, operand) = (modrm >> 6, modrm & 7);
    let base = match (mode, operand) {
        (3, _) => return register(operand, rex),
        (0, RBP) => {
            let (offset, next) = take(4);
            next.wrapping_add_signed(offset)
        }
        (_, RSP) => {
            let sib = Some(take(1).0 as u8).filter(|sib| mode != 0 || sib & 7 != RBP)?;
            register(sib, rex)?.wrapping_add(register(sib >> 3, rex >> 1)? << (sib >> 6))
        }
        _ => register(operand, rex)?,
    };
    let offset =
        [0, 1, 4].get(usize::from(mode)).filter(|&&size| size > 0).map_or(0, |&size| take(size).0);
    // SAFETY: the jump reads this word too.
    Some(unsafe {
        std::ptr::with_exposed_provenance::<usize>(base.wrapping_add_signed(offset))
            .read_unaligned()
    })
}

/// Turns a jump to a function with no sleds into a call, so that the time in that function counts
/// for the one that jumped. `r10` and `r11` are free, since the jump is direct.
///
/// # Safety
///
/// Only a patched sled may call this, before a jump that takes no register, to a function that has
/// at most [`STACK_ARGUMENTS`].
#[unsafe(naked)]
pub unsafe extern "C" fn call_library() {
    naked_asm!(
        ".cfi_startproc",
        // The words to copy may lie past the end of the stack, if they reach into another page.
        "lea r10, [rsp + 8]",
        "lea r11, [rsp + 8 + 8 * {words}]",
        "xor r10, r11",
        "shr r10, 12",
        "jnz .Lcheck_next_page{id}",
        ".Lcall_library{id}:",
        ".cfi_remember_state",
        "pop r11",
        // From here on this frame stands in for the function's.
        "mov r10d, [r11 + 1]",
        "push r10",
        ".cfi_def_cfa_offset 16",
        ".rept {words}",
        "push qword ptr [rsp + 8 + 8 * {words}]",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "call r11",
        "mov r11, [rsp + 8 * {words}]",
        "add rsp, 8 * {words} + 8",
        ".cfi_def_cfa_offset 8",
        "call {library_exit}",
        "ret",
        ".cfi_restore_state",

        // The advice changes no byte, and fails for a page that cannot be read.
        ".Lcheck_next_page{id}:",
        ".irp register, rax, rcx, rdx, rsi, rdi",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "and r11, -4096",
        "mov rdi, r11",
        "mov esi, 1",
        "mov edx, {populate_read}",
        "mov eax, {madvise}",
        "syscall",
        "test eax, eax",
        ".irp register, rdi, rsi, rdx, rcx, rax",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jz .Lcall_library{id}",
        "jmp {exit}",
        ".cfi_endproc",
        id = const COPY,
        words = const STACK_ARGUMENTS,
        populate_read = const libc::MADV_POPULATE_READ,
        madvise = const libc::SYS_madvise,
        exit = sym compiled_exit,
        library_exit = sym library_exit,
    )
}

#[test]
fn each_form_of_jump_is_followed() {
    let table = [0x1111_usize, 0x2222, 0x3333];
    let mut registers = [0; 12];
    (registers[0], registers[1], registers[11]) = (table.as_ptr().expose_provenance(), 2, 0x4444);
    // SAFETY: the jumps that read memory read `table`, or their own bytes.
    let follow = |code: &[u8]| unsafe { destination(code.as_ptr(), &registers) };
    let (short, near) = (&[0xEB, 0xFE], &[0xE9, 0x10, 0, 0, 0]);
    assert_eq!(follow(short), Some(short.as_ptr().addr()));
    assert_eq!(follow(near), Some(near.as_ptr().addr() + 0x15));
    for (jump, code, expected) in [
        ("r11", &[0x41, 0xFF, 0xE3][..], Some(0x4444)),
        ("[rax]", &[0xFF, 0x20], Some(0x1111)),
        ("[rax + 8]", &[0xFF, 0x60, 8], Some(0x2222)),
        ("[rax + 16], long", &[0xFF, 0xA0, 16, 0, 0, 0], Some(0x3333)),
        ("[rax + 8 * rcx - 8]", &[0xFF, 0x64, 0xC8, 0xF8], Some(0x2222)),
        ("[rip]", &[0xFF, 0x25, 0, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0], Some(7)),
        ("[rsp]", &[0xFF, 0x24, 0x24], None),
        ("r12", &[0x41, 0xFF, 0xE4], None),
        ("no jump", &[0xFF, 0xD0], None),
    ] {
        code.as_ptr().expose_provenance();
        assert_eq!(follow(code), expected, "{jump}");
    }
}
