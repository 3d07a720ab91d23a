//! Lets the trampolines tell, with one comparison, that no thread is panicking.
//!
//! They cannot afford a call of `std::thread::panicking`, and a panic hook would miss
//! `resume_unwind` and could be replaced. So they read the count of panicking threads that `std`
//! keeps, whose symbol `build.rs` finds. It only decides whether Rust writes a record; whether the
//! thread is panicking is then asked of `std`.

use std::sync::atomic::AtomicUsize;

/// A word whose low half is 0 only if no thread is panicking. If `std`'s is not to be had, it is
/// never 0, and recording is slower but still right.
pub fn panic_count() -> &'static AtomicUsize {
    static NEVER_ZERO: AtomicUsize = AtomicUsize::new(1);
    count_of_std().unwrap_or(&NEVER_ZERO)
}

#[cfg(all(has_panic_count, not(may_rebuild_std)))]
fn count_of_std() -> Option<&'static AtomicUsize> {
    // SAFETY: `std` defines the symbol as an `AtomicUsize`, and it is only read here.
    unsafe extern "C" {
        #[link_name = env!("XRAY_PANIC_COUNT")]
        safe static COUNT: AtomicUsize;
    }
    Some(&COUNT)
}

#[cfg(may_rebuild_std)]
fn count_of_std() -> Option<&'static AtomicUsize> {
    // SAFETY: as above. A weak symbol that is not defined has the address 0, which is `None`.
    unsafe extern "C" {
        #[link_name = env!("XRAY_PANIC_COUNT")]
        #[linkage = "extern_weak"]
        safe static COUNT: Option<&'static AtomicUsize>;
    }
    COUNT
}

#[cfg(not(has_panic_count))]
fn count_of_std() -> Option<&'static AtomicUsize> {
    None
}

#[test]
fn the_count_is_that_of_std() {
    use std::sync::atomic::Ordering::Relaxed;

    struct CheckWhileUnwinding<'a>(&'a mut usize);
    impl Drop for CheckWhileUnwinding<'_> {
        fn drop(&mut self) {
            *self.0 = count_of_std().map_or(0, |count| count.load(Relaxed));
        }
    }
    let mut seen = 0;
    _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let _check = CheckWhileUnwinding(&mut seen);
        std::panic::resume_unwind(Box::new(()))
    }));
    assert_ne!(seen as u32, 0);
}
