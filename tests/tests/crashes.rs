//! The crash trigger saves each crash, and changes nothing for a program that handles faults.

use std::ffi::{c_int, c_void};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, OnceLock};

use libc::{SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SIGABRT, SIGILL, SIGSEGV, SIGTRAP, siginfo_t};
use xray_fmt::Cut;
use xray_rt::{Recorder, Triggers};
use xray_tests::signals::*;
use xray_tests::snapshots::*;
use xray_tests::workload::*;
use xray_tests::{Sandbox, Trace, stderr};

xray_tests::llvm_judges_every_log!();

#[global_allocator]
static HEAP: BreakableHeap = BreakableHeap;

/// The faults that a handler has dealt with.
static HANDLED: AtomicUsize = AtomicUsize::new(0);

/// The case that this process is to run.
fn case() -> String {
    std::env::var("CASE").unwrap()
}

/// Arms the crash trigger, except in the run that shows what the program does by itself.
fn arm() -> Option<Recorder> {
    std::env::var_os("UNTRACED").is_none().then(|| {
        let recorder = armed(Triggers::crash);
        wait_for_trigger_threads();
        recorder
    })
}

struct Ending {
    sandbox: Sandbox,
    status: ExitStatus,
    stderr: String,
}

impl Ending {
    /// Runs a case, which must end as it does without the trigger.
    fn of(sandbox: &Sandbox, case: &str) -> Self {
        println!("case: {case}");
        let (plain, sandbox) = (sandbox.anew(), sandbox.anew());
        let expected = plain.command(&[]).env("CASE", case).env("UNTRACED", "").output().unwrap();
        let output = sandbox.command(&[]).env("CASE", case).output().unwrap();
        assert_eq!(output.status, expected.status, "{}", stderr(&output));
        Self { sandbox, status: output.status, stderr: stderr(&output) }
    }

    /// The one snapshot, which must have been taken inside `outer`.
    #[track_caller]
    fn snapshot(&self, signal: &str) -> Trace {
        assert!(!self.status.success());
        let trace = only_snapshot(&self.sandbox, signal);
        assert_eq!(trace.call("outer").cut, Some(Cut::End));
        trace
    }

    #[track_caller]
    fn assert_survived(&self) {
        assert!(self.status.success(), "{}", self.stderr);
        assert_eq!((self.sandbox.traces().count(), &*self.stderr), (0, ""));
    }
}

fn overflow() {
    recurse(usize::MAX, &mut || ());
}

#[test]
fn a_crash_log_has_the_open_calls_needs_no_allocator_and_leaves_the_ending_as_it_was() {
    let sandbox = Sandbox::new(|| {
        let (case, recorder) = (case(), arm());
        on_thread("ended", || leaves(50_000));
        outer(|| {
            recorder.as_ref().inspect(|_| break_heap());
            match &*case {
                "abort" => std::process::abort(),
                "fault" => poke(null_mut()),
                // SAFETY: these trap, and nothing runs after that.
                "illegal" => unsafe { std::arch::asm!("ud2") },
                // SAFETY: as above.
                "breakpoint" => unsafe { std::arch::asm!("int3") },
                _ => overflow(),
            }
        });
    });
    for (case, signal, name) in [
        ("abort", SIGABRT, "SIGABRT"),
        ("fault", SIGSEGV, "SIGSEGV"),
        ("illegal", SIGILL, "SIGILL"),
        ("breakpoint", SIGTRAP, "SIGTRAP"),
        ("overflow", SIGABRT, "SIGSEGV"),
    ] {
        let ending = Ending::of(&sandbox, case);
        assert_eq!(ending.status.signal(), Some(signal));
        assert_eq!(ending.stderr.contains("has overflowed its stack"), case == "overflow");
        assert_eq!(ending.stderr.matches(".1.xray, as the program crashed").count(), 1);
        assert_eq!(ending.snapshot(name).cuts("recurse").len() > 1_000, case == "overflow");
    }
}

/// Where a Wasm host goes on after a trap: a `sigjmp_buf`.
static mut AFTER_TRAP: [u64; 64] = [0; _];

unsafe extern "C" {
    fn __sigsetjmp(place: *mut [u64; 64], saves_mask: c_int) -> c_int;
    fn siglongjmp(place: *mut [u64; 64], value: c_int) -> !;
}

/// Writes to `address`, and returns if a handler jumps to [`AFTER_TRAP`]. The mask is not restored.
fn run_guest(address: *mut u8) {
    // SAFETY: both returns of `sigsetjmp` are inside the assembly, with the registers of a C call.
    unsafe {
        std::arch::asm!(
            "call r13", "test eax, eax", "jnz 2f", "mov byte ptr [r12], 1", "2:",
            in("rdi") &raw mut AFTER_TRAP, in("esi") 0, in("r12") address, in("r13") __sigsetjmp,
            clobber_abi("C"),
        );
    }
}

static GUARD_PAGE: AtomicUsize = AtomicUsize::new(0);
/// What the runtime's handler does with a fault that is not in [`GUARD_PAGE`].
static GIVE_UP: OnceLock<fn(c_int)> = OnceLock::new();

/// Returns whether the fault is in [`GUARD_PAGE`], and gives up on any other.
fn is_expected(signal: c_int, info: *mut siginfo_t) -> bool {
    // SAFETY: the kernel has filled it in.
    let is_expected = unsafe { (*info).si_addr() }.addr() == GUARD_PAGE.load(SeqCst);
    if is_expected {
        HANDLED.fetch_add(1, SeqCst);
    } else {
        GIVE_UP.get().unwrap()(signal);
    }
    is_expected
}

extern "C" fn wasm_host(signal: c_int, info: *mut siginfo_t, _: *mut c_void) {
    if is_expected(signal, info) {
        assert!(!is_blocked(signal) && signal_stack().ss_flags == libc::SS_ONSTACK);
        // SAFETY: `run_guest` has set the place, and no frame above it has a destructor.
        unsafe { siglongjmp(&raw mut AFTER_TRAP, 1) }
    }
}

/// Skips the instruction, as a JVM leaves one to throw an exception.
extern "C" fn virtual_machine(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    if is_expected(signal, info) {
        assert!(is_blocked(signal) && is_blocked(libc::SIGUSR2) && !is_blocked(libc::SIGUSR1));
        assert_eq!(signal_stack().ss_flags, 0);
        // SAFETY: the kernel has filled it in, and the instruction is that of `poke`.
        let context = unsafe { &mut *context.cast::<libc::ucontext_t>() };
        context.uc_mcontext.gregs[libc::REG_RIP as usize] += POKE_SIZE;
    }
}

/// Opens the page, as a collector's write barrier does, and sets itself again, as System V needs.
extern "C" fn collector(signal: c_int, info: *mut siginfo_t, _: *mut c_void) {
    if is_expected(signal, info) {
        protect(libc::PROT_WRITE);
        set_handler(signal, collector, SA_RESETHAND, &[]);
    }
}

fn protect(access: c_int) {
    // SAFETY: only `poke` uses the page.
    unsafe { libc::mprotect(GUARD_PAGE.load(SeqCst) as *mut c_void, PAGE, access) };
}

/// Sets the handler of one of the runtimes above, and returns what causes a fault that it survives.
fn start_runtime(name: &str) -> impl Fn() + use<> {
    let page = forbidden_pages(PAGE);
    GUARD_PAGE.store(page.addr(), SeqCst);
    match name {
        "wasm" => {
            set_signal_stack(64 << 10);
            set_handler(SIGSEGV, wasm_host, SA_NODEFER | SA_ONSTACK, &[])
        }
        "vm" => set_handler(SIGSEGV, virtual_machine, 0, &[libc::SIGUSR2]),
        _ => set_handler(SIGSEGV, collector, SA_RESETHAND, &[]),
    };
    let touch = if name == "wasm" { run_guest } else { poke };
    move || {
        protect(libc::PROT_NONE);
        inner(|| touch(page));
    }
}

const RUNTIMES: [&str; 3] = ["wasm", "vm", "collector"];

/// How often this thread has slept.
fn sleeps() -> i64 {
    // SAFETY: zeroes are a valid value, which is valid for writes.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nvcsw
    }
}

#[test]
fn faults_that_a_handler_survives_leave_no_snapshot_and_wait_for_nothing() {
    let sandbox = Sandbox::new(|| {
        let (fault, _recorder) = (start_runtime(&case()), arm());
        (0..2).for_each(|_| fault());
        let before = sleeps();
        (0..1_000).for_each(|_| fault());
        assert!(sleeps() - before < 100);
        assert_eq!((HANDLED.load(SeqCst), snapshot_count()), (1_002, 0));
    });
    RUNTIMES.iter().for_each(|runtime| Ending::of(&sandbox, runtime).assert_survived());
}

#[test]
fn one_trap_that_was_left_by_a_jump_leaves_no_snapshot() {
    let sandbox = Sandbox::new(|| {
        let (fault, recorder) = (start_runtime("wasm"), arm());
        fault();
        if case() == "exit" {
            std::mem::forget(recorder);
        }
    });
    for case in ["exit", "finish"] {
        Ending::of(&sandbox, case).assert_survived();
    }
}

#[test]
fn a_crash_after_survived_faults_gets_its_snapshot_however_the_handler_gives_up() {
    let ways: [fn(c_int); 5] = [
        reset,
        |signal| {
            reset(signal);
            raise(signal);
        },
        |_| std::process::abort(),
        // SAFETY: `_exit` has no preconditions.
        |_| unsafe { libc::_exit(70) },
        // SAFETY: the test's exit handlers can run in a signal handler.
        |_| unsafe { libc::exit(70) },
    ];
    let sandbox = Sandbox::new(|| {
        let case = case();
        let (runtime, way) = case.split_once(' ').unwrap();
        GIVE_UP.set(ways[way.parse::<usize>().unwrap()]).unwrap();
        let (fault, _recorder) = (start_runtime(runtime), arm());
        fault();
        outer(|| poke(null_mut()));
    });
    for runtime in RUNTIMES {
        for way in 0..ways.len() {
            let ending = Ending::of(&sandbox, &format!("{runtime} {way}"));
            assert_eq!(ending.snapshot("SIGSEGV").complete("inner"), 1);
        }
    }
}

#[test]
fn a_crash_of_the_same_kind_as_survived_faults_gets_its_snapshot() {
    let ways: [(fn(c_int), _); 2] = [(reset, "SIGSEGV"), (|_| std::process::abort(), "SIGABRT")];
    let sandbox = Sandbox::new(|| {
        let case = case();
        let (runtime, signal) = case.split_once(' ').unwrap();
        GIVE_UP.set(ways.iter().find(|it| it.1 == signal).unwrap().0).unwrap();
        let (fault, _recorder) = (start_runtime(runtime), arm());
        fault();
        outer(|| poke(forbidden_pages(PAGE)));
    });
    for runtime in RUNTIMES {
        for (_, signal) in ways {
            Ending::of(&sandbox, &format!("{runtime} {signal}")).snapshot(signal);
        }
    }
}

#[test]
fn a_handler_that_aborts_has_room_to_on_a_small_signal_stack() {
    /// What 8 KiB leave beside the frames of two signals, on a CPU with AVX-512.
    const ROOM: usize = 1_400;
    static FRAME_SIZE: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn measure(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
        let stack = signal_stack();
        FRAME_SIZE.store(stack.ss_sp.addr() + stack.ss_size - context.addr(), SeqCst);
    }
    let sandbox = Sandbox::new(|| {
        set_handler(libc::SIGUSR1, measure, SA_ONSTACK, &[]);
        raise(libc::SIGUSR1);
        set_signal_stack(2 * FRAME_SIZE.load(SeqCst) + ROOM);
        let _recorder = arm();
        outer(overflow);
    });
    let ending = Ending::of(&sandbox, "");
    assert_eq!(ending.status.signal(), Some(SIGABRT));
    ending.snapshot("SIGSEGV");
}

#[test]
fn a_signal_that_is_ignored_or_handled_is_a_crash_only_if_it_ends_the_program() {
    extern "C" fn carry_on(_: c_int, _: *mut siginfo_t, _: *mut c_void) {}
    let sandbox = Sandbox::new(|| {
        let case = case();
        for signal in [SIGSEGV, SIGABRT, SIGTRAP] {
            if case.starts_with("ignored") {
                ignore(signal);
            } else {
                set_handler(signal, carry_on, 0, &[]);
            }
        }
        let _recorder = arm();
        [SIGSEGV, SIGABRT, SIGTRAP].into_iter().for_each(raise);
        outer(|| match case.split_once(' ').unwrap().1 {
            "fault" => poke(null_mut()),
            "abort" => std::process::abort(),
            _ => {}
        });
    });
    Ending::of(&sandbox, "ignored only").assert_survived();
    Ending::of(&sandbox, "handled only").assert_survived();
    Ending::of(&sandbox, "ignored fault").snapshot("SIGSEGV");
    Ending::of(&sandbox, "ignored abort").snapshot("SIGABRT");
    Ending::of(&sandbox, "handled abort").snapshot("SIGABRT");
}

#[test]
fn a_later_handler_may_call_ours_even_if_triggers_are_armed_again_over_it() {
    static FOUND: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        // SAFETY: the handler that was found is Rust's or the trigger's, and has this type.
        unsafe { std::mem::transmute::<usize, Handler>(FOUND.load(SeqCst))(signal, info, context) }
    }
    let sandbox = Sandbox::new(|| {
        let mut recorder = arm();
        FOUND.store(set_handler(SIGSEGV, pass_on, SA_ONSTACK, &[]).sa_sigaction, SeqCst);
        if case() == "again" {
            drop(recorder.take());
            recorder = arm();
        }
        outer(|| poke(null_mut()));
        drop(recorder);
    });
    for case in ["once", "again"] {
        Ending::of(&sandbox, case).snapshot("SIGSEGV");
    }
}

#[test]
fn threads_that_crash_together_get_one_whole_snapshot() {
    let sandbox = Sandbox::new(|| {
        let (is_abort, _recorder, start) = (case() == "abort", arm(), Barrier::new(8));
        let crash = || {
            inner(|| {
                start.wait();
                if is_abort { std::process::abort() } else { poke(null_mut()) }
            })
        };
        outer(|| std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(crash))));
    });
    for (case, signal) in [("abort", "SIGABRT"), ("fault", "SIGSEGV")] {
        assert_eq!(Ending::of(&sandbox, case).snapshot(signal).cuts("inner"), [Cut::End; 8]);
    }
}

#[test]
fn a_crash_is_saved_while_other_triggers_come_and_go() {
    let sandbox = Sandbox::new(|| {
        let _recorder = arm();
        let others = || Recorder::flight().triggers(Triggers::new("others").crash()).start();
        outer(|| while_busy(1, || drop(others().unwrap()), || std::process::abort()));
    });
    Ending::of(&sandbox, "").snapshot("SIGABRT");
}

#[test]
fn a_crash_and_a_panic_are_saved_when_descriptors_have_run_out() {
    let sandbox = Sandbox::new(|| {
        let _recorder = armed(|it| it.crash().panic());
        let limit = libc::rlimit { rlim_cur: 64, rlim_max: 64 };
        // SAFETY: the limit is valid for reads.
        unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) };
        let _files = Vec::from_iter(std::iter::from_fn(|| std::fs::File::open("/").ok()));
        let _ = std::panic::catch_unwind(|| outer(|| std::fs::File::open("/").unwrap()));
        outer(|| poke(null_mut()));
    });
    assert_eq!(sandbox.command(&[]).output().unwrap().status.signal(), Some(SIGSEGV));
    assert_eq!(Vec::from_iter(sandbox.traces().map(|it| it.calls("outer").len())), [1, 2]);
}

#[test]
fn a_crash_needs_no_allocator_when_its_directory_is_gone_full_or_unusable() {
    let sandbox = Sandbox::new(|| {
        let triggers = Triggers::new("a/b").crash().max_bytes(1);
        let recorder = Recorder::flight().triggers(triggers).start().unwrap();
        recorder.trigger("it is to be full").unwrap();
        if case() != "full" {
            std::fs::remove_dir_all("a").unwrap();
        }
        if case() == "unusable" {
            std::fs::write("a", "").unwrap();
        }
        wait_for_trigger_threads();
        break_heap();
        std::process::abort();
    });
    for (case, message) in [
        ("gone", "wrote"),
        ("full", "is at `Triggers::max_bytes`"),
        ("unusable", "not a directory"),
    ] {
        let sandbox = sandbox.anew();
        let output = sandbox.command(&[]).env("CASE", case).output().unwrap();
        assert_eq!(output.status.signal(), Some(SIGABRT), "{case}");
        assert!(stderr(&output).contains(message), "{}", stderr(&output));
    }
}

#[test]
fn a_stack_overflow_is_saved_on_a_thread_from_pthread_create() {
    static RECORDER: OnceLock<Option<Recorder>> = OnceLock::new();
    let sandbox = Sandbox::new(|| {
        let _earlier = Recorder::flight().start().unwrap();
        on_foreign_thread(|| {
            // The thread records, and its functions are patched, before the trigger is armed.
            leaves(1);
            RECORDER.get_or_init(arm);
            outer(overflow);
        });
    });
    let ending = Ending::of(&sandbox, "");
    assert_eq!(ending.status.signal(), Some(SIGSEGV));
    assert!(ending.snapshot("SIGSEGV").cuts("recurse").len() > 1_000);
}

#[test]
fn a_signal_stack_of_ours_replaces_none_holds_a_large_handler_and_ends_with_its_thread() {
    static STACK: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn large(_: c_int, _: *mut siginfo_t, _: *mut c_void) {
        std::hint::black_box(&mut [0_u8; 300_000]);
        HANDLED.fetch_add(1, SeqCst);
    }
    fn get_ours() {
        leaves(1);
        assert_eq!(signal_stack().ss_flags, 0);
        STACK.store(signal_stack().ss_sp.addr(), SeqCst);
        raise(libc::SIGUSR1);
    }
    // SAFETY: this only asks whether the page is mapped.
    let is_mapped = || unsafe { libc::msync(STACK.load(SeqCst) as _, PAGE, libc::MS_ASYNC) == 0 };
    Sandbox::run(|| {
        set_handler(libc::SIGUSR1, large, SA_ONSTACK, &[]);
        let recorder = arm();
        on_foreign_thread(get_ours);
        assert!(!is_mapped());
        on_foreign_thread(|| {
            get_ours();
            set_signal_stack(64 << 10);
        });
        assert!(!is_mapped());
        assert_eq!(HANDLED.load(SeqCst), 2);
        on_foreign_thread(|| {
            set_signal_stack(64 << 10);
            leaves(1);
            assert_eq!(signal_stack().ss_size, 64 << 10);
        });

        drop(recorder);
        let _without_triggers = Recorder::flight().start().unwrap();
        on_foreign_thread(|| {
            leaves(1);
            assert_eq!(signal_stack().ss_flags, libc::SS_DISABLE);
        });
    });
}

#[test]
fn a_crash_is_saved_when_memory_has_run_out() {
    let sandbox = Sandbox::new(|| {
        let _recorder = arm();
        outer(|| {
            leaves(100_000);
            let limit = libc::rlimit { rlim_cur: 16 << 30, rlim_max: 16 << 30 };
            // SAFETY: the limit is valid for reads.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
            for size in (0..20).rev().map(|power| PAGE << power) {
                while forbidden_pages(size) != libc::MAP_FAILED.cast() {}
            }
            std::hint::black_box(vec![1_u8; 1 << 30]);
        });
    });
    assert_eq!(Ending::of(&sandbox, "").snapshot("SIGABRT").complete("leaf"), 100_000);
}
