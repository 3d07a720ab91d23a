//! Names some conditions on the target, the table of sleds, and `std`'s count of panics.

use std::process::Command;

fn main() {
    let cfg = |name| std::env::var(format!("CARGO_CFG_{name}")).unwrap_or_default();
    let is_set = |name| std::env::var_os(name).is_some();

    // `Cargo.toml` names the same targets.
    let target = [cfg("TARGET_OS"), cfg("TARGET_ARCH"), cfg("TARGET_POINTER_WIDTH")];
    let has_sleds = target == ["linux", "x86_64", "64"]
        && !is_set("CARGO_CFG_MIRI")
        && !is_set("CARGO_FEATURE_COMPILE_OUT");
    let has_std = !cfg("TARGET_FAMILY").is_empty() && cfg("TARGET_OS") != "none";

    name_the_table();
    let panic_count = has_sleds.then(find_panic_count).flatten();
    println!("cargo::rustc-env=XRAY_PANIC_COUNT={}", panic_count.as_deref().unwrap_or_default());
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=RUSTC_BOOTSTRAP");
    for (name, holds) in [
        ("has_sleds", has_sleds),
        ("has_std", has_std),
        ("has_panic_count", panic_count.is_some()),
        ("may_rebuild_std", panic_count.is_some() && may_rebuild_std()),
    ] {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if holds {
            println!("cargo::rustc-cfg={name}");
        }
    }
}

/// The symbol of the word that `std::thread::panicking` reads first; see `src/os/panics.rs`. That
/// function is inlined, so code that calls it names the symbol.
fn find_panic_count() -> Option<String> {
    let variable = |name| std::env::var(name).ok();
    let source = format!("{}/panicking.rs", variable("OUT_DIR")?);
    std::fs::write(&source, "pub static F: fn() -> bool = std::thread::panicking;").ok()?;
    let output = Command::new(variable("RUSTC")?)
        .args(variable("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'))
        .args(["--crate-type=lib", "--emit=llvm-ir=-", "-Ccodegen-units=1", "-Awarnings"])
        .args(["--out-dir", &variable("OUT_DIR")?, "--target", &variable("TARGET")?, &source])
        .output()
        .ok()?;
    String::from_utf8_lossy(&output.stdout).lines().find_map(|line| {
        let (symbol, _) = line.strip_prefix('@')?.split_once(" = external")?;
        symbol.contains("GLOBAL_PANIC_COUNT").then(|| symbol.trim_matches('"').to_owned())
    })
}

/// Whether unstable options such as `-Zbuild-std` are allowed. A rebuilt `std` has other symbols.
fn may_rebuild_std() -> bool {
    let version = std::env::var("RUSTC").map(|rustc| Command::new(rustc).arg("-V").output());
    let version = version.ok().and_then(Result::ok).map(|it| it.stdout).unwrap_or_default();
    let is_channel = |name| String::from_utf8_lossy(&version).contains(name);
    match std::env::var("RUSTC_BOOTSTRAP").as_deref() {
        Ok("1") => true,
        Ok("-1") => false,
        _ => is_channel("-nightly") || is_channel("-dev"),
    }
}

/// Two versions of this crate can be in one program, and each must have a table of its own.
fn name_the_table() {
    let copy = env!("CARGO_PKG_VERSION")
        .bytes()
        .fold(0_u32, |hash, byte| hash.wrapping_mul(131).wrapping_add(byte.into()));
    let source = format!(
        "#[linkme::distributed_slice]
        static XRAY_SLEDS_{copy}: [Entry];
        use XRAY_SLEDS_{copy} as SLEDS;"
    );
    let directory = std::env::var("OUT_DIR").expect("cargo sets it");
    for (name, source) in [("table", source), ("copy", copy.to_string())] {
        std::fs::write(format!("{directory}/{name}.rs"), source).expect("`OUT_DIR` is writable");
    }
}
