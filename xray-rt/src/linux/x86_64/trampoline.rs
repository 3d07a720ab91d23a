//! The trampolines. They record the common case themselves, with five registers. For anything
//! else they save all the rest and call Rust.
//!
//! ```text
//! rsp + 184   the stack pointer of the traced function
//! rsp +  56   its red zone, 128 bytes
//! rsp +  48   the function's id
//! rsp +  40   the return address in the stub; 9 bytes after that is the address after the sled
//! rsp +   0   rdi, rsi, rdx, rcx, rax
//! ```

use std::arch::naked_asm;
use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use xray_buffers::{Clock, offsets};
use xray_fmt::{Action, FunctionId, Record};

use crate::system::gate::{GATE, Gate};
use crate::system::thread::{self, State};

/// The parts of the XSAVE state that compiled code and the C library change: x87, SSE, AVX, the
/// three of AVX-512, and APX.
const SAVED_STATE: u32 = 0b1110_0111 | 1 << 19;
/// The part for x87 and SSE, and the header.
const XSAVE_BASE_SIZE: u32 = 576;

/// What the trampolines need to know of this machine and process.
#[repr(C)]
pub struct Settings {
    /// From the thread pointer to a thread's [`State`]. In a shared library that can differ between
    /// threads, so it is 0 and `key` leads there. The loader's own TLS calls would not do: they can
    /// allocate, and before glibc 2.40 they overwrite vector registers.
    state_offset: AtomicUsize,
    key: AtomicU32,
    uses_rdtscp: AtomicBool,
    has_xsave: AtomicBool,
    save_size: AtomicUsize,
}

impl Settings {
    pub const fn zeroed() -> Self {
        Self {
            state_offset: AtomicUsize::new(0),
            key: AtomicU32::new(0),
            uses_rdtscp: AtomicBool::new(false),
            has_xsave: AtomicBool::new(false),
            save_size: AtomicUsize::new(0),
        }
    }

    /// `fixed_state` is the calling thread's state, if that is at the same offset in all threads.
    pub fn choose(&self, clock: Clock, fixed_state: Option<*const State>, key: u32) {
        let thread_pointer: usize;
        // SAFETY: the TLS ABI keeps the thread pointer at `fs:0`.
        unsafe {
            std::arch::asm!("mov {}, fs:[0]", out(reg) thread_pointer, options(readonly, nostack))
        };
        let offset =
            fixed_state.map_or(0, |state| state.expose_provenance().wrapping_sub(thread_pointer));
        self.state_offset.store(offset, Relaxed);
        self.key.store(key, Relaxed);
        self.uses_rdtscp.store(clock == Clock::Rdtscp, Relaxed);

        let has_xsave = __cpuid(1).ecx >> 27 & 1 != 0;
        let parts = (2..32).filter(|part| has_xsave && SAVED_STATE >> part & 1 != 0);
        let ends = parts.map(|part| __cpuid_count(0xD, part)).map(|part| part.ebx + part.eax);
        self.has_xsave.store(has_xsave, Relaxed);
        self.save_size.store(ends.fold(XSAVE_BASE_SIZE, u32::max) as usize, Relaxed);
    }
}

/// `$check` may leave for the slow path at `7f`, and `$update` may not. Both have the state in
/// `rsi`, the time in `rax` and the top frame in `rdi`, and may change `rcx`.
macro_rules! trampoline {
    ($name:ident, $action:expr, $slow:ident, check: [$($check:literal,)*], update: [$($update:literal,)*], $($operands:tt)*) => {
        /// # Safety
        ///
        /// Only a stub may call this.
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                ".cfi_def_cfa_offset 144",
                // Unwinders pass over the stub: the return address is at `*(CFA - 144) + 9`.
                ".cfi_escape 0x10, 16, 6, 0x08, 144, 0x1C, 0x06, 0x23, 9",
                ".irp register, rax, rcx, rdx, rsi, rdi",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",

                "mov rdi, [rip + {gate}@GOTPCREL]",
                "mov rax, [rdi + {epoch}]",
                "test rax, rax",
                "jz 5f",
                "mov rsi, [rdi + {state_offset}]",
                "test rsi, rsi",
                "jz 6f",
                "add rsi, fs:[0]",
                "2: cmp byte ptr [rsi + {busy}], 0",
                "jne 8f",
                "mov byte ptr [rsi + {busy}], 1",
                "cmp rax, [rsi + {fast_epoch}]",
                "jne 7f",

                "cmp byte ptr [rdi + {uses_rdtscp}], 0",
                "jne 9f",
                "rdtsc",
                "rdpid rcx",
                "3: and ecx, {cpu_mask}",
                "cmp cx, [rsi + {cpu}]",
                "jne 7f",
                "shl rdx, 32",
                "or rax, rdx",
                "mov rdx, rax",
                "sub rdx, [rsi + {time}]",
                // Unsigned, so this also catches a clock that went back.
                "cmp rdx, {max_delta}",
                "ja 7f",
                "mov rcx, [rsi + {position}]",
                "cmp rcx, [rsi + {limit}]",
                "jae 7f",
                "mov rdi, [rsi + {top}]",
                $($check,)*

                $($update,)*
                "mov [rsi + {top}], rdi",
                "mov [rsi + {time}], rax",
                // The record is `delta << 32 | id << 4 | action << 1`.
                "shl rdx, 28",
                "or rdx, [rsp + 48]",
                "shl rdx, 4",
                "or rdx, {action}",
                "mov rcx, [rsi + {position}]",
                "mov rdi, [rsi + {origin}]",
                "mov [rdi + 8 * rcx], rdx",
                "prefetchw [rdi + 8 * rcx + {prefetch}]",
                "inc rcx",
                "mov [rsi + {position}], rcx",
                "mov rdi, [rsi + {head}]",
                "inc qword ptr [rdi + {head_records}]",
                "mov [rdi + {head_position}], rcx",
                "mov byte ptr [rsi + {busy}], 0",

                "5: .cfi_remember_state",
                ".irp register, rdi, rsi, rdx, rcx, rax",
                "pop \\register",
                ".cfi_adjust_cfa_offset -8",
                ".endr",
                "ret 136",
                ".cfi_restore_state",

                "6: mov edi, [rdi + {key}]",
                "call {find_state}",
                "mov rsi, rax",
                "mov rdi, [rip + {gate}@GOTPCREL]",
                "mov rax, [rdi + {epoch}]",
                "test rax, rax",
                "jz 5b",
                "test rsi, rsi",
                "jnz 2b",
                "jmp 8f",

                "7: mov byte ptr [rsi + {busy}], 0",
                "8: mov edi, [rsp + 48]",
                "mov rsi, [rip + {slow}@GOTPCREL]",
                "call {call_preserving}",
                "jmp 5b",

                "9: rdtscp",
                "jmp 3b",
                ".cfi_endproc",

                gate = sym GATE,
                find_state = sym find_state,
                call_preserving = sym call_preserving,
                slow = sym $slow,
                action = const ($action as u32) << 1,
                prefetch = const offsets::PREFETCH_BYTES,
                cpu_mask = const Clock::CPU_MASK,
                max_delta = const Record::MAX_DELTA,
                epoch = const offset_of!(Gate, epoch),
                state_offset = const offset_of!(Gate, settings.state_offset),
                key = const offset_of!(Gate, settings.key),
                uses_rdtscp = const offset_of!(Gate, settings.uses_rdtscp),
                busy = const offset_of!(State, busy),
                fast_epoch = const offset_of!(State, fast_epoch),
                time = const PRODUCER + offsets::TIME,
                cpu = const PRODUCER + offsets::CPU,
                position = const PRODUCER + offsets::POSITION,
                limit = const PRODUCER + offsets::LIMIT,
                origin = const PRODUCER + offsets::ORIGIN,
                head = const PRODUCER + offsets::HEAD,
                top = const PRODUCER + offsets::TOP,
                head_position = const offsets::HEAD_POSITION,
                head_records = const offsets::HEAD_RECORDS,
                frame_size = const offsets::FRAME_SIZE,
                frame_key = const offsets::FRAME_KEY,
                $($operands)*
            )
        }
    };
}

const PRODUCER: usize = offset_of!(State, producer);

trampoline!(
    entry, Action::Entry, enter_slowly,
    check: [
        "cmp rdi, [rsi + {last}]",
        "je 7f",
    ],
    update: [
        "add rdi, {frame_size}",
        "mov rcx, [rsp + 48]",
        "mov [rdi + {frame_key}], rcx",
        "mov [rdi + {frame_entered}], rax",
    ],
    last = const PRODUCER + offsets::LAST,
    frame_entered = const offsets::FRAME_ENTERED,
);

trampoline!(
    exit, Action::Exit, exit_slowly,
    check: [
        "mov rcx, [rsp + 48]",
        "cmp rcx, [rdi + {frame_key}]",
        "jne 7f",
    ],
    update: [
        "sub rdi, {frame_size}",
    ],
);

extern "C" fn enter_slowly(function: u32) {
    if let Some(function) = FunctionId::new(function) {
        thread::record(|producer| producer.enter(function, &[]));
    }
}

extern "C" fn exit_slowly(function: u32) {
    if let Some(function) = FunctionId::new(function) {
        thread::record(|producer| _ = producer.exit(function, Action::Exit));
    }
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

/// Returns the value of the key in `edi`. In glibc and musl that is a few integer instructions.
#[unsafe(naked)]
unsafe extern "C" fn find_state() {
    naked_asm!(
        enter_frame!(),
        "and rsp, -16",
        // Through the GOT, since lazy binding would run the loader here.
        "call [rip + {get}@GOTPCREL]",
        leave_frame!(),
        get = sym libc::pthread_getspecific,
    )
}

/// Calls the function in `rsi` with `edi`, keeping every register but the trampolines' five.
#[unsafe(naked)]
unsafe extern "C" fn call_preserving() {
    naked_asm!(
        enter_frame!(),
        "mov rcx, [rip + {gate}@GOTPCREL]",
        "sub rsp, [rcx + {save_size}]",
        "and rsp, -64",
        "cmp byte ptr [rcx + {has_xsave}], 0",
        "je 2f",
        // XSAVE writes only a part of its header, and XRSTOR faults on junk in the rest.
        "xor edx, edx",
        ".irp offset, 512, 520, 528, 536, 544, 552, 560, 568",
        "mov [rsp + \\offset], rdx",
        ".endr",
        "mov eax, {saved_state}",
        "xsave64 [rsp]",
        "call rsi",
        "xor edx, edx",
        "mov eax, {saved_state}",
        "xrstor64 [rsp]",
        "jmp 3f",
        "2: fxsave64 [rsp]",
        "call rsi",
        "fxrstor64 [rsp]",
        "3:",
        leave_frame!(),
        gate = sym GATE,
        saved_state = const SAVED_STATE,
        save_size = const offset_of!(Gate, settings.save_size),
        has_xsave = const offset_of!(Gate, settings.has_xsave),
    )
}
