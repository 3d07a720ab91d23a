//! A thread that can be waited for where one of `std` cannot.
//!
//! `std` allocates to start a thread, and the new thread takes the dynamic loader's lock to register
//! its destructors. So waiting for it would deadlock inside the allocator, or in `dlopen`.

use std::ffi::c_void;
use std::io;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The same as `std` gives a thread.
pub const DEFAULT_STACK_SIZE: usize = 2 << 20;

/// Dropping this detaches the thread.
pub struct Pthread<T>(libc::pthread_t, PhantomData<fn() -> T>);

impl<T: Send + 'static> Pthread<T> {
    /// This does not call the global allocator if `work` captures nothing.
    pub fn spawn<F: FnOnce() -> T + Send + 'static>(
        stack_size: usize,
        work: F,
    ) -> io::Result<Self> {
        /// Returns a `Box<T>`, or null after a panic.
        extern "C" fn main<T, F: FnOnce() -> T>(work: *mut c_void) -> *mut c_void {
            // SAFETY: `spawn` has given this thread the box.
            let work = unsafe { Box::from_raw(work.cast::<F>()) };
            let result = catch_unwind(AssertUnwindSafe(work));
            result.map_or(std::ptr::null_mut(), |value| Box::into_raw(Box::new(value)).cast())
        }
        let (work, mut id, mut attributes) =
            (Box::into_raw(Box::new(work)), 0, MaybeUninit::uninit());
        // SAFETY: the attributes are initialised before their use, and the box has one owner: the
        // new thread, or this one if there is none.
        unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), stack_size);
            let code =
                libc::pthread_create(&mut id, attributes.as_ptr(), main::<T, F>, work.cast());
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            if code != 0 {
                drop(Box::from_raw(work));
                return Err(io::Error::from_raw_os_error(code));
            }
        }
        Ok(Self(id, PhantomData))
    }

    /// `None` if the thread panicked.
    pub fn join(self) -> Option<T> {
        let (this, mut result) = (ManuallyDrop::new(self), std::ptr::null_mut());
        // SAFETY: the thread is neither joined nor detached yet, and `main` says what it returns.
        unsafe {
            libc::pthread_join(this.0, &mut result);
            (!result.is_null()).then(|| *Box::from_raw(result.cast()))
        }
    }
}

impl<T> Drop for Pthread<T> {
    fn drop(&mut self) {
        // SAFETY: the thread is neither joined nor detached yet.
        unsafe { libc::pthread_detach(self.0) };
    }
}
