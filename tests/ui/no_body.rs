use xray_rt::xray;

pub trait Job {
    #[xray]
    fn run(&self);
}

fn main() {
    let _: Option<&dyn Job> = None;
}
