async fn work() {
    xray_rt::xray_block!("wait", { std::future::ready(()).await });
    xray_rt::xray_block!("check", { assert!(std::future::ready(true).await) });
}

fn main() {
    drop(work());
}
