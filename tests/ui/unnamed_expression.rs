use xray_rt::xray;

#[xray(args(text.len()))]
fn work(text: &str) -> &str {
    text
}

fn main() {
    work("");
}
