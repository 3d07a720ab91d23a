//! Every register and the red zone survive the trampolines, however they are saved.

use std::arch::asm;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

use super::preserve::{SAVING, Saving, each};
use super::record_tests::turn_to_trace;
use super::trampoline;
use crate::Recorder;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(64))]
struct Machine {
    vectors: [[u64; 8]; 32],
    masks: [u64; 8],
    red_zone: [u64; 16],
    general: [u64; 9],
}

/// Bytes in a vector register, as far as the test looks.
static WIDTH: AtomicUsize = AtomicUsize::new(0);
static HANDLED: AtomicU32 = AtomicU32::new(0);

/// Loads `machine`, runs the stubs of a call of function 1 if `traced`, and stores it again.
fn pass_through(machine: &mut Machine, traced: bool) {
    macro_rules! vectors {
        ($xmm:literal, $ymm:literal, $zmm:literal, $mask:literal) => {
            concat!(
                "cmp r13, 32\n jb 2f\n je 3f\n",
                each!(0..16, $zmm),
                "\n",
                each!(16..32, $zmm),
                "\n",
                each!(0..8, $mask),
                "\n jmp 4f\n 2:\n",
                each!(0..16, $xmm),
                "\n jmp 4f\n 3:\n",
                each!(0..16, $ymm),
                "\n 4:",
            )
        };
    }
    macro_rules! general {
        ($instruction:literal) => {
            concat!(
                ".set .Lat, 2240\n .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n",
                $instruction,
                "\n .set .Lat, .Lat + 8\n .endr",
            )
        };
    }
    // SAFETY: the offsets are those of `Machine`, `WIDTH` is one that the CPU has, the stubs are
    // as `code::stub` makes them, and all that this changes is declared.
    unsafe {
        asm!(
            each!(0..16, r"mov rax, [r12 + 2112 + 8 * \n]; mov [rsp - 128 + 8 * \n], rax"),
            vectors!(
                r"movaps xmm\n, [r12 + 64 * \n]",
                r"vmovaps ymm\n, [r12 + 64 * \n]",
                r"vmovaps zmm\n, [r12 + 64 * \n]",
                r"kmovq k\n, [r12 + 2048 + 8 * \n]"
            ),
            general!(r"mov \register, [r12 + .Lat]"),
            "test r14, r14",
            "jz 5f",
            "lea rsp, [rsp - 128]; push 1; call {entry}",
            "lea rsp, [rsp - 128]; push 1; call {exit}",
            "5:",
            general!(r"mov [r12 + .Lat], \register"),
            vectors!(
                r"movaps [r12 + 64 * \n], xmm\n",
                r"vmovaps [r12 + 64 * \n], ymm\n",
                r"vmovaps [r12 + 64 * \n], zmm\n",
                r"kmovq [r12 + 2048 + 8 * \n], k\n"
            ),
            each!(0..16, r"mov rax, [rsp - 128 + 8 * \n]; mov [r12 + 2112 + 8 * \n], rax"),
            entry = sym trampoline::entry,
            exit = sym trampoline::exit,
            in("r12") machine,
            in("r13") WIDTH.load(Relaxed),
            in("r14") usize::from(traced),
            clobber_abi("C"),
        );
    }
}

fn filled(seed: u64) -> Machine {
    let word = |index: usize| (index as u64 + 1).wrapping_mul(seed);
    Machine {
        vectors: std::array::from_fn(|register| {
            std::array::from_fn(|lane| word(8 * register + lane))
        }),
        masks: std::array::from_fn(|index| word(300 + index)),
        red_zone: std::array::from_fn(|index| word(400 + index)),
        general: std::array::from_fn(|index| word(500 + index)),
    }
}

/// Enough calls to take the slow path for a new block, too.
fn assert_all_survives(context: &str) {
    let mut with_clean_upper_parts = filled(3);
    with_clean_upper_parts.vectors[..16].iter_mut().for_each(|vector| vector[2..].fill(0));
    for before in [filled(0x9E37_79B9_7F4A_7C15), with_clean_upper_parts].repeat(1_500) {
        let mut after = before;
        pass_through(&mut after, true);
        assert_eq!(after, before, "{context}");
    }
}

#[test]
fn every_register_and_the_red_zone_survive_each_path_and_a_handler_that_overwrites_them() {
    let _turn = turn_to_trace();
    let (avx, avx512) = (is_x86_feature_detected!("avx"), is_x86_feature_detected!("avx512bw"));
    let widest = if avx512 { 64 } else { 32 };
    let ways = [
        (Saving::Sse, 16, true),
        (Saving::Avx, 32, avx),
        (Saving::Avx512, 64, avx512),
        (Saving::Xsave, widest, avx),
    ];
    for (saving, width, _) in ways.into_iter().filter(|way| way.2) {
        WIDTH.store(width, Relaxed);
        for threshold in [Duration::ZERO, Duration::from_secs(1)] {
            let recorder = Recorder::flight().threshold(threshold).start().unwrap();
            SAVING.store(saving as u32, Relaxed);
            assert_all_survives(&format!("{saving:?}"));
            let summary = recorder.snapshot_to(std::io::sink()).unwrap();
            assert_eq!(summary.records / 2 + summary.short_calls, 3_000);
        }
        crate::set_handler(|_, _| {
            HANDLED.fetch_add(1, Relaxed);
            pass_through(&mut filled(u64::MAX), false);
        })
        .unwrap();
        assert_all_survives(&format!("{saving:?} with a handler"));
        crate::remove_handler().unwrap();
        assert_eq!(HANDLED.swap(0, Relaxed), 6_000);
    }
}
