use xray_rt::xray;

#[xray(err)]
#[track_caller]
fn open() -> Result<(), String> {
    Ok(())
}

#[xray(ret)]
fn later() -> impl Future<Output = u8> {
    std::future::ready(1)
}

#[xray(err(level = "warn"))]
fn close() -> Result<(), String> {
    Ok(())
}

fn main() {
    _ = (open(), later(), close());
}
