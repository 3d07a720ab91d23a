use xray_rt::xray;

#[xray]
pub fn dangling(_: &str) -> &str {
    let local = String::new();
    &local
}

#[xray]
pub fn moved(text: String) -> usize {
    drop(text);
    text.len()
}

fn main() {}
