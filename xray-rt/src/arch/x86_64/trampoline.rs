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
//!
//! The compiler's sleds are where the red zone is not in use, and have no stub. For them the stack
//! pointer of the traced function is `rsp + 56`, and the id and the return address change places.

use std::arch::{asm, naked_asm};
use std::mem::offset_of;

use xray_buffers::arch::{CPU_MASK, ClockSource};
use xray_buffers::offsets;
use xray_fmt::{Action, Record};

use super::preserve::{call_preserving, find_state};
use super::sled::{COPY, SLED_SIZE};
use crate::probe::{self, GATE, Gate, State};

/// The address from which the calling thread's thread-locals are counted.
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the TLS ABI keeps the thread pointer at `fs:0`.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(readonly, nostack)) };
    pointer
}

/// The stack of a trampoline, as the diagram shows it.
#[repr(C)]
struct TrampolineFrame {
    registers: [usize; 5],
    return_address: *const u8,
    function: usize,
}

/// The same for a sled of the compiler's.
#[repr(C)]
struct CompiledFrame {
    registers: [usize; 5],
    function: usize,
    return_address: *const u8,
}

pub(super) fn end_of<Frame>(frame: &Frame) -> usize {
    std::ptr::from_ref(frame).wrapping_add(1).addr()
}

const RED_ZONE: usize = 128;

/// What calls a trampoline, and so where that finds the function's id.
#[derive(Clone, Copy)]
enum Caller {
    /// It has pushed the id.
    Stub,
    /// The id is one byte after the return address.
    CompiledSled,
    /// The id is in `r11`.
    LibraryCall,
}

extern "C" fn entry_in_rust(frame: &TrampolineFrame) {
    // SAFETY: a stub has the address after its sled 9 bytes after the call.
    let after_sled = unsafe { frame.return_address.add(9).cast::<usize>().read_unaligned() };
    probe::entry(
        frame.function as u32,
        end_of(frame) + RED_ZONE,
        after_sled.wrapping_sub(SLED_SIZE),
    );
}

extern "C" fn exit_in_rust(frame: &TrampolineFrame) {
    probe::exit(frame.function as u32);
}

extern "C" fn compiled_entry_in_rust(frame: &CompiledFrame) {
    probe::compiled::entry(frame.function as u32, end_of(frame));
}

extern "C" fn compiled_exit_in_rust(frame: &CompiledFrame) {
    probe::compiled::exit(frame.function as u32, end_of(frame));
}

/// The body that all trampolines share. Entries and exits each fill in four parts:
///
/// - `check` may give up and call Rust, and `update` may not. Both have the thread's state in
///   `rsi`, the time in `rax` and the innermost frame in `rdi`, and may change `rcx`.
/// - `publish` has the thread's write position in `rdi`, and the new position in `rcx`.
/// - `aside` is for rare cases, and is kept out of the way.
///
/// Labels end in `{id}`, since each must be unique in the program.
macro_rules! trampoline {
    (
        $name:ident, $action:expr, $slow:path, $caller:expr,
        check: [$($check:literal,)*],
        update: [$($update:literal,)*],
        publish: [$($publish:literal,)*],
        aside: [$($aside:literal,)*],
        $($operands:tt)*
    ) => {
        /// # Safety
        ///
        /// Only a stub or a patched sled may call this.
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                ".if {red_zone}",
                ".cfi_def_cfa_offset 144",
                // Unwinders pass over the stub: the return address is at `*(CFA - 144) + 9`.
                ".cfi_escape 0x10, 16, 6, 0x08, 144, 0x1C, 0x06, 0x23, 9",
                ".else",
                ".if {reads_id}",
                // No calling convention keeps `r11`, or passes anything in it.
                "mov r11, [rsp]",
                "mov r11d, [r11 + 1]",
                ".endif",
                "push r11",
                ".cfi_adjust_cfa_offset 8",
                ".endif",
                ".irp register, rax, rcx, rdx, rsi, rdi",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",

                "mov rdi, [rip + {gate}@GOTPCREL]",
                // The clock comes first, so that the loads after it overlap with its latency.
                "cmp byte ptr [rdi + {fast_clock}], {rdpid}",
                "jne .Lwithout_rdpid{id}",
                "rdtsc",
                "rdpid rcx",
                // `edx:eax` is the time, `ecx` has the CPU, and `rdi` is the gate.
                ".Lhave_time{id}:",
                "mov rsi, [rdi + {state_offset}]",
                "test rsi, rsi",
                "jz .Lfind_state{id}",
                "mov rsi, fs:[rsi]",
                // `rsi` is the thread's state, or null.
                ".Lhave_state{id}:",
                "test rsi, rsi",
                "jz .Lcall_rust{id}",
                "cmp byte ptr [rsi + {busy}], 0",
                "jne .Lcall_rust{id}",
                "mov byte ptr [rsi + {busy}], 1",
                // Only after `busy` is set; see `State`.
                "mov rdi, [rdi + {epoch}]",
                "cmp rdi, [rsi + {fast_epoch}]",
                "jne .Lrelease_and_call_rust{id}",

                "and ecx, {cpu_mask}",
                "cmp cx, [rsi + {cpu}]",
                "jne .Lrelease_and_call_rust{id}",
                // Rust tells the calls that a panic ends from those that run in its destructors.
                "mov rcx, [rsi + {panic_count}]",
                "cmp dword ptr [rcx], 0",
                "jne .Lrelease_and_call_rust{id}",
                "shl rdx, 32",
                "or rax, rdx",
                "add rax, [rsi + {skew}]",
                "cmp rax, [rsi + {sample_deadline}]",
                "jae .Lrelease_and_call_rust{id}",
                "mov rdx, rax",
                "sub rdx, [rsi + {time}]",
                // Unsigned, so this also catches a clock that went back.
                "cmp rdx, {max_delta}",
                "ja .Lrelease_and_call_rust{id}",
                "mov rcx, [rsi + {position}]",
                "cmp rcx, [rsi + {limit}]",
                "jae .Lrelease_and_call_rust{id}",
                "mov rdi, [rsi + {top}]",
                $($check,)*

                $($update,)*
                "mov [rsi + {top}], rdi",
                "mov [rsi + {time}], rax",
                // The record is `delta << 32 | id << 4 | action << 1`.
                "shl rdx, 28",
                "or rdx, [rsp + {function}]",
                "shl rdx, 4",
                "or rdx, {action}",
                "mov rcx, [rsi + {position}]",
                "mov rdi, [rsi + {origin}]",
                "mov [rdi + 8 * rcx], rdx",
                "prefetchw [rdi + 8 * rcx + {prefetch}]",
                "inc rcx",
                "mov [rsi + {position}], rcx",
                "mov rdi, [rsi + {written}]",
                "inc qword ptr [rdi + {records}]",
                $($publish,)*
                ".Lrelease{id}:",
                "mov byte ptr [rsi + {busy}], 0",

                ".Lreturn{id}:",
                ".cfi_remember_state",
                ".irp register, rdi, rsi, rdx, rcx, rax",
                "pop \\register",
                ".cfi_adjust_cfa_offset -8",
                ".endr",
                ".if {red_zone}",
                "ret 136",
                ".else",
                "pop r11",
                ".cfi_adjust_cfa_offset -8",
                "ret",
                ".endif",
                ".cfi_restore_state",

                // In a shared library, a thread-specific key leads to the state.
                ".Lfind_state{id}:",
                "mov edi, [rdi + {key}]",
                "call {find_state}",
                "mov rdi, [rip + {gate}@GOTPCREL]",
                "jmp .Lhave_state{id}",

                ".Lwithout_rdpid{id}:",
                "cmp byte ptr [rdi + {fast_clock}], {rdtscp}",
                "jne .Lwithout_clock{id}",
                "rdtscp",
                "jmp .Lhave_time{id}",

                // Either nothing is listening, or only Rust can do what is needed.
                ".Lwithout_clock{id}:",
                "cmp qword ptr [rdi + {epoch}], 0",
                "je .Lreturn{id}",
                "jmp .Lcall_rust{id}",

                // Nothing has been written yet, so Rust can do the whole record.
                ".Lrelease_and_call_rust{id}:",
                "mov byte ptr [rsi + {busy}], 0",
                ".Lcall_rust{id}:",
                "mov rdi, rsp",
                "mov rsi, [rip + {slow}@GOTPCREL]",
                "call {call_preserving}",
                "jmp .Lreturn{id}",

                $($aside,)*
                ".cfi_endproc",

                gate = sym GATE,
                find_state = sym find_state,
                call_preserving = sym call_preserving,
                slow = sym $slow,
                action = const ($action as u32) << 1,
                prefetch = const offsets::PREFETCH_BYTES,
                cpu_mask = const CPU_MASK,
                max_delta = const Record::MAX_DELTA,
                epoch = const offset_of!(Gate, wiped.epoch),
                state_offset = const offset_of!(Gate, state_offset),
                key = const offset_of!(Gate, state_key),
                fast_clock = const offset_of!(Gate, wiped.fast_clock),
                rdtscp = const ClockSource::Rdtscp as u8,
                rdpid = const ClockSource::Rdpid as u8,
                red_zone = const if matches!($caller, Caller::Stub) { RED_ZONE } else { 0 },
                function = const if matches!($caller, Caller::Stub) { 48 } else { 40 },
                reads_id = const matches!($caller, Caller::CompiledSled) as u8,
                id = const (COPY as u64) << 3 | ($caller as u64) << 1 | $action as u64,
                busy = const offset_of!(State, busy),
                panic_count = const offset_of!(State, panic_count),
                fast_epoch = const offset_of!(State, fast_epoch),
                time = const PRODUCER + offsets::TIME,
                sample_deadline = const PRODUCER + offsets::SAMPLE_DEADLINE,
                skew = const PRODUCER + offsets::SKEW,
                threshold = const PRODUCER + offsets::THRESHOLD,
                cpu = const PRODUCER + offsets::CPU,
                position = const PRODUCER + offsets::POSITION,
                limit = const PRODUCER + offsets::LIMIT,
                origin = const PRODUCER + offsets::ORIGIN,
                written = const PRODUCER + offsets::WRITTEN,
                top = const PRODUCER + offsets::TOP,
                committed = const offsets::WRITTEN_COMMITTED,
                records = const offsets::WRITTEN_RECORDS,
                offered = const offsets::WRITTEN_OFFERED,
                frame_position = const offsets::FRAME_POSITION,
                frame_entered = const offsets::FRAME_ENTERED,
                frame_size = const offsets::FRAME_SIZE,
                frame_key = const offsets::FRAME_KEY,
                frame_stack_pointer = const offsets::FRAME_STACK_POINTER,
                $($operands)*
            )
        }
    };
}

const PRODUCER: usize = offset_of!(State, producer);

macro_rules! entry_trampoline {
    ($name:ident, $slow:path, $caller:expr) => {
        trampoline!(
            $name, Action::Entry, $slow, $caller,
            check: [
                "cmp rdi, [rsi + {last}]",
                "je .Lrelease_and_call_rust{id}",
                "imul rcx, [rsp + {function}], {function_size}",
                "add rcx, [rsi + {functions}]",
                "cmp qword ptr [rcx + {time_limit}], 0",
                "jne .Lrelease_and_call_rust{id}",
                "lea rcx, [rsp + 56 + {red_zone}]",
                "cmp rcx, [rdi + {frame_stack_pointer}]",
                "jae .Lno_deeper{id}",
                // `rcx` is the traced function's stack pointer.
                ".Lis_callee{id}:",
            ],
            update: [
                "add rdi, {frame_size}",
                "mov [rdi + {frame_stack_pointer}], rcx",
                "mov ecx, [rsp + {function}]",
                "mov [rdi + {frame_key}], ecx",
                "mov ecx, [rsi + {position}]",
                "mov [rdi + {frame_position}], ecx",
                "mov [rdi + {frame_entered}], rax",
            ],
            publish: [
                "cmp qword ptr [rsi + {threshold}], 0",
                "jne .Loffer_entry{id}",
                "mov [rdi + {committed}], rcx",
            ],
            aside: [
                // The call is no deeper in the stack than the innermost open call. At the same depth, another
                // function is inlined into that call. Otherwise `longjmp` may have left it.
                ".Lno_deeper{id}:",
                // The compiler's sleds are never inlined.
                ".if {red_zone} == 0",
                "jmp .Lrelease_and_call_rust{id}",
                ".endif",
                "ja .Lrelease_and_call_rust{id}",
                "mov ecx, [rsp + {function}]",
                "cmp ecx, [rdi + {frame_key}]",
                "je .Lrelease_and_call_rust{id}",
                "lea rcx, [rsp + 56 + {red_zone}]",
                "jmp .Lis_callee{id}",
                // Under a threshold the entry is not committed, so that a quick exit can take it back.
                ".Loffer_entry{id}:",
                "mov [rdi + {offered}], rcx",
                "jmp .Lrelease{id}",
            ],
            last = const PRODUCER + offsets::LAST,
            functions = const PRODUCER + offsets::FUNCTIONS,
            function_size = const offsets::FUNCTION_SIZE,
            time_limit = const offsets::FUNCTION_TIME_LIMIT,
        );
    };
}

macro_rules! exit_trampoline {
    ($name:ident, $slow:path, $caller:expr) => {
        trampoline!(
            $name, Action::Exit, $slow, $caller,
            check: [
                "mov ecx, [rsp + {function}]",
                "cmp ecx, [rdi + {frame_key}]",
                "jne .Lrelease_and_call_rust{id}",
                // A panic may have left an inner call of the same function.
                ".if {red_zone} == 0",
                "lea rcx, [rsp + 56]",
                "cmp rcx, [rdi + {frame_stack_pointer}]",
                "jne .Lrelease_and_call_rust{id}",
                ".endif",
                "dec qword ptr [rsi + {exits_until_sample}]",
                "js .Lrelease_and_call_rust{id}",
                "mov rcx, rax",
                "sub rcx, [rdi + {frame_entered}]",
                "cmp rcx, [rsi + {threshold}]",
                "jb .Ltake_back{id}",
            ],
            update: [
                "sub rdi, {frame_size}",
            ],
            publish: [
                "mov [rdi + {committed}], rcx",
            ],
            aside: [
                // A short call is taken back, as in `Chain::take_back`: `rdx` is where its entry is.
                ".Ltake_back{id}:",
                "mov rdx, [rsi + {position}]",
                "mov ecx, edx",
                "sub ecx, [rdi + {frame_position}]",
                "sub rdx, rcx",
                "mov rcx, [rsi + {written}]",
                "cmp rdx, [rcx + {committed}]",
                "jb .Lrelease_and_call_rust{id}",
                "mov [rsi + {position}], rdx",
                "mov [rcx + {offered}], rdx",
                "dec qword ptr [rcx + {records}]",
                "inc qword ptr [rcx + {taken_back}]",
                "mov rcx, [rsp + {function}]",
                "shl rcx, 3",
                "add rcx, [rsi + {short_counts}]",
                "inc qword ptr [rcx]",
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
                "jb .Lrelease{id}",
                "mov rcx, [rsi + {written}]",
                "mov [rcx + {committed}], rdx",
                "jmp .Lrelease{id}",
            ],
            exits_until_sample = const PRODUCER + offsets::EXITS_UNTIL_SAMPLE,
            taken_back = const offsets::WRITTEN_TAKEN_BACK,
            short_counts = const PRODUCER + offsets::SHORT_COUNTS,
        );
    };
}

entry_trampoline!(entry, entry_in_rust, Caller::Stub);
exit_trampoline!(exit, exit_in_rust, Caller::Stub);
entry_trampoline!(compiled_entry, compiled_entry_in_rust, Caller::CompiledSled);
exit_trampoline!(compiled_exit, compiled_exit_in_rust, Caller::CompiledSled);
exit_trampoline!(library_exit, compiled_exit_in_rust, Caller::LibraryCall);
