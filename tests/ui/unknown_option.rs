use xray_rt::xray;

#[xray(nmae = "job")]
fn work() {}

fn main() {
    work();
}
