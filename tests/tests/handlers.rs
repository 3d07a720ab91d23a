//! Handlers, patching by function, and logging modes.

use std::backtrace::Backtrace;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use xray_fmt::Cut;
use xray_rt::logging::{self, Mode, State};
use xray_rt::*;
use xray_tests::Sandbox;
use xray_tests::workload::*;

xray_tests::llvm_judges_every_log!();

static SEEN: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn see(what: impl Into<String>) {
    SEEN.lock().unwrap().push(what.into());
}

fn seen() -> String {
    std::mem::take(&mut *SEEN.lock().unwrap()).join(", ")
}

fn see_call(id: FunctionId, kind: EntryKind) {
    let function = functions().unwrap().into_iter().find(|it| it.id == id).unwrap();
    see(format!("{kind:?} {}", function.name.rsplit("::").next().unwrap()));
}

fn function(name: &str) -> Function {
    functions().unwrap().into_iter().find(|it| it.name.ends_with(name)).unwrap()
}

#[xray(args(id))]
fn request(id: u8) {
    xray_custom_event!("id {id}");
    xray_typed_event!("step", b"one");
}

#[test]
fn each_kind_of_sled_reaches_its_handler_until_that_is_removed() {
    Sandbox::run(|| {
        patch().unwrap();
        set_handler(see_call).unwrap();
        outer(|| request(1));
        assert_eq!(seen(), "Entry outer, EntryWithArguments request, Exit request, Exit outer");

        set_argument_handler(|_, _, arguments| see(format!("{arguments:?}"))).unwrap();
        set_custom_event_handler(|payload| see(String::from_utf8_lossy(payload))).unwrap();
        set_typed_event_handler(|name, payload| see(format!("{name} of {}", payload.len())))
            .unwrap();
        request(2);
        assert_eq!(seen(), "[Unsigned(2)], id 2, step of 3, Exit request");

        for remove in [
            remove_handler,
            remove_argument_handler,
            remove_custom_event_handler,
            remove_typed_event_handler,
        ] {
            remove().unwrap();
        }
        request(3);
        assert_eq!(seen(), "");
    });
}

#[test]
fn a_handler_may_call_traced_code_panic_and_set_errno_without_harm() {
    let trace = Sandbox::streamed(|| {
        set_handler(|_, kind| {
            see(format!("{kind:?} {}", leaf(1)));
            std::fs::File::open("/").and_then(|it| it.set_len(0)).unwrap();
        })
        .unwrap();
        let errno = std::fs::File::open("").unwrap_err().raw_os_error();
        assert_eq!(outer(|| std::io::Error::last_os_error().raw_os_error()), errno);
        assert!(std::panic::catch_unwind(|| inner(|| panic!("the function's own"))).is_err());
        assert_eq!(seen(), "Entry 2, Exit 2, Entry 2, Exit 2");
    });
    assert_eq!(["outer", "inner", "leaf"].map(|name| trace.complete(name)), [1, 1, 4]);
}

#[test]
fn a_backtrace_in_a_handler_goes_through_the_traced_function_to_the_start_of_its_thread() {
    #[inline(never)]
    fn caller_of_leaf() {
        std::hint::black_box(leaf(1));
    }
    Sandbox::run(|| {
        set_handler(|_, _| see(Backtrace::force_capture().to_string())).unwrap();
        patch().unwrap();
        caller_of_leaf();
        let backtraces = SEEN.lock().unwrap();
        assert_eq!(backtraces.len(), 2);
        for backtrace in backtraces.iter() {
            let frames = ["workload::leaf", "caller_of_leaf", "__rust_begin_short_backtrace"];
            let positions = frames.map(|frame| backtrace.find(frame));
            assert!(positions[0].is_some() && positions.is_sorted(), "{backtrace}");
        }
    });
}

#[test]
fn handlers_are_swapped_while_threads_are_inside_them() {
    static CALLS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    Sandbox::run(|| {
        patch().unwrap();
        while_busy(
            2,
            || leaves(100),
            || {
                for _ in 0..20_000 {
                    set_handler(|_, _| _ = CALLS[0].fetch_add(1, Relaxed)).unwrap();
                    leaves(1);
                    set_handler(|_, _| _ = CALLS[1].fetch_add(1, Relaxed)).unwrap();
                    leaves(1);
                    remove_handler().unwrap();
                }
            },
        );
        assert!(CALLS.iter().all(|calls| calls.load(Relaxed) >= 40_000));
    });
}

#[test]
fn functions_are_listed_and_patched_one_by_one_or_by_pattern() {
    Sandbox::run(|| {
        assert_eq!(patching_status(), PatchingStatus::NotInitialized);
        let listed = function("::leaf");
        assert!(!listed.is_patched && listed.file.ends_with("workload.rs"));
        set_handler(see_call).unwrap();
        let run = || {
            outer(|| inner(|| leaf(0)));
            seen()
        };

        patch_function(listed.id).unwrap();
        assert_eq!(
            (run().as_str(), patching_status()),
            ("Entry leaf, Exit leaf", PatchingStatus::Success)
        );
        assert!(function("::leaf").is_patched && !function("::outer").is_patched);
        assert_eq!(patch_matching("workload::*er").unwrap(), 2);
        unpatch_function(listed.id).unwrap();
        assert_eq!(unpatch_matching("out*").unwrap(), 1);
        assert_eq!(run(), "Entry inner, Exit inner");

        assert!(
            patch_matching("leef")
                .unwrap_err()
                .to_string()
                .starts_with("no traced function matches `leef`")
        );
        assert!(matches!(
            patch_function(FunctionId::new(9_999).unwrap()),
            Err(Error::NoSuchFunction(_))
        ));
    });
}

#[test]
fn toggling_one_function_cuts_only_its_calls() {
    let trace = Sandbox::streamed(|| {
        let id = function("::inner").id;
        outer(|| {
            inner(|| {
                recurse(1, &mut || {
                    unpatch_function(id).unwrap();
                    leaves(1);
                })
            });
            leaves(1);
        });
    });
    assert_eq!(
        ["outer", "inner", "recurse"].map(|name| trace.call(name).cut),
        [None, Some(Cut::Toggle), None]
    );
    assert_eq!(Vec::from_iter(trace.calls("leaf").iter().map(|call| call.depth)), [3, 1]);
}

struct Chatty;

impl Mode for Chatty {
    fn init(&mut self, options: &str) -> Result<(), Error> {
        see(format!("init({options}) while {:?}", logging::state()));
        if options == "bad" { Err(Error::Mode("refused".into())) } else { Ok(()) }
    }

    fn handlers(&self) -> Handlers {
        Handlers { call: Some(see_call), ..Handlers::default() }
    }

    fn finalize(&mut self) -> Result<(), Error> {
        see(format!("finalize while {:?}", logging::state()));
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Error> {
        see("flush");
        Ok(())
    }
}

#[test]
fn a_mode_goes_through_its_lifecycle_in_order_and_again() {
    Sandbox::run(|| {
        assert!(matches!(logging::init(""), Err(Error::NoMode)));
        logging::register("chatty", Chatty).unwrap();
        assert!(matches!(logging::register("xray-fdr", Chatty), Err(Error::DuplicateMode(_))));
        assert!(
            logging::select("x").unwrap_err().to_string().ends_with("chatty, xray-fdr, xray-basic")
        );
        logging::select("chatty").unwrap();
        assert_eq!(logging::current().as_deref(), Some("chatty"));
        assert_eq!(
            (logging::init("bad").unwrap_err().to_string(), logging::state()),
            ("refused".into(), State::Uninitialized)
        );
        seen();
        patch().unwrap();
        for _ in 0..2 {
            logging::init("a").unwrap();
            for wrong in [logging::init(""), logging::flush(), logging::select("xray-fdr")] {
                assert!(matches!(wrong, Err(Error::WrongState { found: State::Initialized, .. })));
            }
            leaves(1);
            logging::finalize().unwrap();
            leaves(1);
            logging::flush().unwrap();
            assert_eq!(
                seen(),
                "init(a) while Initializing, Entry leaf, Exit leaf, finalize while Finalizing, flush"
            );
        }

        logging::install(Chatty)
            .and_then(|()| logging::init(""))
            .and_then(|()| logging::remove())
            .unwrap();
        leaves(1);
        assert_eq!(seen(), "init() while Initializing, finalize while Finalizing, flush");
        assert!(matches!(logging::init(""), Err(Error::NoMode)));
    });
}

#[test]
fn the_built_in_modes_write_their_logs_and_visit_buffers_gives_the_same_bytes() {
    let sandbox = Sandbox::run(|| {
        for mode in ["xray-basic", "xray-fdr"] {
            logging::select(mode).unwrap();
            assert!(
                matches!(logging::init("treshold=1us"), Err(Error::Option { name, .. }) if name == "treshold")
            );
            logging::init(&format!("path={mode}.xray functions=leaf")).unwrap();
            leaves(100);
            patch().unwrap();
            outer(|| leaves(5_000));
            logging::finalize().unwrap();
            let mut buffers = Vec::new();
            logging::visit_buffers(|buffer| buffers.push(buffer.to_vec())).unwrap();
            logging::flush().unwrap();
            if mode == "xray-fdr" {
                assert!(
                    buffers[0].len() == 32 && buffers[1..].iter().all(|buffer| buffer[0] == 0x0F)
                );
                assert_eq!(buffers.concat(), std::fs::read("xray-fdr.xray").unwrap());
            }
        }
    });
    let calls = sandbox.traces().map(|trace| (trace.complete("leaf"), trace.calls("outer").len()));
    assert_eq!(Vec::from_iter(calls), [(5_000, 0); 2]);
}
