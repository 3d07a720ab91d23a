use xray_rt::xray;

#[xray]
pub fn no_conversion(text: &str) -> Result<u32, std::io::Error> {
    let n = text.parse::<u32>()?;
    Ok(n)
}

#[xray]
pub fn not_a_result(n: u32) -> Result<u32, ()> {
    Ok(n?)
}

#[xray]
pub fn no_result(text: &str) -> u32 {
    text.parse::<u32>()?
}

fn main() {}
