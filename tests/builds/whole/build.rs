fn main() {
    assert_eq!(store::get(1), 2);
    println!("cargo::rerun-if-env-changed=C_OBJECT");
    println!("cargo::rustc-check-cfg=cfg(has_c)");
    if let Ok(object) = std::env::var("C_OBJECT") {
        println!("cargo::rustc-link-arg={object}");
        println!("cargo::rustc-cfg=has_c");
    }
}
