//! Signals and faults, as programs with handlers of their own have them.

use std::ffi::{c_int, c_void};

/// A handler that gets a signal's information and context.
pub type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Sets the action of `signal`, and returns the one that it had.
pub fn set_handler(
    signal: c_int,
    handler: Handler,
    flags: c_int,
    mask: &[c_int],
) -> libc::sigaction {
    // SAFETY: zeroes are a valid action, and the handler has the type that the flags say.
    unsafe {
        let [mut new, mut old]: [libc::sigaction; 2] = std::mem::zeroed();
        (new.sa_sigaction, new.sa_flags) = (handler as usize, flags | libc::SA_SIGINFO);
        mask.iter().for_each(|&it| _ = libc::sigaddset(&mut new.sa_mask, it));
        assert_eq!(libc::sigaction(signal, &new, &mut old), 0);
        old
    }
}

/// Gives `signal` its default action.
pub fn reset(signal: c_int) {
    // SAFETY: this sets no handler.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Has `signal` ignored.
pub fn ignore(signal: c_int) {
    // SAFETY: this sets no handler.
    unsafe { libc::signal(signal, libc::SIG_IGN) };
}

/// Sends `signal` to this thread.
pub fn raise(signal: c_int) {
    // SAFETY: this takes no pointer.
    unsafe { libc::raise(signal) };
}

/// Whether this thread has `signal` blocked.
pub fn is_blocked(signal: c_int) -> bool {
    // SAFETY: zeroes are a valid set, and with no new set the call only reads the mask.
    unsafe {
        let mut mask = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut mask);
        libc::sigismember(&mask, signal) == 1
    }
}

/// This thread's signal stack.
pub fn signal_stack() -> libc::stack_t {
    // SAFETY: zeroes are a valid value, and with no new stack the call only reads.
    unsafe {
        let mut stack = std::mem::zeroed();
        libc::sigaltstack(std::ptr::null(), &mut stack);
        stack
    }
}

/// Gives this thread a signal stack of `size` bytes, above a guard page.
pub fn set_signal_stack(size: usize) {
    let guard = forbidden_pages(PAGE + size);
    // SAFETY: the mapping is new, and is never unmapped.
    unsafe {
        let stack = libc::stack_t { ss_sp: guard.add(PAGE).cast(), ss_flags: 0, ss_size: size };
        libc::mprotect(stack.ss_sp, size, libc::PROT_READ | libc::PROT_WRITE);
        assert_eq!(libc::sigaltstack(&stack, std::ptr::null_mut()), 0);
    }
}

/// The size of a page.
pub const PAGE: usize = 4096;

/// New memory that can be neither read nor written.
pub fn forbidden_pages(size: usize) -> *mut u8 {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new mapping disturbs nothing.
    unsafe { libc::mmap(std::ptr::null_mut(), size, libc::PROT_NONE, flags, -1, 0).cast() }
}

/// The size of the instruction that faults in [`poke`].
pub const POKE_SIZE: i64 = 3;

/// Writes to `address`, which is null or from [`forbidden_pages`].
pub fn poke(address: *mut u8) {
    // SAFETY: nothing else uses such memory, and a fault in assembly is no undefined behaviour.
    unsafe { std::arch::asm!("mov byte ptr [rax], 1", in("rax") address.addr()) };
}

/// Runs `work` to its end on a thread that `std` knows nothing of, as a C library's would be.
pub fn on_foreign_thread(work: fn()) {
    extern "C" fn start(work: *mut c_void) -> *mut c_void {
        // SAFETY: this is the function that is passed below.
        unsafe { std::mem::transmute::<*mut c_void, fn()>(work)() };
        std::ptr::null_mut()
    }
    let mut thread = 0;
    // SAFETY: `start` gets the argument that it expects, and the thread is joined once.
    unsafe {
        assert_eq!(
            libc::pthread_create(&mut thread, std::ptr::null(), start, work as *mut c_void),
            0
        );
        libc::pthread_join(thread, std::ptr::null_mut());
    }
}
