use xray_rt::xray;

struct Request;

#[xray(args(request))]
fn work(request: Request) -> Request {
    request
}

fn main() {
    work(Request);
}
