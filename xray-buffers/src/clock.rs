//! The clock of a log: the CPU's counter where that is steady, or else the monotonic clock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use xray_fmt::Moment;

use crate::arch::{self, ClockSource};

const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// Each end is good to about 10 ns, so this gives the frequency to about 10 parts in a million.
const CALIBRATION: Duration = Duration::from_millis(2);

/// The clock of an arena, with a way to read it that this CPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Clock(ClockSource);

/// When and where something happened.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Timestamp {
    /// The time.
    pub ticks: u64,
    /// The number of the CPU.
    pub cpu: u16,
}

impl Clock {
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub const MONOTONIC: Self = Self(ClockSource::Monotonic);

    /// Each way that this CPU has to read its counter, the cheapest first. All give the same time.
    pub fn counters() -> impl Iterator<Item = Self> {
        arch::counters().map(Self)
    }

    /// The cheapest clock that is right on this CPU. `XRAY_CLOCK=monotonic` rules out the counter,
    /// for machines on which it differs between CPUs.
    pub fn detect() -> Self {
        let refused = std::env::var_os("XRAY_CLOCK").is_some_and(|name| name == "monotonic");
        Self::counters().find(|_| !refused).unwrap_or(Self::MONOTONIC)
    }

    /// How it is read. The monotonic clock is the source with the number 0.
    pub fn source(self) -> ClockSource {
        self.0
    }

    /// Whether it is the CPU's counter, which assembly can read.
    pub fn is_counter(self) -> bool {
        self != Self::MONOTONIC
    }

    #[inline(always)]
    pub(crate) fn stamp(self) -> Timestamp {
        // SAFETY: a source other than the monotonic clock comes only from `arch::counters`.
        let (ticks, cpu) = match unsafe { arch::read_counter(self.0) } {
            Some(reading) => reading,
            // SAFETY: `sched_getcpu` has no preconditions.
            None => (monotonic_nanos(), unsafe { libc::sched_getcpu() } as u16 & 0x7FFF),
        };
        Timestamp { ticks, cpu }
    }

    /// The time in ticks.
    #[inline]
    pub fn now(self) -> u64 {
        self.stamp().ticks
    }

    /// The time on a clock that [`Clock::is_counter`] or not, for a caller that has no `Clock`.
    #[inline]
    pub fn now_on(is_counter: bool) -> u64 {
        if is_counter { arch::counter() } else { monotonic_nanos() }
    }

    pub(crate) fn moment(self) -> Moment {
        let since_1970 = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let (ticks, unix_nanos) = self.beside(&|| since_1970().as_nanos() as u64, 2);
        Moment { ticks, unix_nanos }
    }

    /// Ticks in a second. Many machines do not publish the counter's, so the first call takes 2 ms to
    /// measure it.
    pub fn frequency(self) -> u64 {
        static PRECISE: AtomicU64 = AtomicU64::new(0);
        self.measure_once(&PRECISE, CALIBRATION)
    }

    /// Turns a time into ticks, to about a part in a thousand.
    pub fn ticks_in(self, time: Duration) -> u64 {
        static ROUGH: AtomicU64 = AtomicU64::new(0);
        let frequency =
            if time.is_zero() { 0 } else { self.measure_once(&ROUGH, CALIBRATION / 40) };
        // The bound keeps any sum of a time and this from overflowing.
        (time.as_secs_f64() * frequency as f64).ceil().min((1_u64 << 60) as f64) as u64
    }

    /// No lock, since this can run in the handler of a fatal signal.
    fn measure_once(self, known: &AtomicU64, period: Duration) -> u64 {
        if self == Self::MONOTONIC {
            return NANOS_PER_SECOND;
        }
        if known.load(Relaxed) == 0 {
            known.store(self.measure(period), Relaxed);
        }
        known.load(Relaxed)
    }

    fn measure(self, period: Duration) -> u64 {
        let (first_ticks, first_nanos) = self.beside(&monotonic_nanos, 16);
        std::thread::sleep(period);
        let (ticks, nanos) = self.beside(&monotonic_nanos, 16);
        let scaled = u128::from(ticks.saturating_sub(first_ticks)) * u128::from(NANOS_PER_SECOND);
        (scaled / u128::from(nanos.saturating_sub(first_nanos)).max(1)).max(1) as u64
    }

    /// Reads this clock and `other` at once. The quickest of several tries is one that nothing interrupted.
    fn beside(self, other: &dyn Fn() -> u64, tries: u32) -> (u64, u64) {
        let read = |_| {
            let (before, nanos, after) = (self.now(), other(), self.now());
            (after.wrapping_sub(before), before.midpoint(after), nanos)
        };
        let (_, ticks, nanos) = (0..tries).map(read).min().unwrap_or_default();
        (ticks, nanos)
    }
}

fn monotonic_nanos() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writes.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * NANOS_PER_SECOND + time.tv_nsec as u64
}
