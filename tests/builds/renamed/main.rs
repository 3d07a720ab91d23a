#[tracer::xray(args(n))]
fn work(n: u8) {
    tracer::xray_block!("part", { tracer::xray_typed_event!("step", "{n}") });
}

fn main() {
    match tracer::Recorder::stream("run.xray").start() {
        Ok(recorder) => {
            work(1);
            println!("{} records", recorder.finish().unwrap().records);
        }
        Err(error) => println!("{error}"),
    }
}
