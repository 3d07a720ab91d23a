//! Tracing works in every kind of build, and finds every sled.

use std::path::Path;

use xray_tests::{Trace, Workshop, build_cache, cargo, source, stderr, succeed, xray_command};

xray_tests::llvm_judges_every_log!();

/// `library.rs` is `no_std` and forbids unsafe code, and `application.rs` has no attribute.
fn traces_everything_with(flags: &str) {
    let workshop = Workshop::default();
    let for_library = flags.split(' ').filter(|flag| !flag.starts_with("-Clto"));
    let for_library = Vec::from_iter(for_library).join(" ");
    workshop.rustc(&source("builds/library.rs"), &format!("--crate-type=rlib {for_library}"));
    workshop.rustc(&source("builds/application.rs"), &format!("--extern library {flags}"));
    assert_has_library_calls(&workshop.trace("application"), flags);
}

#[track_caller]
fn assert_has_library_calls(trace: &Trace, context: &str) {
    let names = ["plain", "generic", "inlined", "Counter::add", "later", "plain::sum"];
    assert_eq!(names.map(|name| trace.complete(name)), [1, 2, 4, 1, 1, 1], "{context}");
    assert_eq!((trace.events().len(), trace.losses()), (2, vec![]), "{context}");
}

#[test]
fn every_optimisation_and_partitioning_works() {
    for flags in [
        "-g",
        "-g -Cincremental=cache",
        "-O -Cincremental=cache",
        "-O -Clto=off -Ccodegen-units=1",
        "-O -Ccodegen-units=256",
        "-O -Clto=thin",
        "-O -Clto=fat -Ccodegen-units=1",
        "-Copt-level=z -Ctarget-cpu=native",
    ] {
        traces_everything_with(flags);
    }
}

#[test]
fn every_kind_of_executable_works() {
    for flags in [
        "-O -Crelocation-model=static",
        "-O -Ctarget-feature=+crt-static",
        "-O -Cpanic=abort",
        "-Cinstrument-coverage",
        "-Clink-dead-code",
        "-O -Clink-arg=-Wl,--icf=all",
    ] {
        traces_everything_with(flags);
    }
}

#[test]
fn every_edition_works() {
    for edition in ["2018", "2021", "2024"] {
        traces_everything_with(&format!("--edition={edition}"));
    }
}

#[test]
#[ignore = "needs mold and GNU ld"]
fn every_linker_works() {
    for linker in ["bfd", "mold"] {
        for flags in ["-g", "-O -Clto=thin", "-O -Crelocation-model=static"] {
            traces_everything_with(&format!(
                "{flags} -Clinker-features=-lld -Clink-arg=-fuse-ld={linker}"
            ));
        }
    }
}

#[test]
fn a_stripped_program_still_names_its_functions() {
    let workshop = Workshop::default();
    workshop.rustc(&source("builds/library.rs"), "--crate-type=rlib -O");
    workshop.rustc(&source("builds/application.rs"), "--extern library -O -o symbols");
    workshop.rustc(&source("builds/application.rs"), "--extern library -O -Cstrip=symbols");
    succeed(workshop.command(xray_command()).args(["record", "./application"]));
    assert_has_library_calls(
        &Trace::open(&workshop.path("run.xray"), &workshop.path("symbols")),
        "",
    );
}

fn build_for_c(workshop: &Workshop, flags: &str) {
    workshop.rustc(&source("builds/library.rs"), "--crate-type=rlib -O");
    workshop.rustc(&source("builds/for_c.rs"), &format!("--extern library -O {flags}"));
}

fn cc(workshop: &Workshop, file: &str, flags: &str) {
    succeed(
        workshop.command("cc").arg(source(file)).args(flags.split(' ')).args(["-ldl", "-lpthread"]),
    );
}

fn record(workshop: &Workshop, command: &str, symbols_file: &str) -> Vec<Trace> {
    succeed(workshop.command(xray_command()).arg("record").args(command.split(' ')));
    let files = workshop.path("").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let logs = files.filter(|path| path.extension().is_some_and(|it| it == "xray"));
    logs.map(|log| Trace::open(&log, &workshop.path(symbols_file))).collect()
}

#[test]
fn a_static_library_is_traced_in_a_c_program() {
    let workshop = Workshop::default();
    build_for_c(&workshop, "--crate-type=staticlib");
    cc(&workshop, "builds/linked.c", "libfor_c.a -Wl,--gc-sections");
    assert_has_library_calls(&record(&workshop, "./a.out", "a.out")[0], "");
}

#[test]
fn a_static_library_is_traced_in_a_shared_one() {
    let workshop = Workshop::default();
    build_for_c(&workshop, "--crate-type=staticlib");
    cc(&workshop, "builds/linked.c", "-shared -fPIC libfor_c.a -o both.so");
    cc(&workshop, "builds/loader.c", "-o loader");
    assert_has_library_calls(&record(&workshop, "./loader run ./both.so", "both.so")[0], "");
}

#[test]
fn twenty_copies_of_a_shared_library_are_loaded_traced_and_unloaded() {
    let workshop = Workshop::default();
    build_for_c(&workshop, "--crate-type=cdylib");
    cc(&workshop, "builds/loader.c", "-o loader");
    let copy = |number| {
        std::fs::copy(workshop.path("libfor_c.so"), workshop.path(&format!("{number}.so")))
            .unwrap();
        format!(" ./{number}.so")
    };
    let copies = String::from_iter((0..20).map(copy));
    let traces = record(&workshop, &format!("./loader run{copies}"), "0.so");
    assert_eq!(traces.len(), 20);
    traces.iter().for_each(|trace| assert_has_library_calls(trace, ""));

    succeed(workshop.command("./loader").args(["run_recorded", "./0.so"]));
    assert_has_library_calls(&Trace::open(&workshop.path("own.xray"), &workshop.path("0.so")), "");
}

#[test]
#[ignore = "needs clang++-22 and its XRay runtime"]
fn llvms_own_runtime_works_beside_xray_rt_in_one_program() {
    let workshop = Workshop::default();
    build_for_c(&workshop, "--crate-type=staticlib");
    succeed(
        workshop
            .command("clang++-22")
            .arg(source("builds/with_llvm.cc"))
            .args(["-fxray-instrument", "libfor_c.a"]),
    );
    assert_has_library_calls(&record(&workshop, "./a.out", "a.out")[0], "");
}

#[test]
fn two_versions_of_the_runtime_in_one_program_each_trace_their_own_functions() {
    // Inside the checkout, cargo would give the copy this workspace's version.
    let (package, next) = (build_cache("two_versions"), Workshop::default());
    let mut copy = std::process::Command::new("cp");
    copy.current_dir(source("..")).args([
        "-rp",
        "xray-buffers",
        "xray-fmt",
        "xray-macros",
        "xray-rt",
    ]);
    succeed(copy.arg(next.path("")));
    let workspace =
        std::fs::read_to_string(source("../Cargo.toml")).unwrap().replace("0.1.0\"", "0.999.0\"");
    let members = workspace.lines().find(|line| line.starts_with("members")).unwrap();
    std::fs::write(next.path("Cargo.toml"), workspace.replace(members, "members = [\"xray-*\"]"))
        .unwrap();

    succeed(&mut cargo_in("two_versions", &[("$NEXT", &next.path(""))], "build"));
    let (workshop, program) = (Workshop::default(), package.join("target/debug/two_versions"));
    let program = program.to_str().unwrap();
    let mut called =
        Vec::from_iter(record(&workshop, program, program).iter().map(|it| it.called().join(" ")));
    called.sort();
    assert_eq!(called, ["two_versions::with_next", "two_versions::with_this"]);
}

/// Runs cargo on a copy of the package in `builds/NAME`, with `paths` put in its manifest.
fn cargo_in(name: &str, paths: &[(&str, &Path)], arguments: &str) -> std::process::Command {
    static COPIED: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    let (package, mut copied) = (build_cache(name), COPIED.lock().unwrap());
    if !copied.iter().any(|it| it == name) {
        let manifest =
            std::fs::read_to_string(source(&format!("builds/{name}/manifest.toml"))).unwrap();
        let manifest = paths
            .iter()
            .fold(manifest, |text, (name, path)| text.replace(name, path.to_str().unwrap()));
        std::fs::create_dir_all(&package).unwrap();
        std::fs::write(
            package.join("Cargo.toml"),
            manifest.replace("$TESTS", source("").to_str().unwrap()),
        )
        .unwrap();
        std::fs::copy(source("../Cargo.lock"), package.join("Cargo.lock")).unwrap();
        copied.push(name.into());
    }
    let mut command = cargo();
    command
        .current_dir(&package)
        .env("CARGO_TARGET_DIR", package.join("target"))
        .args(arguments.split(' '));
    command
}

/// Runs cargo on a package that renames `xray-rt` to `tracer`.
fn renamed(arguments: &str) -> std::process::Command {
    cargo_in("renamed", &[], arguments)
}

#[test]
fn a_renamed_dependency_works_and_a_feature_compiles_all_sleds_out() {
    let has_map = |program: &Path| {
        std::fs::read(program).unwrap().windows(14).any(|it| it == b"xray_instr_map")
    };
    let program = build_cache("renamed/target/debug/renamed");
    assert_eq!(succeed(&mut renamed("run")).stdout, b"5 records\n");
    assert!(has_map(&program));

    let output = succeed(&mut renamed("run --features tracer/compile-out"));
    assert!(output.stdout.starts_with(b"tracing is not supported here"));
    assert!(!has_map(&program) && !stderr(&output).contains("warning"));
}

#[test]
#[ignore = "needs XRAY_WINDOWS_SYSROOT, a sysroot with the standard library of x86_64-pc-windows-msvc"]
fn traced_code_compiles_for_another_system() {
    let sysroot = std::env::var("XRAY_WINDOWS_SYSROOT").unwrap();
    let mut check = renamed("check --target x86_64-pc-windows-msvc");
    succeed(check.env(
        "CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS",
        format!("--sysroot={sysroot} -Dwarnings"),
    ));
}

#[test]
fn without_sleds_and_std_the_runtime_needs_only_core() {
    let workshop = Workshop::default();
    // Without the `cfg` flags of its build script, `xray-rt` is `no_std`, as on bare metal.
    let mut runtime = workshop.compiler(
        "rustc",
        &source("../xray-rt/src/lib.rs"),
        "--crate-type=rlib --crate-name=bare -Dwarnings",
    );
    let files =
        build_cache("runtime/release/deps").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let macros = files.filter(|path| {
        path.extension().is_some_and(|it| it == "so")
            && path.to_str().unwrap().contains("libxray_macros")
    });
    let macros = macros.max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap();
    succeed(runtime.arg(format!("--extern=xray_macros={}", macros.display())));

    let mut library = workshop.command("rustc");
    library.arg(source("builds/library.rs")).args([
        "--edition=2024",
        "--crate-type=rlib",
        "-Dwarnings",
    ]);
    // The attribute chooses by target, and emits no sleds under Miri.
    library
        .args(["--cfg=miri", "--extern=xray_rt=libbare.rlib", "-L"])
        .arg(macros.parent().unwrap());
    succeed(&mut library);
}
