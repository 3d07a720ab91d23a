// Uses each kind of recorder, for a leak sanitizer to look at.
use xray_rt::{Recorder, Triggers, xray};

#[xray]
fn work() {}

fn main() {
    let triggers = Triggers::new(".").slow_call("work", std::time::Duration::from_secs(60)).crash();
    let flight = Recorder::flight().triggers(triggers).start().unwrap();
    let stream = Recorder::stream("own.xray").start().unwrap();
    std::thread::spawn(work).join().unwrap();
    work();
    drop((flight, stream));
    xray_rt::listen().unwrap();
}
