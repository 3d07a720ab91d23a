use xray_rt::xray;

#[xray(name)]
fn work() {}

fn main() {
    work();
}
