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
use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use xray_buffers::{Clock, offsets};
use xray_fmt::{Action, Record};

use super::preserve::{Saving, call_preserving, find_state};
use crate::system::dispatch;
use crate::system::gate::{GATE, Gate};
use crate::system::thread::State;

/// What the trampolines need to know of this machine and process.
#[repr(C)]
pub struct Settings {
    /// From the thread pointer to a thread's [`State`]. In a shared library that can differ between
    /// threads, so it is 0 and `key` leads there. The loader's own TLS calls would not do: they can
    /// allocate, and before glibc 2.40 they overwrite vector registers.
    state_offset: AtomicUsize,
    key: AtomicU32,
    uses_rdtscp: AtomicBool,
    pub(super) saving: AtomicU32,
    pub(super) xsave_size: AtomicUsize,
}

impl Settings {
    pub const fn zeroed() -> Self {
        Self {
            state_offset: AtomicUsize::new(0),
            key: AtomicU32::new(0),
            uses_rdtscp: AtomicBool::new(false),
            saving: AtomicU32::new(0),
            xsave_size: AtomicUsize::new(0),
        }
    }

    /// `fixed_state` is the calling thread's state, if that is at the same offset in all threads.
    pub fn choose(&self, fixed_state: Option<*const State>, key: u32) {
        let thread_pointer: usize;
        // SAFETY: the TLS ABI keeps the thread pointer at `fs:0`.
        unsafe {
            std::arch::asm!("mov {}, fs:[0]", out(reg) thread_pointer, options(readonly, nostack))
        };
        let offset =
            fixed_state.map_or(0, |state| state.expose_provenance().wrapping_sub(thread_pointer));
        self.state_offset.store(offset, Relaxed);
        self.key.store(key, Relaxed);
        self.saving.store(Saving::best() as u32, Relaxed);
        self.xsave_size.store(Saving::xsave_size(), Relaxed);
    }

    #[inline(always)]
    pub fn has_fixed_state(&self) -> bool {
        self.state_offset.load(Relaxed) != 0
    }

    pub fn set_clock(&self, clock: Clock) {
        self.uses_rdtscp.store(matches!(clock, Clock::Rdtscp { .. }), Relaxed);
    }
}

/// `check` may leave for the slow path at `7f`, and `update` may not. Both have the state in `rsi`,
/// the time in `rax` and the top frame in `rdi`, and may change `rcx`. `publish` has the thread's
/// head in `rdi` and the new position in `rcx`. `aside` is out of line, and ends at `4b`.
macro_rules! trampoline {
    (
        $name:ident, $action:expr, $slow:path,
        check: [$($check:literal,)*],
        update: [$($update:literal,)*],
        publish: [$($publish:literal,)*],
        aside: [$($aside:literal,)*],
        $($operands:tt)*
    ) => {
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
                "add rax, [rsi + {skew}]",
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
                $($publish,)*
                "4: mov byte ptr [rsi + {busy}], 0",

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

                $($aside,)*
                ".cfi_endproc",

                gate = sym GATE,
                find_state = sym find_state,
                call_preserving = sym call_preserving,
                slow = sym $slow,
                action = const ($action as u32) << 1,
                prefetch = const offsets::PREFETCH_BYTES,
                cpu_mask = const Clock::CPU_MASK,
                max_delta = const Record::MAX_DELTA,
                epoch = const offset_of!(Gate, wiped.epoch),
                state_offset = const offset_of!(Gate, settings.state_offset),
                key = const offset_of!(Gate, settings.key),
                uses_rdtscp = const offset_of!(Gate, settings.uses_rdtscp),
                busy = const offset_of!(State, busy),
                fast_epoch = const offset_of!(State, fast_epoch),
                time = const PRODUCER + offsets::TIME,
                skew = const PRODUCER + offsets::SKEW,
                threshold = const PRODUCER + offsets::THRESHOLD,
                cpu = const PRODUCER + offsets::CPU,
                position = const PRODUCER + offsets::POSITION,
                limit = const PRODUCER + offsets::LIMIT,
                origin = const PRODUCER + offsets::ORIGIN,
                head = const PRODUCER + offsets::HEAD,
                top = const PRODUCER + offsets::TOP,
                head_position = const offsets::HEAD_POSITION,
                head_records = const offsets::HEAD_RECORDS,
                head_tail = const offsets::HEAD_TAIL,
                frame_position = const offsets::FRAME_POSITION,
                frame_entered = const offsets::FRAME_ENTERED,
                frame_size = const offsets::FRAME_SIZE,
                frame_key = const offsets::FRAME_KEY,
                $($operands)*
            )
        }
    };
}

const PRODUCER: usize = offset_of!(State, producer);

trampoline!(
    entry, Action::Entry, dispatch::entry,
    check: [
        "cmp rdi, [rsi + {last}]",
        "je 7f",
        "mov rcx, [rsp + 48]",
        "shl rcx, 3",
        "add rcx, [rsi + {limits}]",
        "cmp qword ptr [rcx], 0",
        "jne 7f",
    ],
    update: [
        "add rdi, {frame_size}",
        "mov ecx, [rsp + 48]",
        "mov [rdi + {frame_key}], ecx",
        "mov ecx, [rsi + {position}]",
        "mov [rdi + {frame_position}], ecx",
        "mov [rdi + {frame_entered}], rax",
    ],
    publish: [
        "cmp qword ptr [rsi + {threshold}], 0",
        "jne 22f",
        "mov [rdi + {head_position}], rcx",
    ],
    aside: [
        "22: mov [rdi + {head_tail}], rcx",
        "jmp 4b",
    ],
    last = const PRODUCER + offsets::LAST,
    limits = const PRODUCER + offsets::LIMITS,
);

trampoline!(
    exit, Action::Exit, dispatch::exit,
    check: [
        "mov ecx, [rsp + 48]",
        "cmp ecx, [rdi + {frame_key}]",
        "jne 7f",
        "mov rcx, rax",
        "sub rcx, [rdi + {frame_entered}]",
        "cmp rcx, [rsi + {threshold}]",
        "jb 22f",
    ],
    update: [
        "sub rdi, {frame_size}",
    ],
    publish: [
        "mov [rdi + {head_position}], rcx",
    ],
    aside: [
        // A short call is taken back, as in `Chain::take_back`: `rdx` is where its entry is.
        "22: mov rdx, [rsi + {position}]",
        "mov ecx, edx",
        "sub ecx, [rdi + {frame_position}]",
        "sub rdx, rcx",
        "mov rcx, [rsi + {head}]",
        "cmp rdx, [rcx + {head_position}]",
        "jb 7b",
        "mov [rsi + {position}], rdx",
        "mov [rcx + {head_tail}], rdx",
        "dec qword ptr [rcx + {head_records}]",
        "inc qword ptr [rcx + {head_short_calls}]",
        // The time goes back by that entry's delta.
        "mov rcx, [rsi + {origin}]",
        "mov ecx, [rcx + 8 * rdx + 4]",
        "neg rcx",
        "add rcx, [rdi + {frame_entered}]",
        "mov [rsi + {time}], rcx",
        "sub rdi, {frame_size}",
        "mov [rsi + {top}], rdi",
        // The callers are committed once they are no longer short.
        "sub rax, [rdi + {frame_entered}]",
        "cmp rax, [rsi + {threshold}]",
        "jb 4b",
        "mov rcx, [rsi + {head}]",
        "mov [rcx + {head_position}], rdx",
        "jmp 4b",
    ],
    head_short_calls = const offsets::HEAD_SHORT_CALLS,
);
