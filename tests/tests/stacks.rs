//! Calls are right when a thread leaves its stack by `longjmp`, or runs on another one.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::time::Duration;

use xray_fmt::Cut;
use xray_rt::{xray, xray_custom_event};
use xray_tests::Sandbox;
use xray_tests::workload::*;

xray_tests::llvm_judges_every_log!();

type JumpBuffer = MaybeUninit<[u64; 32]>;

unsafe extern "C" {
    fn _longjmp(buffer: *mut JumpBuffer, value: c_int) -> !;
    fn _setjmp(buffer: *mut JumpBuffer) -> c_int;
}

/// Calls `work`, which may jump to the buffer that it is given. It stands for a C library, and is
/// in assembly because Rust cannot call a function that returns twice.
#[unsafe(naked)]
extern "C" fn protected(work: extern "C" fn(*mut JumpBuffer)) {
    std::arch::naked_asm!(
        "push rbx; sub rsp, 4096; mov rbx, rdi",
        "mov rdi, rsp; call {setjmp}; test eax, eax; jnz 2f",
        "mov rdi, rsp; call rbx",
        "2: add rsp, 4096; pop rbx; ret",
        setjmp = sym _setjmp,
    )
}

#[xray]
#[inline(never)]
extern "C" fn raise(buffer: *mut JumpBuffer) {
    // SAFETY: `protected` has filled the buffer, and the frames between own nothing.
    unsafe { _longjmp(buffer, 1) }
}

#[xray(args(depth = 1))]
#[inline(never)]
extern "C" fn raise_further_in(buffer: *mut JumpBuffer) {
    raise(buffer);
}

#[xray(args(milliseconds))]
#[inline(never)]
fn later(milliseconds: u64) {
    sleep_ms(milliseconds);
}

#[test]
fn a_call_that_longjmp_left_ends_there_and_takes_in_no_later_call() {
    let trace = Sandbox::streamed(|| {
        outer(|| {
            protected(raise_further_in);
            inner(|| sleep_ms(20));
            (0..3).for_each(|_| protected(raise));
            later(20);
        });
    });
    assert_eq!(trace.cuts("raise"), [Cut::Lost; 4]);
    assert_eq!(Vec::from_iter(trace.calls("raise").iter().map(|call| call.depth)), [2, 1, 1, 1]);
    assert!(trace.calls("raise").iter().all(|call| call.duration < Duration::from_millis(20)));
    let depths = ["raise_further_in", "inner", "later"].map(|name| trace.call(name).depth);
    assert_eq!((depths, trace.complete("outer")), ([1; 3], 1));
}

#[test]
fn a_coroutine_on_a_higher_stack_leaves_its_callers_open() {
    const SIZE: usize = 256 << 10;
    extern "C" fn coroutine() {
        inner(|| leaves(2));
        later(0);
    }
    /// Runs `function` on the stack that starts at `stack`, and comes back.
    fn run_on(stack: *mut c_void, function: extern "C" fn()) {
        // SAFETY: the contexts stay in place until the function returns, and the stack is unused.
        unsafe {
            let [mut back, mut there] = [std::mem::zeroed::<libc::ucontext_t>(); 2];
            libc::getcontext(&mut there);
            (there.uc_stack.ss_sp, there.uc_stack.ss_size) = (stack, SIZE);
            there.uc_link = &mut back;
            libc::makecontext(&mut there, function, 0);
            libc::swapcontext(&mut back, &there);
        }
    }
    static HIGHER: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    extern "C" fn on_lower() {
        let higher = std::ptr::with_exposed_provenance_mut(*HIGHER.wait());
        outer(|| (0..2).for_each(|_| run_on(higher, coroutine)));
    }
    let trace = Sandbox::streamed(|| {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
        // SAFETY: the mapping is new. It holds two stacks with a guard page between them.
        let lower = unsafe {
            let lower = libc::mmap(std::ptr::null_mut(), 2 * SIZE + 4096, access, flags, -1, 0);
            libc::mprotect(lower.byte_add(SIZE), 4096, libc::PROT_NONE);
            lower
        };
        HIGHER.set(lower.expose_provenance() + SIZE + 4096).unwrap();
        run_on(lower, on_lower);
    });
    assert_eq!(trace.assert_each_holds("outer", 8), 1);
}

/// Has `handler` take `SIGUSR1` on the signal stack, and returns a way to raise that signal.
fn on_signal_stack(handler: extern "C" fn(c_int)) -> impl Fn() + Copy {
    // SAFETY: zeroes are a valid action, and the handler has the type that its flags ask for.
    unsafe {
        let mut action = std::mem::zeroed::<libc::sigaction>();
        (action.sa_sigaction, action.sa_flags) = (handler as *const () as usize, libc::SA_ONSTACK);
        libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut());
    }
    // SAFETY: the signal has a handler.
    || assert_eq!(unsafe { libc::raise(libc::SIGUSR1) }, 0)
}

#[test]
fn a_handler_on_a_signal_stack_in_a_callers_frame_leaves_the_calls_open() {
    extern "C" fn handler(_: c_int) {
        leaves(2);
    }
    let trace = Sandbox::streamed(|| {
        let mut bytes = [0_u8; 16 << 10];
        let (ss_sp, ss_size) = (bytes.as_mut_ptr().cast(), bytes.len());
        let stack = libc::stack_t { ss_sp, ss_flags: 0, ss_size };
        // SAFETY: the only signal comes while `bytes` lives.
        assert_eq!(unsafe { libc::sigaltstack(&stack, std::ptr::null_mut()) }, 0);
        let signal = on_signal_stack(handler);
        recurse(2, &mut || signal());
    });
    assert_eq!((trace.assert_each_holds("recurse", 3), trace.complete("recurse")), (1, 2));
}

#[test]
fn every_kind_of_record_fits_on_the_signal_stack_that_std_sets_up() {
    #[xray]
    async fn polled() {}
    extern "C" fn handler(_: c_int) {
        // Enough for a new block, too.
        leaves(5_000);
        later(0);
        xray_custom_event!("signal {}", black_box(7));
        let context = &mut std::task::Context::from_waker(std::task::Waker::noop());
        assert!(std::pin::pin!(polled()).poll(context).is_ready());
    }
    let trace = Sandbox::streamed(|| {
        let signal = on_signal_stack(handler);
        // The thread's first record is in the handler.
        on_thread("signalled", || {
            signal();
            outer(signal);
        });
    });
    assert_eq!(["leaf", "later", "outer"].map(|name| trace.complete(name)), [10_000, 2, 1]);
    assert_eq!((trace.events().len(), trace.async_calls("polled").len()), (2, 2));
}
