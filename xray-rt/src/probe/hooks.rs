//! Functions that traced threads call, and that any thread may replace meanwhile.

use std::marker::PhantomData;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use xray_buffers::CallSample;
use xray_fmt::FunctionId;

/// Hears of each call that ends after its time limit, with its duration in ticks.
pub static ON_SLOW_CALL: Hook<fn(FunctionId, u64)> = Hook::new();
/// Hears of a sample of the calls, outside any record. Returns the ticks that it has spent on
/// changing sleds. A change of this hook needs a new epoch.
pub static ON_CALL_SAMPLE: Hook<fn(FunctionId, CallSample) -> Option<u64>> = Hook::new();
/// The function whose machine code begins at this address with a sled of the compiler's.
pub static FUNCTION_AT: Hook<fn(usize) -> Option<FunctionId>> = Hook::new();
/// Runs while the gate has [`super::Epoch::NEW_CHILD`], and returns once the child is settled.
pub static ON_NEW_CHILD: Hook<fn()> = Hook::new();
/// Runs on a traced thread at its first record in each epoch, with signals blocked. The thread may
/// be inside the allocator or a signal handler.
pub static ON_THREAD_RECORDS: Hook<fn()> = Hook::new();
/// Runs when a thread that has reached a patched sled ends, after its last record.
pub static ON_THREAD_ENDS: Hook<fn()> = Hook::new();
/// Whether the machine function with the sled at this address may have another sled at which a
/// call of this function begins.
pub static SHARES_FRAME: Hook<fn(usize, FunctionId) -> bool> = Hook::new();

/// An atomic `Option<F>`. Only this layer makes one, and `F` is always a function pointer. So a
/// function that is replaced stays valid for the threads that are still inside it.
pub struct Hook<F>(AtomicPtr<()>, PhantomData<F>);

impl<F: Copy> Hook<F> {
    pub(super) const fn new() -> Self {
        assert!(size_of::<Option<F>>() == size_of::<*mut ()>());
        Self(AtomicPtr::new(std::ptr::null_mut()), PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> Option<F> {
        // SAFETY: the pointer is null, which is `None`, or came from an `Option<F>` in `set`.
        unsafe { std::mem::transmute_copy(&self.0.load(Acquire)) }
    }

    pub fn set(&self, function: Option<F>) {
        // SAFETY: an optional function pointer is a pointer or null.
        self.0.store(unsafe { std::mem::transmute_copy(&function) }, Release);
    }
}
