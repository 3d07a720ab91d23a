async fn work() {
    xray_rt::xray_block!("wait", { std::future::ready(()).await });
}

fn main() {
    drop(work());
}
