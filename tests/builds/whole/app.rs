//! A program that knows nothing of xray. Its argument chooses what it does.

use std::hint::black_box;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use store::Save;

fn main() {
    match std::env::args().nth(1).as_deref() {
        None => calls(),
        Some("tail-calls") => tail_calls(),
        Some("panics") => panics(),
        Some("hot") => hot(),
        Some("for-ever") => loop {
            first_load();
        },
        Some("hot-wrapper") => (0..20_000_000).for_each(|_| wrapper()),
        Some("profiled") => profiled(),
        Some("fork") => fork(),
        #[cfg(has_c)]
        Some("c") => leap_and_land(),
        Some(other) => panic!("{other}"),
    }
    black_box(());
}

#[cfg(has_c)]
unsafe extern "C" {
    safe fn leap_and_land();
}

#[inline(never)]
fn calls() {
    let sum: u64 = (0..100).map(store::get).sum();
    let sizes = store::size_of_value(1_u8) + store::size_of_value(1_u64) + 1_u8.save() + 'a'.save();
    let mut future: std::pin::Pin<Box<dyn Future<Output = ()>>> = black_box(Box::pin(serve()));
    while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
    println!("{sum} {sizes} {}", answer::answer!());
}

async fn serve() {
    let mut polls = 0;
    let third_time = |_: &mut Context<'_>| {
        polls += 1;
        if black_box(polls) < 3 { Poll::Pending } else { Poll::Ready(()) }
    };
    std::future::poll_fn(third_time).await;
}

#[inline(never)]
fn tail_calls() {
    forward(black_box(20));
    through_pointer(black_box(nap), black_box(20));
    // With a call in place of each jump, this would overflow the stack.
    assert!(is_even(black_box(1_000_000)));
    for depth in 0..300 {
        assert_eq!(at_depth(black_box(depth)), "80");
    }
}

#[inline(never)]
fn forward(millis: u64) {
    nap(millis + 1);
}

#[inline(never)]
fn through_pointer(callee: fn(u64), millis: u64) {
    callee(millis);
}

#[inline(never)]
fn nap(millis: u64) {
    std::thread::sleep(Duration::from_millis(millis));
}

#[inline(never)]
fn is_even(number: u64) -> bool {
    number == 0 || is_odd(number - 1)
}

#[inline(never)]
fn is_odd(number: u64) -> bool {
    number != 0 && is_even(number - 1)
}

/// Some of these depths put a page's end just above the return address.
#[inline(never)]
fn at_depth(depth: u32) -> String {
    if depth > 0 {
        return black_box(at_depth(depth - 1));
    }
    let (mut host, mut port) = ([0_u8; 16], [0_u8; 16]);
    let address: [u8; 16] = [2, 0, 0, 80, 127, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0];
    const NUMERIC: i32 = 3;
    black_box(seven_arguments as NameInfo)(&address, 16, &mut host, 16, &mut port, 16, NUMERIC);
    String::from_utf8_lossy(&port[..2]).into()
}

type NameInfo = fn(&[u8; 16], u32, &mut [u8; 16], u32, &mut [u8; 16], u32, i32) -> i32;

/// Jumps to the C library with an argument on the stack.
fn seven_arguments(
    address: &[u8; 16],
    size: u32,
    host: &mut [u8; 16],
    host_size: u32,
    port: &mut [u8; 16],
    port_size: u32,
    flags: i32,
) -> i32 {
    unsafe extern "C" {
        safe fn getnameinfo(
            _: &[u8; 16],
            _: u32,
            _: &mut [u8; 16],
            _: u32,
            _: &mut [u8; 16],
            _: u32,
            _: i32,
        ) -> i32;
    }
    getnameinfo(address, size, host, host_size, port, port_size, flags)
}

#[inline(never)]
fn panics() {
    for _ in 0..10 {
        assert!(std::panic::catch_unwind(|| fail_below(black_box(2))).is_err());
        store::get(0);
    }
}

#[inline(never)]
fn fail_below(depth: u32) {
    if depth == 0 {
        std::thread::sleep(Duration::from_millis(1));
        std::panic::resume_unwind(Box::new(()));
    }
    fail_below(depth - 1);
    black_box(());
}

/// Two loads, one after the other, and a function that is quick and seldom called.
#[inline(never)]
fn hot() {
    for function in black_box([first_load as fn(), second_load]) {
        for _ in 0..20 {
            (0..1_000_000).for_each(|_| function());
            seldom();
        }
    }
}

#[inline(never)]
fn first_load() {
    black_box(1);
}

#[inline(never)]
fn wrapper() {
    first_load();
}

/// Takes backtraces in a signal handler, as a profiler inside the program does.
#[inline(never)]
fn profiled() {
    unsafe extern "C" {
        safe fn signal(signal: i32, handler: extern "C" fn(i32)) -> usize;
        safe fn ualarm(first: u32, interval: u32) -> u32;
        safe fn backtrace(frames: &mut [usize; 32], size: i32) -> i32;
    }
    extern "C" fn sample(_: i32) {
        black_box(backtrace(&mut [0; 32], 32));
    }
    const SIGALRM: i32 = 14;
    // The first backtrace loads a library.
    sample(0);
    signal(SIGALRM, sample);
    ualarm(200, 200);
    for _ in 0..1_000_000 {
        wrapper();
        black_box(drop as fn(Box<u8>))(Box::new(0));
    }
    ualarm(0, 0);
}

#[inline(never)]
fn second_load() {
    black_box(2);
}

#[inline(never)]
fn seldom() {
    black_box(3);
}

/// The child meets one function that its parent has dropped, and one that it must drop itself.
#[inline(never)]
fn fork() {
    unsafe extern "C" {
        safe fn fork() -> i32;
        safe fn wait(status: usize) -> i32;
    }
    (0..20_000_000).for_each(|_| first_load());
    if fork() == 0 { hot() } else { _ = wait(0) }
}

#[test]
fn the_store_answers() {
    assert_eq!(store::get(1), 2);
}
