//! Calls from a trampoline into compiled code, which may change any caller-saved register.
//!
//! XSAVE takes ten times as long as saving the vector registers one by one, so it is the last
//! resort. The x87 registers are left out: compiled Rust never has anything in them.

use std::arch::naked_asm;
use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::sled::COPY;

const APX_STATE: u32 = 1 << 19;
/// The parts of the XSAVE state that compiled code changes: SSE, AVX, three of AVX-512, and APX.
const SAVED_STATE: u32 = 0b1110_0110 | APX_STATE;
/// The part for x87 and SSE, and the header.
const XSAVE_BASE_SIZE: u32 = 576;

/// The [`Saving`] that [`call_preserving`] uses.
pub(super) static SAVING: AtomicU32 = AtomicU32::new(0);
static XSAVE_SIZE: AtomicUsize = AtomicUsize::new(0);

/// Must come before any sled is patched.
pub fn prepare() {
    SAVING.store(Saving::best() as u32, Relaxed);
    XSAVE_SIZE.store(Saving::xsave_size(), Relaxed);
}

/// How the registers beyond the general ones are saved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Saving {
    Sse,
    Avx,
    Avx512,
    Xsave,
}

impl Saving {
    fn best() -> Self {
        let has_apx = has_xsave() && __cpuid_count(0xD, 0).eax & APX_STATE != 0;
        // The CPUs before VBMI2 lower their clock for a while after any 512-bit instruction.
        let has_cheap_avx512 =
            is_x86_feature_detected!("avx512vbmi2") && is_x86_feature_detected!("avx512bw");
        if has_apx || is_x86_feature_detected!("avx512f") && !has_cheap_avx512 {
            Self::Xsave
        } else if has_cheap_avx512 {
            Self::Avx512
        } else if is_x86_feature_detected!("avx") {
            Self::Avx
        } else {
            Self::Sse
        }
    }

    fn xsave_size() -> usize {
        let parts = (2..32).filter(|part| has_xsave() && SAVED_STATE >> part & 1 != 0);
        let ends = parts.map(|part| __cpuid_count(0xD, part)).map(|part| part.ebx + part.eax);
        ends.fold(XSAVE_BASE_SIZE, u32::max) as usize
    }
}

fn has_xsave() -> bool {
    __cpuid(1).ecx >> 27 & 1 != 0
}

/// Opens a frame on `rbp` and saves the caller-saved registers that the trampolines have not.
macro_rules! enter_frame {
    () => {
        ".cfi_startproc
        push rbp
        .cfi_adjust_cfa_offset 8
        .cfi_offset rbp, -16
        mov rbp, rsp
        .cfi_def_cfa_register rbp
        push r8
        push r9
        push r10
        push r11"
    };
}

macro_rules! leave_frame {
    () => {
        "lea rsp, [rbp - 32]
        pop r11
        pop r10
        pop r9
        pop r8
        pop rbp
        .cfi_def_cfa rsp, 8
        ret
        .cfi_endproc"
    };
}

/// Puts the value of the key in `edi` into `rsi`, and changes no other register but `rdi`. In glibc
/// and musl, looking it up is a few integer instructions.
///
/// # Safety
///
/// Only a trampoline may call this.
#[unsafe(naked)]
pub unsafe extern "C" fn find_state() {
    naked_asm!(
        enter_frame!(),
        "push rax; push rcx; push rdx",
        "and rsp, -16",
        // Through the GOT, since lazy binding would run the loader here.
        "call [rip + {get}@GOTPCREL]",
        "mov rsi, rax",
        "lea rsp, [rbp - 56]",
        "pop rdx; pop rcx; pop rax",
        leave_frame!(),
        get = sym libc::pthread_getspecific,
    )
}

/// An instruction for each of some registers, with `\n` for the register's number.
macro_rules! each {
    (0..8, $instruction:literal) => {
        concat!(".irp n, 0,1,2,3,4,5,6,7\n", $instruction, "\n.endr")
    };
    (0..16, $instruction:literal) => {
        concat!(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n", $instruction, "\n.endr")
    };
    (16..32, $instruction:literal) => {
        concat!(
            ".irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n",
            $instruction,
            "\n.endr"
        )
    };
}

#[cfg(test)]
pub(super) use each;

/// Makes the call, and restores the first 16 vector registers. If the zero flag says that their
/// upper parts were zero, those are left clean: dirty ones would slow all SSE code after this.
macro_rules! call_and_restore {
    ($whole:literal) => {
        concat!(
            "vzeroupper\n jz 2f\n call rsi\n",
            each!(0..16, $whole),
            "\n jmp 3f\n 2: call rsi\n vzeroupper\n",
            each!(0..16, r"movaps xmm\n, [rsp + 64 * \n]"),
            "\n 3:",
        )
    };
}

/// Calls the function in `rsi` with `rdi`, keeping every register but the trampolines' five.
///
/// # Safety
///
/// Only a trampoline may call this.
#[unsafe(naked)]
pub unsafe extern "C" fn call_preserving() {
    naked_asm!(
        enter_frame!(),
        "mov rcx, [rip + {saving}@GOTPCREL]",
        "mov eax, [rcx]",
        "cmp eax, {xsave}",
        "je .Lwith_xsave{id}",
        // 64 bytes for each of 32 vector registers, and 8 for each mask.
        "sub rsp, 33 * 64",
        "and rsp, -64",
        "cmp eax, {avx}",
        "jb .Lwith_sse{id}",
        "je .Lwith_avx{id}",

        // With AVX-512.
        each!(0..16, r"vmovaps [rsp + 64 * \n], zmm\n"),
        each!(16..32, r"vmovaps [rsp + 64 * \n], zmm\n"),
        each!(0..8, r"kmovq [rsp + 2048 + 8 * \n], k\n"),
        each!(0..16, r"vporq zmm0, zmm0, zmm\n"),
        "vptestmq k1, zmm0, zmm0",
        "kmovw eax, k1",
        "test al, 0b11111100",
        call_and_restore!(r"vmovaps zmm\n, [rsp + 64 * \n]"),
        each!(16..32, r"vmovaps zmm\n, [rsp + 64 * \n]"),
        each!(0..8, r"kmovq k\n, [rsp + 2048 + 8 * \n]"),
        "jmp .Lrestored{id}",

        ".Lwith_sse{id}:",
        each!(0..16, r"movaps [rsp + 64 * \n], xmm\n"),
        "call rsi",
        each!(0..16, r"movaps xmm\n, [rsp + 64 * \n]"),
        "jmp .Lrestored{id}",

        ".Lwith_avx{id}:",
        each!(0..16, r"vmovaps [rsp + 64 * \n], ymm\n"),
        each!(0..16, r"vorps ymm0, ymm0, ymm\n"),
        "vextractf128 xmm0, ymm0, 1",
        "vptest xmm0, xmm0",
        call_and_restore!(r"vmovaps ymm\n, [rsp + 64 * \n]"),
        "jmp .Lrestored{id}",

        ".Lwith_xsave{id}:",
        "mov rcx, [rip + {xsave_size}@GOTPCREL]",
        "sub rsp, [rcx]",
        "and rsp, -64",
        // XSAVE writes only a part of its header, and XRSTOR faults on junk in the rest.
        "xor edx, edx",
        each!(0..8, r"mov [rsp + 512 + 8 * \n], rdx"),
        "mov eax, {saved_state}",
        "xsave64 [rsp]",
        "call rsi",
        "xor edx, edx",
        "mov eax, {saved_state}",
        "xrstor64 [rsp]",

        ".Lrestored{id}:",
        leave_frame!(),
        id = const COPY,
        avx = const Saving::Avx as u32,
        xsave = const Saving::Xsave as u32,
        saved_state = const SAVED_STATE,
        saving = sym SAVING,
        xsave_size = sym XSAVE_SIZE,
    )
}
