//! The clock of a log: the TSC where that is steady, or else the monotonic clock.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, __cpuid_count, __rdtscp, _rdtsc};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use xray_fmt::Moment;

const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// Each end is good to about 10 ns, so this gives the frequency to about 10 parts in a million.
const CALIBRATION: Duration = Duration::from_millis(2);

/// How to read the time and the current CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Clock {
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    Monotonic,
    /// The TSC, read with the CPU by `rdtscp`, which also waits for earlier instructions.
    Rdtscp,
    /// The TSC by `rdtsc`, and the CPU by `rdpid`.
    Rdpid,
}

/// When and where something happened.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Stamp {
    pub ticks: u64,
    pub cpu: u16,
}

impl Clock {
    /// Linux keeps the CPU in these bits of `TSC_AUX`, and the NUMA node above them.
    pub const CPU_MASK: u32 = 0xFFF;

    /// The cheapest clock that is right on this CPU. `XRAY_CLOCK=monotonic` rules out the TSC, for
    /// machines on which it differs between CPUs.
    pub fn detect() -> Self {
        let has = |register: u32, bit: u32| register >> bit & 1 != 0;
        let invariant = __cpuid(0x8000_0000).eax >= 0x8000_0007 && has(__cpuid(0x8000_0007).edx, 8);
        let refused = std::env::var_os("XRAY_CLOCK").is_some_and(|name| name == "monotonic");
        if refused || !invariant || !has(__cpuid(0x8000_0001).edx, 27) {
            Self::Monotonic
        } else if __cpuid(0).eax >= 7 && has(__cpuid_count(7, 0).ecx, 22) {
            Self::Rdpid
        } else {
            Self::Rdtscp
        }
    }

    pub(crate) fn from_number(number: u32) -> Option<Self> {
        [Self::Monotonic, Self::Rdtscp, Self::Rdpid].into_iter().find(|&it| it as u32 == number)
    }

    #[inline(always)]
    pub(crate) fn stamp(self) -> Stamp {
        let (ticks, cpu) = match self {
            // SAFETY: `detect` chooses this clock only on a CPU that has `rdpid`, which changes
            // nothing but its operand.
            Self::Rdpid => unsafe {
                let aux: u64;
                asm!("rdpid {}", out(reg) aux, options(nomem, nostack, preserves_flags));
                (_rdtsc(), aux as u32 & Self::CPU_MASK)
            },
            Self::Rdtscp => {
                let mut aux = 0;
                // SAFETY: `detect` chooses this clock only on a CPU that has `rdtscp`.
                (unsafe { __rdtscp(&mut aux) }, aux & Self::CPU_MASK)
            }
            // SAFETY: `sched_getcpu` has no preconditions.
            Self::Monotonic => (monotonic_nanos(), unsafe { libc::sched_getcpu() } as u32),
        };
        Stamp { ticks, cpu: cpu as u16 }
    }

    /// The time in ticks.
    #[inline]
    pub fn now(self) -> u64 {
        self.stamp().ticks
    }

    pub(crate) fn moment(self) -> Moment {
        let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Moment { ticks: self.now(), unix_nanos: since_1970.as_nanos() as u64 }
    }

    /// Ticks in a second. Many machines do not publish the TSC's, so this takes 2 ms to measure it.
    pub fn frequency(self) -> u64 {
        if self == Self::Monotonic {
            return NANOS_PER_SECOND;
        }
        let (first_ticks, first_nanos) = self.beside_monotonic();
        std::thread::sleep(CALIBRATION);
        let (ticks, nanos) = self.beside_monotonic();
        let scaled = u128::from(ticks.saturating_sub(first_ticks)) * u128::from(NANOS_PER_SECOND);
        (scaled / u128::from(nanos - first_nanos).max(1)).max(1) as u64
    }

    /// Reads both clocks at once. The quickest of several tries is one that nothing interrupted.
    fn beside_monotonic(self) -> (u64, u64) {
        let read = |_| {
            let (before, nanos, after) = (self.now(), monotonic_nanos(), self.now());
            (after.wrapping_sub(before), before.midpoint(after), nanos)
        };
        let (_, ticks, nanos) = (0..16).map(read).min().unwrap_or_default();
        (ticks, nanos)
    }
}

fn monotonic_nanos() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writes.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * NANOS_PER_SECOND + time.tv_nsec as u64
}
