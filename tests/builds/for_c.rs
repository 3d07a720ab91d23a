// The library, for C programs.
#[unsafe(no_mangle)]
extern "C" fn run() -> u32 {
    library::run()
}

#[unsafe(no_mangle)]
extern "C" fn run_recorded() -> u32 {
    let _recorder = xray_rt::Recorder::stream("own.xray").start().unwrap();
    library::run()
}
