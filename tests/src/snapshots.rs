//! What the tests of triggers share.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use xray_rt::{Recorder, Triggers};

use crate::{Sandbox, Trace, wait_until, wait_until_asleep};

static HEAP_IS_BROKEN: AtomicBool = AtomicBool::new(false);

/// An allocator that ends the process with status 99 if it is called after [`break_heap`].
pub struct BreakableHeap;

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for BreakableHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `_exit` has no preconditions, and the caller's promises are passed on.
        unsafe { if HEAP_IS_BROKEN.load(SeqCst) { libc::_exit(99) } else { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// See [`BreakableHeap`].
pub fn break_heap() {
    HEAP_IS_BROKEN.store(true, SeqCst);
}

/// Waits until the triggers' threads and the test harness have started, which allocates.
pub fn wait_for_trigger_threads() {
    let harness = std::fs::read_to_string("/proc/self/comm").unwrap();
    for name in ["xray-triggers", "xray-warnings", harness.trim_end()] {
        wait_until_asleep(std::process::id(), name);
    }
}

/// A flight recorder whose triggers write to the working directory.
pub fn armed(triggers: impl FnOnce(Triggers) -> Triggers) -> Recorder {
    Recorder::flight().memory(4 << 20).triggers(triggers(Triggers::new("."))).start().unwrap()
}

/// The number of files in the working directory.
pub fn snapshot_count() -> usize {
    std::fs::read_dir(".").unwrap().count()
}

/// Waits until the working directory has this many files.
#[track_caller]
pub fn wait_for_snapshots(count: usize) {
    wait_until(&format!("there are {count} snapshots"), || snapshot_count() == count);
}

/// The one snapshot that the program took, whose remarks must have `reason`.
#[track_caller]
pub fn only_snapshot(sandbox: &Sandbox, reason: &str) -> Trace {
    let mut traces = Vec::from_iter(sandbox.traces());
    assert_eq!(traces.len(), 1);
    let remarks = Vec::from_iter(traces[0].log.remarks()).join("\n");
    assert!(remarks.contains(reason), "{remarks}");
    traces.remove(0)
}
