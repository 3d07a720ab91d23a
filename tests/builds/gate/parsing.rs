//! The first test program, which stays as quick as it was.

#[xray_rt::xray]
fn parse() {}

#[test]
fn parses() {
    (0..25).for_each(|_| parse());
}
