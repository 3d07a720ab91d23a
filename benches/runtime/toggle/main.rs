// Prints the microseconds of the quickest `patch` or `unpatch`. The functions in `ALL` are appended.

fn main() {
    let wanted = std::env::args().nth(1).unwrap() == "patch";
    let recorder = xray_rt::Recorder::flight().start().unwrap();
    let mut quickest = f64::MAX;
    for on in [false, true].repeat(200) {
        let start = std::time::Instant::now();
        if on { xray_rt::patch() } else { xray_rt::unpatch() }.unwrap();
        if on == wanted {
            quickest = quickest.min(start.elapsed().as_secs_f64() * 1e6);
        }
        std::hint::black_box(&ALL).iter().for_each(|function| _ = function(1));
    }
    let summary = recorder.snapshot("/dev/null").unwrap();
    assert_eq!(summary.records + summary.lost, 200 * 2 * ALL.len() as u64);
    println!("{quickest}");
}
