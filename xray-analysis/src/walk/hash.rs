//! Picks calls evenly, for a sample or for a worker.

/// A number for a call that looks random, but is the same on every run.
#[inline(always)]
pub(crate) fn call_hash(thread: u32, number: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (number ^ u64::from(thread) << 40).wrapping_add(1).wrapping_mul(ODD);
    (mixed ^ mixed >> 32).wrapping_mul(ODD)
}
