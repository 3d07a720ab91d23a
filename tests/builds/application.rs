// A program with no attribute of its own.
fn main() {
    assert_eq!(library::run(), 105);
}
