use xray_rt::xray;

#[xray(args(identity))]
fn work(id: u8) -> u8 {
    id
}

fn main() {
    work(1);
}
