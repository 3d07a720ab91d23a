//! Carries on in a forked child what `xray record` or the environment has started in its parent.
//!
//! That happens when the child first uses the runtime. So a child that only calls `exec` gets no
//! log, and stays single-threaded, as `unshare` and `setns` need it to be.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use xray_buffers::with_signals_blocked;

use super::mode;
use crate::control;
use crate::frontends::{logging, record_link};
use crate::os::{keeping_errno, warn};
use crate::probe::{Epoch, GATE, handlers, hooks, thread};
use crate::recorders::own_thread;

/// Starting a mode takes this long only if the waiting thread holds the allocator's lock.
const MODE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the child's other threads wait for the first.
const SETTLING_TIMEOUT: Duration = Duration::from_secs(10);

pub fn follow_forks() {
    hooks::ON_NEW_CHILD.set(Some(settle));
}

/// The child may be inside its allocator, so this allocates nothing.
fn settle() {
    if !GATE.wiped.is_child_settled.load(Acquire) && !thread::is_ignored() {
        keeping_errno(|| {
            with_signals_blocked(|| match GATE.wiped.is_child_settling.swap(true, Relaxed) {
                false => start_recording(),
                true => _ = is_settled_within(SETTLING_TIMEOUT),
            });
        });
    }
}

fn start_recording() {
    let (claim, has_mode) = (record_link::in_child(), logging::is_environments_mode_running());
    let mut flags = handlers::flag();
    flags.set(Epoch::RECORDING, claim.is_some());
    flags.set(Epoch::NEW_CHILD, has_mode);
    let epoch = Epoch::next(flags);
    if let Some(claim) = claim {
        GATE.replace_arena(Some(claim.arena.clone()));
        // Which sleds the parent had patched at that moment is not known, but none changes now.
        claim.arena.mark_patched(0..claim.chosen.functions.len(), epoch.0);
        control::inherit_budget(&claim.arena, epoch);
    }
    GATE.set(epoch);
    if has_mode {
        // Starting a mode allocates, so another thread does it.
        match own_thread::spawn_plain(restart_mode) {
            Ok(thread) if is_settled_within(MODE_TIMEOUT) => _ = thread.join(),
            Ok(_) => warn("the log of a forked child starts late, and lacks its first calls"),
            Err(_) => warn("a forked child runs untraced, since it cannot start a thread"),
        }
    }
    GATE.wiped.is_child_settled.store(true, Release);
}

fn restart_mode() {
    mode::restart_in_child();
    GATE.wiped.is_child_settled.store(true, Release);
    control::announce_settled();
}

fn is_settled_within(timeout: Duration) -> bool {
    let (start, is_settled) = (Instant::now(), || GATE.wiped.is_child_settled.load(Acquire));
    while !is_settled() && start.elapsed() < timeout {
        std::thread::sleep(Duration::from_micros(100));
    }
    is_settled()
}
