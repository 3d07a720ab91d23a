//! For a CPU that has no sleds yet, so that the `xray` command builds there.

/// The largest page size that Linux uses on any such CPU.
pub const MAX_PAGE_SIZE: usize = 64 << 10;

pub(crate) const OWN_SYSTEM_CALLS: &[(i64, &str)] = &[];

/// How the time is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum ClockSource {
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    Monotonic,
}

pub(crate) fn counters() -> impl Iterator<Item = ClockSource> {
    std::iter::empty()
}

pub(crate) unsafe fn read_counter(_: ClockSource) -> Option<(u64, u16)> {
    None
}

pub(crate) fn counter() -> u64 {
    0
}

pub(crate) fn prefetch_for_write<T>(_: *const T) {}

pub(crate) unsafe fn call_on_stack(
    argument: *mut u8,
    function: extern "C" fn(*mut u8),
    _: *mut u8,
) {
    function(argument);
}
