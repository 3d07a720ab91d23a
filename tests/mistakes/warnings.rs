use xray_rt::xray;

#[xray]
pub fn forever(n: u32) -> u32 {
    forever(n + 1)
}

#[xray]
pub fn after_return(unused: u32) -> u32 {
    return 1;
    2
}

#[xray]
pub async fn idle(mut unused: u32) {
    "1".parse::<u32>();
}

fn main() {}
