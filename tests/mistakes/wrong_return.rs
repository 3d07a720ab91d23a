use xray_rt::xray;

#[xray]
pub fn early(done: bool) -> u32 {
    if done {
        return "three";
    }
    3
}

fn main() {}
