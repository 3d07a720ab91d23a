use xray_rt::xray;

#[xray]
pub fn stray_semicolon(n: u32) -> u32 {
    n + 1;
}

fn main() {}
