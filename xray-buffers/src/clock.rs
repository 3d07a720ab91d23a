//! The clock of a log: the TSC where that is steady, or else the monotonic clock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use xray_fmt::Moment;

use crate::x86_64;

const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// Each end is good to about 10 ns, so this gives the frequency to about 10 parts in a million.
const CALIBRATION: Duration = Duration::from_millis(2);

/// How to read the time and the current CPU. Only [`Clock::detect`] gives one that a CPU may lack.
///
/// ```
/// # use std::time::Duration;
/// # use xray_buffers::Clock;
/// let clock = Clock::detect();
/// let start = clock.now();
/// let seconds = clock.now().saturating_sub(start) as f64 / clock.frequency() as f64;
/// println!("reading the clock took {seconds} s");
///
/// assert_eq!(Clock::Monotonic.frequency(), 1_000_000_000);
/// assert_eq!(Clock::Monotonic.ticks_in(Duration::from_millis(250)), 250_000_000);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Clock {
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    Monotonic,
    /// The TSC, read with the CPU by `rdtscp`, which also waits for earlier instructions.
    #[non_exhaustive]
    Rdtscp,
    /// The TSC by `rdtsc`, and the CPU by `rdpid`.
    #[non_exhaustive]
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
        let refused = std::env::var_os("XRAY_CLOCK").is_some_and(|name| name == "monotonic");
        if refused || !x86_64::has_invariant_tsc() {
            Self::Monotonic
        } else if x86_64::has_rdpid() {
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
            // SAFETY: only `detect` chooses this clock, here or in `xray record` on the same CPU.
            Self::Rdpid => unsafe { x86_64::rdtsc_rdpid() },
            // SAFETY: as above.
            Self::Rdtscp => unsafe { x86_64::rdtscp() },
            // SAFETY: `sched_getcpu` has no preconditions.
            Self::Monotonic => (monotonic_nanos(), unsafe { libc::sched_getcpu() } as u32),
        };
        Stamp { ticks, cpu: (cpu & Self::CPU_MASK) as u16 }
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

    /// Ticks in a second. Many machines do not publish the TSC's, so the first call takes 2 ms to
    /// measure it.
    pub fn frequency(self) -> u64 {
        static TSC: AtomicU64 = AtomicU64::new(0);
        self.measure_once(&TSC, CALIBRATION)
    }

    /// Turns a time into ticks, to about a part in a thousand.
    pub fn ticks_in(self, time: Duration) -> u64 {
        static ROUGH_TSC: AtomicU64 = AtomicU64::new(0);
        let frequency =
            if time.is_zero() { 0 } else { self.measure_once(&ROUGH_TSC, CALIBRATION / 40) };
        // The bound keeps any sum of a time and this from overflowing.
        (time.as_secs_f64() * frequency as f64).ceil().min((1_u64 << 60) as f64) as u64
    }

    /// No lock, since this can run in the handler of a fatal signal.
    fn measure_once(self, known: &AtomicU64, period: Duration) -> u64 {
        if self == Self::Monotonic {
            return NANOS_PER_SECOND;
        }
        if known.load(Relaxed) == 0 {
            known.store(self.measure(period), Relaxed);
        }
        known.load(Relaxed)
    }

    fn measure(self, period: Duration) -> u64 {
        let (first_ticks, first_nanos) = self.beside_monotonic();
        std::thread::sleep(period);
        let (ticks, nanos) = self.beside_monotonic();
        let scaled = u128::from(ticks.saturating_sub(first_ticks)) * u128::from(NANOS_PER_SECOND);
        (scaled / u128::from(nanos.saturating_sub(first_nanos)).max(1)).max(1) as u64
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
