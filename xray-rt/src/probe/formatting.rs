//! Runs the program's own `Display` and `Debug`, for an argument or a result.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::thread;

/// Runs `format`, unless the thread is already inside such a call. A `Display` can call the very
/// function that logs it, and that would never end.
pub fn unless_nested<T>(format: impl FnOnce() -> T) -> Option<T> {
    struct Reset<'a>(&'a AtomicBool);
    impl Drop for Reset<'_> {
        fn drop(&mut self) {
            self.0.store(false, Relaxed);
        }
    }
    let flag = &thread::current().is_formatting;
    if flag.load(Relaxed) {
        return None;
    }
    flag.store(true, Relaxed);
    let _reset = Reset(flag);
    Some(format())
}
