//! The instructions that Rust has no portable name for.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, __cpuid_count, __rdtscp, _rdtsc};

/// Whether the TSC runs at one rate in every power state, and `rdtscp` can read it.
pub fn has_invariant_tsc() -> bool {
    __cpuid(0x8000_0000).eax >= 0x8000_0007
        && has(__cpuid(0x8000_0007).edx, 8)
        && has(__cpuid(0x8000_0001).edx, 27)
}

pub fn has_rdpid() -> bool {
    __cpuid(0).eax >= 7 && has(__cpuid_count(7, 0).ecx, 22)
}

fn has(register: u32, bit: u32) -> bool {
    register >> bit & 1 != 0
}

/// The TSC and `TSC_AUX`.
///
/// # Safety
///
/// [`has_rdpid`] must hold.
#[inline(always)]
pub unsafe fn rdtsc_rdpid() -> (u64, u32) {
    let aux: u64;
    // SAFETY: the CPU has `rdpid`, which changes nothing but its operand.
    unsafe {
        let ticks = _rdtsc();
        asm!("rdpid {}", out(reg) aux, options(nomem, nostack, preserves_flags));
        (ticks, aux as u32)
    }
}

/// The TSC and `TSC_AUX`.
///
/// # Safety
///
/// [`has_invariant_tsc`] must hold.
#[inline(always)]
pub unsafe fn rdtscp() -> (u64, u32) {
    let mut aux = 0;
    // SAFETY: the CPU has the instruction.
    (unsafe { __rdtscp(&mut aux) }, aux)
}

#[inline(always)]
pub fn prefetch_for_write<T>(address: *const T) {
    // SAFETY: a prefetch never faults, and is a nop on the oldest CPUs.
    unsafe { asm!("prefetchw [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) };
}
