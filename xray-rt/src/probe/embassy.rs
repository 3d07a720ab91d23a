//! Embassy's timers panic on any waker but the executor's own, so there the tracer hands down none.

// Every program with that executor defines `__pender`. A weak reference to it is 0 in all others.
std::arch::global_asm!(
    ".pushsection .data.rel.ro.xray_embassy_hook, \"aw\"",
    ".weakref xray_pender, __pender",
    ".weak xray_embassy_hook",
    ".hidden xray_embassy_hook",
    ".balign 8",
    "xray_embassy_hook: .dc.a xray_pender",
    ".popsection",
);

// SAFETY: it is defined above, as one address that nothing changes.
unsafe extern "C" {
    safe static xray_embassy_hook: usize;
}

pub fn is_linked() -> bool {
    xray_embassy_hook != 0
}
