use xray_rt::xray;

struct Server;

#[xray(name = "server")]
impl Server {
    fn run(&self) {}
}

fn main() {
    Server.run();
}
