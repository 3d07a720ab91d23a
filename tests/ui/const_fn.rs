use xray_rt::xray;

#[xray]
const fn one() -> u8 {
    1
}

fn main() {
    one();
}
