// Pure functions whose results are used only under a condition, after the exit.
use std::hint::black_box;
use std::task::{Context, Poll, Waker};
use xray_rt::{xray, xray_block};

#[inline(never)]
fn heavy(seed: u64) -> u64 {
    (0..200_000).fold(seed, |n, i| (n ^ i).rotate_left(5).wrapping_mul(31))
}

#[xray]
fn tail(n: u64) -> u64 {
    heavy(n)
}

#[xray]
fn early(n: u64) -> u64 {
    if n > 0 {
        return heavy(n);
    }
    0
}

#[xray]
fn failing(n: u64) -> Result<u64, u64> {
    Err(heavy(n))?
}

#[xray]
fn pair(n: u64) -> (u32, u32) {
    (0, heavy(n) as u32)
}

#[xray]
fn array(n: u64) -> [u64; 8] {
    [heavy(n); 8]
}

// The optimiser makes the last `powf` a tail call.
#[xray]
#[inline(never)]
fn with_power(x: f64) -> f64 {
    macro_rules! four { ($x:expr) => { $x.powf(x).powf(x).powf(x).powf(x) }; }
    four!(four!(four!(four!(four!(four!(four!(four!(x))))))))
}

#[xray]
async fn polled(n: u64) -> u64 {
    heavy(n)
}

macro_rules! each {
    ($($name:literal => $call:expr,)*) => {$(
        for _ in 0..20 {
            xray_block!($name, {
                let result = $call;
                if black_box(true) {
                    let _ = black_box(result);
                }
            });
        }
    )*};
}

fn main() {
    each! {
        "around tail" => tail(black_box(1)),
        "around early" => early(black_box(1)),
        "around failing" => failing(black_box(1)),
        "around pair" => pair(black_box(1)),
        "around array" => array(black_box(1)),
        "around with_power" => with_power(black_box(1.01)),
        "around block" => xray_block!("block", { heavy(black_box(1)) }),
        "around polled" => match std::pin::pin!(polled(black_box(1))).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(n) => n,
            Poll::Pending => 0,
        },
    }
}
