use xray_rt::xray;

#[xray]
pub async fn tail() -> u32 {
    "three"
}

fn main() {}
