use xray_rt::xray;

#[xray]
pub struct Point;

fn main() {
    let _ = Point;
}
