//! The attribute changes nothing but the log.
//!
//! Each program in `shapes/` asserts what its functions do without the attribute. Its first line
//! gives its edition, and its second what it guards.

use std::path::PathBuf;

use xray_fmt::Cut;
use xray_tests::{Workshop, source, stderr, succeed};

xray_tests::llvm_judges_every_log!();

fn programs(directory: &str) -> Vec<PathBuf> {
    let paths = source(directory).read_dir().unwrap().map(|it| it.unwrap().path());
    let programs = Vec::from_iter(paths.filter(|path| path.is_file()));
    assert!(!programs.is_empty());
    programs
}

fn every_shape_passes(flags: &str) {
    let workshop = Workshop::default();
    for shape in programs("shapes") {
        workshop.rustc(&shape, &format!("{flags} -o shape"));
        let trace = workshop.trace("shape");
        assert_eq!(trace.log.why_no_calls(), None, "{shape:?}");
        let check = |call: &xray_analysis::Call<'_>| {
            let name = trace.log.function(call.function).identity().name;
            let exits_process = name.ends_with("::finish") || name.ends_with("::halt");
            assert_eq!(call.cut, exits_process.then_some(Cut::End), "{name}");
        };
        trace.log.view().calls(check).unwrap();
    }
}

#[test]
fn every_shape_passes_in_debug() {
    every_shape_passes("-g");
}

#[test]
fn every_shape_passes_in_release() {
    every_shape_passes("-Copt-level=3");
}

/// What `compiler` says of `program` with the attributes, and with blanks in their place.
fn with_and_without(compiler: &str, program: &PathBuf, flags: &str) -> [String; 2] {
    let (workshop, text) = (Workshop::default(), std::fs::read_to_string(program).unwrap());
    std::fs::copy(source("shapes/common/mod.rs"), workshop.path("common.rs")).unwrap();
    let traced = text.replace("use xray_rt::xray;", "#[allow(unused_imports)] use xray_rt::xray;");
    [traced.clone(), traced.replace("#[xray]", "/*----*/")].map(|text| {
        std::fs::write(workshop.path("program.rs"), text).unwrap();
        let flags = format!("--emit=metadata {flags}");
        let output = workshop.compiler(compiler, &workshop.path("program.rs"), &flags).output();
        stderr(&output.unwrap()).replace("/*----*/", "#[xray]")
    })
}

#[test]
fn a_mistake_in_a_body_reads_as_it_would_without_the_attribute() {
    for program in programs("mistakes") {
        // These have the same message at the same place, but a side note of another shape.
        let is_close = ["async_type.rs", "lints.rs", "question_mark.rs", "wrong_return.rs"]
            .iter()
            .any(|it| program.ends_with(it));
        let flags = if is_close { "--error-format=short" } else { "" };
        let [with, without] = with_and_without("rustc", &program, flags);
        assert!(without.contains("error") || without.contains("warning"), "{program:?} is right");
        assert!(with == without, "{program:?}:\n{with}\ninstead of\n{without}");
    }
}

#[test]
fn every_lint_of_the_compiler_warns_the_same_with_and_without_the_attribute() {
    let help = succeed(Workshop::default().command("rustc").arg("-Whelp")).stdout;
    let mut flags = String::from("--error-format=short --cap-lints=warn");
    for line in String::from_utf8(help).unwrap().lines() {
        if let [lint, "allow", ..] = Vec::from_iter(line.split_whitespace())[..] {
            flags += &format!(" -W{lint}");
        }
    }
    let mut warnings = 0;
    for program in programs("shapes") {
        // A warning about a whole `async fn` begins after the word `async`, so leave out columns.
        let [with, without] = with_and_without("rustc", &program, &flags).map(|output| {
            let parts = output.lines().map(|line| line.splitn(4, ':').enumerate());
            Vec::from_iter(
                parts.map(|it| String::from_iter(it.filter(|it| it.0 != 2).map(|it| it.1))),
            )
        });
        assert_eq!(with, without, "{program:?}");
        warnings += with.len();
    }
    assert!(warnings > 100);
}

#[test]
fn what_a_call_drops_is_inside_it() {
    let workshop = Workshop::default();
    workshop.rustc(&source("builds/drops.rs"), "");
    let depths = workshop.trace("drops").calls("roll back").into_iter().map(|call| call.depth);
    assert_eq!(Vec::from_iter(depths), [1; 10]);
}

#[test]
fn a_librarys_macro_can_give_the_runtimes_path_as_its_own() {
    let workshop = Workshop::default();
    workshop.rustc(&source("builds/facade.rs"), "--crate-type=rlib");
    workshop.rustc(&source("builds/facade_user.rs"), "--extern=facade -Dwarnings");
    assert_eq!(workshop.trace("facade_user").called(), ["facade_user::made", "facade_user::next"]);
}

#[test]
fn a_chain_of_async_calls_can_be_as_long_as_the_manual_says() {
    // Without the attribute, 31 functions fit in the usual limit of 128.
    for (length, limit) in [(25, 128), (31, 192)] {
        let mut program = format!(
            "#![recursion_limit = \"{limit}\"]
            fn main() {{ fn check(it: impl Send) {{ drop(it) }} check(call_1()) }}
            #[xray_rt::xray] async fn call_{length}() {{ std::future::ready(()).await }}"
        );
        for n in 1..length {
            program +=
                &format!("#[xray_rt::xray] async fn call_{n}() {{ call_{}().await }}", n + 1);
        }
        let workshop = Workshop::default();
        std::fs::write(workshop.path("chain.rs"), program).unwrap();
        workshop.rustc(&workshop.path("chain.rs"), "--emit=obj");
    }
}

#[test]
#[ignore = "needs clippy"]
fn pedantic_clippy_says_the_same_with_and_without_the_attribute() {
    let mut lints = 0;
    for program in programs("shapes") {
        // That lint would list the attribute among the imports.
        let flags = "-Wclippy::pedantic -Aclippy::wildcard_imports --cap-lints=warn";
        let [with, without] = with_and_without("clippy-driver", &program, flags);
        assert!(with == without, "{program:?}:\n{with}\ninstead of\n{without}");
        lints += with.matches("rust-clippy").count();
    }
    assert!(lints > 10);
}

#[test]
fn misuse_gets_one_clear_error_at_the_right_token() {
    trybuild::TestCases::new().compile_fail("ui/*.rs");
}
