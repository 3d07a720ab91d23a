use xray_rt::xray;

#[xray]
pub fn tail() -> u32 {
    "three"
}

#[xray]
pub fn unit() {
    3
}

#[xray]
pub fn local() -> u32 {
    let count: u32 = 'c';
    count
}

fn main() {}
