use std::num::ParseIntError;

facade::handler!(fn next(text: String) -> Result<u8, ParseIntError> { Ok(text.parse::<u8>()? + 1) });
facade::handler!(async fn later() -> u8 { 1 });
facade::handler!(fn made() -> impl Future<Output = u8> { later() });
facade::handler!(mod inner { #[xray(skip, crate = facade::rt)] pub fn skipped() {} });

fn main() {
    assert_eq!(next("1".into()), Ok(2));
    drop(made());
    inner::skipped();
}
