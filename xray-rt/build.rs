//! Names two conditions on the target, and the table of sleds.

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
    println!("cargo::rerun-if-changed=build.rs");
    for (name, holds) in [("has_sleds", has_sleds), ("has_std", has_std)] {
        println!("cargo::rustc-check-cfg=cfg({name})");
        if holds {
            println!("cargo::rustc-cfg={name}");
        }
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
