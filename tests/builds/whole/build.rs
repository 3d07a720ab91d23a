fn main() {
    assert_eq!(store::get(1), 2);
    println!("cargo::rustc-check-cfg=cfg(has_c)");
    println!("cargo::rerun-if-env-changed=LINK_FLAGS");
    for flag in std::env::var("LINK_FLAGS").unwrap_or_default().split_whitespace() {
        println!("cargo::rustc-link-arg={flag}");
        if flag.ends_with(".o") {
            println!("cargo::rustc-cfg=has_c");
        }
    }
}
