//! Turns a change to a mapped file, while it is being read, into an error that names it.
//!
//! Reading past the end of a file that has been shortened raises `SIGBUS`. One that is written anew,
//! as by `cp`, just has other bytes.

use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail};
use xray_analysis::Input;
use xray_analysis::render::Text;

/// Bytes at each end of a file that are compared. A log has times in both.
const SAMPLE_SIZE: usize = 256;
const PROBLEM: &str = "was shortened or overwritten while it was being read; \
    wait until it is complete, or read a copy";

/// The mapped files, each with the line to print if it causes a `SIGBUS`.
static MAPPED: Mutex<Vec<(Input, String)>> = Mutex::new(Vec::new());

/// Runs `read`, and fails if any of `inputs` has changed by its end, other than by growing.
pub fn unless_changed<T>(inputs: &[Input], read: impl FnOnce() -> Result<T>) -> Result<T> {
    let mapped = Vec::from_iter(inputs.iter().filter(|input| input.is_mapped()));
    let line =
        |&input: &&Input| (input.clone(), format!("error: `{}` {PROBLEM}\n", Text(input.name())));
    *MAPPED.lock().unwrap_or_else(PoisonError::into_inner) = mapped.iter().map(line).collect();

    let samples = Vec::from_iter(mapped.iter().map(|input| sample(input)));
    let result = read();
    match mapped.iter().zip(samples).find(|(input, before)| sample(input) != *before) {
        Some((input, _)) => bail!("`{}` {PROBLEM}", input.name()),
        None => result,
    }
}

fn sample(file: &[u8]) -> Vec<u8> {
    let size = file.len().min(SAMPLE_SIZE);
    [&file[..size], &file[file.len() - size..]].concat()
}

/// From now on, reading a part of a file that is gone ends the process with an error.
pub fn catch_bus_errors() {
    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    bus_error::install();
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod bus_error {
    use std::ffi::{c_int, c_void};
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::{MAPPED, PROBLEM};

    /// signal-hook would first call the standard library's handler, which lets the next thread's
    /// signal kill the process.
    pub fn install() {
        // SAFETY: zeros are a valid `sigaction`, and the handler has the type that `SA_SIGINFO` asks for.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = report as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO;
            libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
        }
    }

    extern "C" fn report(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
        static IS_REPORTED: AtomicBool = AtomicBool::new(false);
        // Several threads read at once. The others fault again until the first has ended the process.
        if IS_REPORTED.swap(true, Relaxed) {
            return;
        }
        // SAFETY: the kernel passes a valid `siginfo_t`, which has an address for this signal.
        let address = unsafe { (*info).si_addr() }.cast_const().cast();
        // Trying the lock is one atomic operation, which is safe in a handler.
        let mapped = MAPPED.try_lock();
        let mut mapped = mapped.iter().flat_map(|mapped| mapped.iter());
        let parts = match mapped.find(|(input, _)| input.as_ptr_range().contains(&address)) {
            Some((_, line)) => [line, "", ""],
            None => ["error: a file ", PROBLEM, "\n"],
        };
        // SAFETY: both functions are safe in a handler, and each text is valid for its length.
        unsafe {
            for part in parts {
                libc::write(libc::STDERR_FILENO, part.as_ptr().cast(), part.len());
            }
            libc::_exit(1);
        }
    }
}
