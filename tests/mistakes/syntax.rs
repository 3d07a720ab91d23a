use xray_rt::xray;

#[xray]
pub fn unfinished(n: u32) -> u32 {
    let half = n / ;
    half
}

fn main() {}
