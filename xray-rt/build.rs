//! Names two conditions on the target that would otherwise be spelt out many times.

fn main() {
    let cfg = |name| std::env::var(format!("CARGO_CFG_{name}")).unwrap_or_default();
    let is_set = |name| std::env::var_os(name).is_some();

    // `Cargo.toml` and the mark that the attribute leaves name the same targets.
    let target = [cfg("TARGET_OS"), cfg("TARGET_ARCH"), cfg("TARGET_POINTER_WIDTH")];
    let has_sleds = target == ["linux", "x86_64", "64"]
        && !is_set("CARGO_CFG_MIRI")
        && !is_set("CARGO_FEATURE_COMPILE_OUT");
    let has_std = !cfg("TARGET_FAMILY").is_empty() && cfg("TARGET_OS") != "none";

    println!("cargo::rerun-if-changed=build.rs");
    for (name, holds) in [("has_sleds", has_sleds), ("has_std", has_std)] {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if holds {
            println!("cargo::rustc-cfg={name}");
        }
    }
}
