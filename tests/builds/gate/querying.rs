//! The second test program, which gets slower if `REGRESSED` is set.

#[xray_rt::xray]
fn query() {
    if std::env::var_os("REGRESSED").is_some() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

#[test]
fn queries() {
    (0..15).for_each(|_| query());
}

#[test]
fn queries_again() {
    queries();
}
