//! Signal stacks for the traced threads that have none, such as those of a C library. Without one,
//! the kernel cannot run a handler after a stack overflow.
//!
//! A thread keeps its stack until it ends. No other thread can take it away, and a Wasm runtime or Go
//! that has found it relies on it. This can run inside the allocator, so it uses no thread-local.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use libc::{SS_DISABLE, stack_t};
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munlock, munmap};
use xray_buffers::{MAX_PAGE_SIZE, MAX_THREADS};

/// The program's handlers that ask for a signal stack move to this one from the thread's own, so it
/// is far larger than the usual ones. It takes memory only where it is used.
const SIZE: usize = 1 << 20;
const GUARD_SIZE: usize = MAX_PAGE_SIZE;

struct Loan {
    /// Its `pthread_t`, or 0. A thread that gets the id of one that a fork left behind gets its stack.
    thread: AtomicUsize,
    stack: AtomicPtr<c_void>,
}

static LOANS: [Loan; MAX_THREADS] =
    [const { Loan { thread: AtomicUsize::new(0), stack: AtomicPtr::new(null_mut()) } }; _];
/// No loan at or past this index has ever been made.
static END: AtomicUsize = AtomicUsize::new(0);

/// Gives the calling thread a signal stack, unless it has one.
pub fn provide() {
    if current().ss_flags & SS_DISABLE != 0
        && let Some(loan) = existing_loan().or_else(new_loan)
    {
        // SAFETY: the stack is this thread's until `reclaim`.
        unsafe { set(stack_t { ss_sp: loan.stack.load(Relaxed), ss_flags: 0, ss_size: SIZE }) };
    }
}

/// Frees the stack that the calling thread was given, if any. The thread is ending.
pub fn reclaim() {
    let Some(loan) = existing_loan() else { return };
    let stack = loan.stack.load(Relaxed);
    // SAFETY: the kernel has let go of the stack before it is unmapped, and refuses to while it is in
    // use. `map` has put the guard below it.
    unsafe {
        if current().ss_sp != stack
            || set(stack_t { ss_sp: null_mut(), ss_flags: SS_DISABLE, ss_size: 0 })
        {
            let _ = munmap(stack.byte_sub(GUARD_SIZE), GUARD_SIZE + SIZE);
            loan.thread.store(0, Release);
        }
    }
}

fn existing_loan() -> Option<&'static Loan> {
    let thread = this_thread();
    LOANS[..END.load(Relaxed)].iter().find(|loan| loan.thread.load(Relaxed) == thread)
}

fn new_loan() -> Option<&'static Loan> {
    let take = |loan: &Loan| {
        loan.thread.load(Relaxed) == 0
            && loan.thread.compare_exchange(0, this_thread(), AcqRel, Acquire).is_ok()
    };
    let index = LOANS.iter().position(take)?;
    END.fetch_max(index + 1, Relaxed);
    let (loan, stack) = (&LOANS[index], map());
    match stack {
        Some(stack) => loan.stack.store(stack, Relaxed),
        None => loan.thread.store(0, Release),
    }
    stack.map(|_| loan)
}

/// Returns the lowest address of a new stack, above a guard.
fn map() -> Option<*mut c_void> {
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::STACK;
    // SAFETY: the mapping is new, so nothing else uses it.
    unsafe {
        let guard =
            mmap_anonymous(null_mut(), GUARD_SIZE + SIZE, ProtFlags::empty(), flags).ok()?;
        // After `mlockall`, making it writable would otherwise fill it with memory.
        let _ = munlock(guard, GUARD_SIZE + SIZE);
        let stack = guard.byte_add(GUARD_SIZE);
        let result = mprotect(stack, SIZE, MprotectFlags::READ | MprotectFlags::WRITE);
        result.inspect_err(|_| _ = munmap(guard, GUARD_SIZE + SIZE)).ok().map(|()| stack)
    }
}

fn this_thread() -> usize {
    // SAFETY: this has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

fn current() -> stack_t {
    let mut stack = stack_t { ss_sp: null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: with no new stack, the call only fills in the old one.
    unsafe { libc::sigaltstack(std::ptr::null(), &mut stack) };
    stack
}

/// # Safety
///
/// Unless `stack` is disabled, its memory must be this thread's for as long as it is set.
unsafe fn set(stack: stack_t) -> bool {
    // SAFETY: the caller's promise is passed on.
    unsafe { libc::sigaltstack(&stack, null_mut()) == 0 }
}
