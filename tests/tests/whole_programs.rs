//! `cargo xray` traces programs that know nothing of xray.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use xray_analysis::Argument;
use xray_fmt::{Cut, Note, ResultKind};
use xray_tests::{
    Trace, Workshop, build_cache, built, source, stderr, succeed, wait_until, xray_command,
};

const OUTPUT: &str = "5050 14 42\n";

/// A copy of `builds/whole`.
struct Project(Workshop);

impl Project {
    fn new() -> Self {
        let workshop = Workshop::default();
        succeed(workshop.command("cp").arg("-r").arg(source("builds/whole/.")).arg("."));
        for package in [".", "answer", "store"].map(|it| workshop.path(it)) {
            fs::rename(package.join("manifest.toml"), package.join("Cargo.toml")).unwrap();
        }
        Self(workshop)
    }

    fn append(&self, file: &str, text: &str) {
        let path = self.0.path(file);
        fs::write(&path, fs::read_to_string(&path).unwrap() + text).unwrap();
    }

    fn cargo_xray(&self, line: &str) -> Command {
        static PATH: LazyLock<String> = LazyLock::new(|| built("cargo-xray"));
        // It starts the `xray` that is beside it.
        xray_command();
        let mut command = self.0.command(&*PATH);
        command.arg("xray").args(line.split_whitespace()).env("CARGO", env!("CARGO"));
        command.env("XDG_CACHE_HOME", build_cache("cargo-xray")).env_remove("CARGO_TARGET_DIR");
        command
    }

    fn program(&self, profile: &str) -> PathBuf {
        self.0.path("target/xray/x86_64-unknown-linux-gnu").join(profile).join("app")
    }

    fn log(&self) -> Trace {
        Trace::without_program(&self.0.path("run.xray"))
    }

    #[track_caller]
    fn trace(&self, line: &str) -> Trace {
        succeed(&mut self.cargo_xray(line));
        self.log()
    }

    /// Checks what the program does when it has no argument.
    #[track_caller]
    fn assert_traced(&self, command: &mut Command) -> Trace {
        assert_eq!(String::from_utf8(succeed(command).stdout).unwrap(), OUTPUT);
        let trace = self.log();
        let counts = ["get", "size_of_value", "save", "serve (polls)"].map(|it| trace.complete(it));
        assert_eq!(counts, [100, 2, 2, 3]);
        trace
    }
}

fn dropped(trace: &Trace) -> Vec<&str> {
    let name_of = |function| {
        trace.notes().find_map(|note| match note {
            Note::Function { id, name, .. } if id == function => Some(name),
            _ => None,
        })
    };
    let mut names = Vec::from_iter(trace.notes().filter_map(|note| match note {
        Note::Dropped { function, .. } => name_of(function),
        _ => None,
    }));
    names.sort_unstable();
    names.dedup();
    names
}

fn files_under(directory: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut paths = Vec::from_iter(directory.read_dir().unwrap().map(|it| it.unwrap().path()));
    paths.retain(|it| {
        !it.ends_with("target/xray")
            && !it.ends_with("run.xray")
            && !it.ends_with(".rustc_info.json")
    });
    paths.sort();
    let read = |path: PathBuf| {
        if path.is_dir() {
            files_under(&path)
        } else {
            vec![(path.clone(), fs::read(path).unwrap())]
        }
    };
    paths.into_iter().flat_map(read).collect()
}

#[test]
fn run_traces_every_crate_says_where_the_time_went_and_changes_no_file() {
    let project = Project::new();
    succeed(project.0.command(env!("CARGO")).arg("build").env_remove("CARGO_TARGET_DIR"));
    let before = files_under(&project.0.path(""));
    let trace = project.assert_traced(&mut project.cargo_xray("run"));
    assert!(files_under(&project.0.path("")) == before);

    let get = trace.notes().find_map(|note| match note {
        Note::Function { name: "store::get", file, line, .. } => Some((file, line)),
        _ => None,
    });
    assert!(get.is_some_and(|(file, line)| file.ends_with("store/lib.rs") && line == 4), "{get:?}");
    assert!(trace.called().contains(&"<_ as store::Save>::save"));
    assert_eq!(trace.calls("main").len(), 1);

    let again = stderr(&succeed(&mut project.cargo_xray("run")));
    assert!(!again.contains("Compiling") && again.contains("xray slowest run.xray"), "{again}");
}

#[test]
fn it_works_with_lto_strip_abort_and_the_users_own_flags_and_wrapper() {
    let project = Project::new();
    project.append("Cargo.toml", "[profile.release]\nlto = true\nstrip = true\npanic = 'abort'\n");
    project.append("app.rs", "#[cfg(not(mine))]\ncompile_error!(\"the flags are lost\");\n");
    let wrapper = project.0.path("wrapper");
    fs::write(project.0.path("script"), "#!/bin/sh\necho \"$@\" >>\"$0.log\"\nexec \"$@\"\n")
        .unwrap();
    // A file that this process had open for writing could be busy in a child of another test.
    succeed(project.0.command("install").arg("script").arg(&wrapper));

    let mut run = project.cargo_xray("run --release");
    project.assert_traced(run.env("RUSTFLAGS", "--cfg mine").env("RUSTC_WRAPPER", &wrapper));
    assert!(
        fs::read_to_string(project.0.path("wrapper.log")).unwrap().contains("--crate-name app")
    );
    let program = fs::read(project.program("release")).unwrap();
    assert!(!program.windows(7).any(|it| it == b".symtab"));
}

#[test]
fn a_crate_still_gets_no_unstable_feature() {
    let project = Project::new();
    fs::write(project.0.path("app.rs"), "#![feature(never_type)]\nfn main() {}").unwrap();
    let output = project.cargo_xray("build").output().unwrap();
    assert!(!output.status.success() && stderr(&output).contains("never_type"));
}

#[test]
fn crates_can_be_chosen_and_instances_kept_apart() {
    let project = Project::new();
    let only_store = project.trace("run --release --crates store,nothing");
    assert_eq!(
        only_store.called(),
        ["<_ as store::Save>::save", "store::get", "store::size_of_value"]
    );
    assert!(only_store.log.remarks().any(|it| it.contains("`nothing` matches no crate")));

    let instances = project.trace("run --release --crates !app,!std,!core,!alloc --instances");
    let expected = [
        "<char as store::Save>::save",
        "<u8 as store::Save>::save",
        "store::get",
        "store::size_of_value::<u64>",
        "store::size_of_value::<u8>",
    ];
    assert_eq!(instances.called(), expected);
}

#[test]
fn tests_are_recorded_and_build_passes_messages_through() {
    let project = Project::new();
    assert_eq!(project.trace("test").complete("get"), 1);
    let messages = succeed(&mut project.cargo_xray("build --message-format=json")).stdout;
    let messages = String::from_utf8(messages).unwrap();
    assert!(
        messages.contains(&format!(r#""executable":"{}""#, project.program("debug").display()))
    );
    assert!(messages.lines().all(|line| line.starts_with('{')));
}

#[test]
fn a_tail_call_lasts_until_its_callee_returns_and_uses_no_more_stack() {
    let trace = Project::new().trace("run --release --budget off -- tail-calls");
    let (naps, callers) =
        (trace.calls("nap"), ["forward", "through_pointer"].map(|it| trace.call(it)));
    for (nap, caller) in naps.iter().zip(callers) {
        assert!(nap.duration >= Duration::from_millis(20) && nap.cut.is_none(), "{nap:?}");
        assert!(caller.duration >= nap.duration && nap.depth == caller.depth + 1, "{caller:?}");
    }
    let counts = ["nap", "is_even", "is_odd", "seven_arguments"].map(|it| trace.complete(it));
    assert_eq!(counts, [2, 500_001, 500_000, 300]);
    assert!(!trace.notes().any(|note| matches!(note, Note::Cut { .. })));
}

#[test]
fn a_backtrace_can_be_taken_at_any_instruction() {
    let trace = Project::new().trace("run --release --budget off -- profiled");
    assert_eq!((trace.complete("wrapper"), trace.complete("profiled")), (1_000_000, 1));
}

#[test]
fn a_panic_ends_the_calls_that_it_unwinds() {
    let project = Project::new();
    for profile in ["dev", "release"] {
        let trace = project.trace(&format!("run --profile {profile} -- panics"));
        let failed = trace.calls("fail_below");
        assert_eq!(failed.len(), 30);
        assert!(
            failed.iter().all(|it| it.cut.is_none() && it.duration >= Duration::from_millis(1))
        );
        assert!(
            trace
                .notes()
                .filter(|it| matches!(it, Note::Result { kind: ResultKind::Panic, .. }))
                .count()
                >= 30
        );
        assert!(trace.calls("get").iter().all(|call| call.depth == trace.call("panics").depth + 1));
    }
}

#[test]
fn the_budget_drops_each_hot_function_in_its_turn_and_no_other() {
    let project = Project::new();
    for options in ["", "--threshold 1s", "--last 1MiB"] {
        let trace = project.trace(&format!("run --release {options} -- hot"));
        assert_eq!(dropped(&trace), ["app::first_load", "app::second_load"], "{options}");
    }
    let trace = project.trace("run --release -- hot");
    assert!(trace.complete("first_load") < 2_000_000);
    assert_eq!((trace.complete("seldom"), trace.complete("hot")), (40, 1));

    let named = project.trace("run --release --last 1MiB --function *,second_load -- hot");
    assert_eq!(dropped(&named), ["app::first_load"]);
    let wrapped = project.trace("run --release --last 1MiB --function *,first_load -- hot-wrapper");
    assert_eq!(dropped(&wrapped), ["app::wrapper"]);
    assert!(dropped(&project.trace("run --release --last 1MiB --budget off -- hot")).is_empty());
}

#[test]
fn a_forked_child_says_what_its_parent_dropped_and_holds_the_budget_itself() {
    let project = Project::new();
    assert_eq!(dropped(&project.trace("run --release -- fork")), ["app::first_load"]);
    let mut logs = project.0.path("").read_dir().unwrap().map(|it| it.unwrap().path());
    let child =
        logs.find(|it| it.extension() == Some("xray".as_ref()) && !it.ends_with("run.xray"));
    let child = Trace::without_program(&child.unwrap());
    assert_eq!(dropped(&child), ["app::first_load", "app::second_load"]);
    assert_eq!(child.complete("seldom"), 40);
}

#[test]
fn a_built_program_obeys_the_environment_and_takes_a_client() {
    let project = Project::new();
    succeed(&mut project.cargo_xray("build --release"));
    let program = || project.0.command(project.program("release"));
    let mut streamed = program();
    streamed.env("XRAY_OPTIONS", "patch_premain=true xray_mode=xray-basic");
    project.assert_traced(streamed.env("XRAY_BASIC_OPTIONS", "path=run.xray budget=off"));

    let mut service = program().arg("for-ever").env("XRAY_OPTIONS", "listen=true").spawn().unwrap();
    let pid = service.id().to_string();
    let attach = || {
        project
            .0
            .command(xray_command())
            .args(["attach", &pid, "record", "200ms", "-o", "run.xray"])
            .output()
    };
    // Each client begins afresh, with all functions.
    for _client in 0..2 {
        wait_until("a client has seen the budget at work", || {
            attach().unwrap().status.success() && dropped(&project.log()) == ["app::first_load"]
        });
        assert!(project.log().complete("first_load") > 0);
    }
    service.kill().and_then(|()| service.wait()).unwrap();
}

#[test]
fn a_watcher_marks_dropped_functions_and_its_kept_logs_say_how_the_program_was_built() {
    let project = Project::new();
    succeed(&mut project.cargo_xray("build --release"));
    let xray = |line: &str| {
        let mut command = project.0.command(xray_command());
        command.args(line.split(' '));
        command
    };
    succeed(xray("watch -o watched --worst seldom --").arg(project.program("release")).arg("hot"));
    let table = String::from_utf8(succeed(&mut xray("account watched")).stdout).unwrap();
    let is_partial = |name| table.lines().find(|row| row.ends_with(name)).unwrap().contains('≥');
    assert_eq!(["app::first_load", "app::seldom"].map(is_partial), [true, false], "{table}");
    let kept = project.0.path("watched/kept").read_dir().unwrap().next().unwrap().unwrap();
    assert!(
        Trace::without_program(&kept.path()).notes().any(|it| matches!(it, Note::Compiled { .. }))
    );
}

fn annotated_functions_are_traced_once(profile: &str, flags: &str) {
    let project = Project::new();
    fs::rename(project.0.path("annotated.rs"), project.0.path("app.rs")).unwrap();
    project.append(
        "Cargo.toml",
        &format!("[dependencies.xray-rt]\npath = {:?}\n", source("../xray-rt")),
    );
    fs::copy(source("../Cargo.lock"), project.0.path("Cargo.lock")).unwrap();
    let mut run = project.cargo_xray(&format!("run --profile {profile} --target-dir"));
    run.arg(build_cache("annotated")).env("LINK_FLAGS", flags);
    succeed(&mut run);

    let trace = project.log();
    let gets = Vec::from_iter(trace.calls("Cache<_>::get").into_iter().map(|it| it.arguments));
    assert_eq!(gets, [[Argument::Unsigned(7)], [Argument::Unsigned(8)]]);
    let [serve] = &trace.async_calls("serve")[..] else { panic!("one async call") };
    assert_eq!(serve.polls, 2);
    let own = Vec::from_iter(trace.called().into_iter().filter(|it| {
        it.starts_with(['a', 'G']) && !it.starts_with("alloc") && !it.contains("closure")
    }));
    assert_eq!(
        own,
        [
            "GET /",
            "app::Cache<_>::get",
            "app::has_block",
            "app::has_block::inside",
            "app::main",
            "app::serve"
        ]
    );
    assert!(!trace.notes().any(|note| matches!(note, Note::Cut { .. })), "{profile} {flags}");
}

#[test]
fn annotated_functions_are_traced_once_and_keep_their_arguments_and_polls() {
    annotated_functions_are_traced_once("dev", "");
}

#[test]
#[ignore = "needs mold and binutils"]
fn each_linker_keeps_both_kinds_of_sled() {
    for linker in ["lld", "bfd", "mold"] {
        annotated_functions_are_traced_once("release", &format!("-fuse-ld={linker}"));
    }
}

#[test]
#[ignore = "needs clang-22 and llvm-xray-22"]
fn c_plus_plus_is_in_the_same_trace_and_longjmp_leaves_it_balanced() {
    let project = Project::new();
    let flags = "-O2 -fPIC -fxray-instrument -fxray-instruction-threshold=1 -c jumps.cc";
    succeed(project.0.command("clang++-22").args(flags.split(' ')));
    succeed(project.cargo_xray("run --release -- c").env("LINK_FLAGS", project.0.path("jumps.o")));
    let trace = project.log();
    assert_eq!(trace.cuts("leap(int)"), [Cut::Lost; 3]);
    assert_eq!(trace.call("land()").depth, trace.calls("leap(int)")[2].depth);

    for scenario in ["c", "panics", "tail-calls", "hot"] {
        succeed(
            project
                .0
                .command(xray_command())
                .arg("record")
                .arg(project.program("release"))
                .arg(scenario),
        );
        let mut llvm = project.0.command("llvm-xray-22");
        let table =
            succeed(llvm.args(["account", "run.xray", "-m"]).arg(project.program("release")))
                .stdout;
        assert!(String::from_utf8(table).unwrap().contains("app::main"), "{scenario}");
    }
}
