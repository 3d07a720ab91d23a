use xray_rt::xray;

#[xray]
pub fn typo(count: u32) -> u32 {
    cuont + value
}

#[xray]
pub async fn later(count: u32) -> u32 {
    count.lenght()
}

fn main() {}
