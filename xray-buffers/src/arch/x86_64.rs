//! The time stamp counter (TSC), and other instructions that Rust has no portable name for.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, __cpuid_count, __rdtscp, _rdtsc};

/// The largest page size that Linux uses on this CPU.
pub const MAX_PAGE_SIZE: usize = 4096;
/// Linux keeps the CPU's number in these bits of `TSC_AUX`, and the NUMA node above them.
pub const CPU_MASK: u32 = 0xFFF;

/// The system calls in which threads sleep, and that other CPUs lack.
pub(crate) const OWN_SYSTEM_CALLS: &[(i64, &str)] = &[
    (libc::SYS_epoll_wait, "epoll_wait"),
    (libc::SYS_poll, "poll"),
    (libc::SYS_select, "select"),
    (libc::SYS_pause, "pause"),
    (libc::SYS_sendfile, "sendfile"),
];

/// How the time and the number of the current CPU are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum ClockSource {
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    Monotonic,
    /// The TSC and the CPU by `rdtscp`, which also waits for earlier instructions.
    Rdtscp,
    /// The TSC by `rdtsc`, and the CPU by `rdpid`.
    Rdpid,
}

/// The ways that this CPU has to read a counter of steady rate, the cheapest first.
pub(crate) fn counters() -> impl Iterator<Item = ClockSource> {
    let has = |register: u32, bit: u32| register >> bit & 1 != 0;
    let is_invariant = __cpuid(0x8000_0000).eax >= 0x8000_0007 && has(__cpuid(0x8000_0007).edx, 8);
    let has_rdtscp = is_invariant && has(__cpuid(0x8000_0001).edx, 27);
    let has_rdpid = has_rdtscp && __cpuid(0).eax >= 7 && has(__cpuid_count(7, 0).ecx, 22);
    let ways = [has_rdpid.then_some(ClockSource::Rdpid), has_rdtscp.then_some(ClockSource::Rdtscp)];
    ways.into_iter().flatten()
}

/// The counter and the current CPU, unless `source` is the monotonic clock.
///
/// # Safety
///
/// Any other source must come from [`counters`].
#[inline(always)]
pub(crate) unsafe fn read_counter(source: ClockSource) -> Option<(u64, u16)> {
    let mut aux = 0;
    // SAFETY: the CPU has these instructions, which change nothing but their operands.
    let ticks = unsafe {
        match source {
            ClockSource::Rdpid => {
                let ticks = _rdtsc();
                asm!("rdpid {:r}", out(reg) aux, options(nomem, nostack, preserves_flags));
                ticks
            }
            ClockSource::Rdtscp => __rdtscp(&mut aux),
            ClockSource::Monotonic => return None,
        }
    };
    Some((ticks, (aux & CPU_MASK) as u16))
}

/// The counter alone.
#[inline(always)]
pub(crate) fn counter() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { _rdtsc() }
}

#[inline(always)]
pub(crate) fn prefetch_for_write<T>(address: *const T) {
    // SAFETY: a prefetch never faults, and is a nop on the oldest CPUs.
    unsafe { asm!("prefetchw [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) };
}

/// Calls `function` with `argument`, on the stack that ends at `top`.
///
/// # Safety
///
/// The stack must be large enough and not in use, and `top` aligned to 16 bytes.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(
    argument: *mut u8,
    function: extern "C" fn(*mut u8),
    top: *mut u8,
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        // `rbp` leads back to the first stack, for unwinders too.
        "push rbp",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
