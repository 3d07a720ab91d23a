// edition 2021
// A return or ? keeps its function, its coercions and its temporaries, wherever it stands.
#![deny(warnings)]
use std::cell::RefCell;
use std::ops::ControlFlow;
use std::task::Poll;
use xray_rt::xray;

thread_local!(static SEEN: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) });
struct Tag(&'static str);
impl Drop for Tag {
    fn drop(&mut self) {
        SEEN.with_borrow_mut(|s| s.push(self.0));
    }
}

#[xray]
fn returned_temporary() -> usize {
    let _local = Tag("local");
    return Tag("temp").0.len()
}

#[xray]
fn others_return_too(n: u8) -> u8 {
    fn item() -> char {
        return 'a';
    }
    let closure = || -> Option<bool> { return Some(n.checked_sub(1)? > 0) };
    let _future = async { return "text" };
    if closure() == Some(true) { item() as u8 } else { return 0 }
}

#[xray]
fn inferred_later() -> Result<u8, ()> {
    let mut slot = None;
    for _ in 0..2 {
        if let Some(result) = slot.take() {
            let n: u8 = (result)?;
            return Ok(n);
        }
        slot = Some(Ok::<u8, ()>(4));
    }
    Err(())
}

#[xray]
fn flows(step: ControlFlow<u8, u8>) -> ControlFlow<u8, u8> {
    ControlFlow::Continue(step? + 1)
}

#[xray]
fn polls(step: Poll<Result<u8, u8>>) -> Poll<Result<u8, u8>> {
    step?.map(Ok)
}

#[xray]
fn function_pointer(first: bool) -> fn(u8) -> u32 {
    if first {
        return |n| n.count_ones();
    }
    u32::from
}

#[xray]
fn returns_blocks(way: u8, at: *const u8) -> u8 {
    if way == 0 {
        return unsafe { *at };
    }
    return loop {
        break way;
    };
}

fn main() {
    assert_eq!((returns_blocks(0, &7), returns_blocks(1, &7)), (7, 1));
    assert_eq!(returned_temporary(), 4);
    assert_eq!(SEEN.take(), ["local", "temp"]);
    assert_eq!((others_return_too(2), others_return_too(0)), (97, 0));
    assert_eq!(inferred_later(), Ok(4));
    assert_eq!(flows(ControlFlow::Break(1)), ControlFlow::Break(1));
    assert_eq!(polls(Poll::Ready(Err(2))), Poll::Ready(Err(2)));
    assert_eq!((function_pointer(true)(3), function_pointer(false)(3)), (2, 3));
}
