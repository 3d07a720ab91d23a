// Prints its threads, open files and caught signals.
#[cfg_attr(traced, xray_rt::xray)]
fn main() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    for line in status.lines().filter(|line| line.starts_with("Threads") || line.starts_with("SigCgt")) {
        println!("{line}");
    }
    println!("{} files", std::fs::read_dir("/proc/self/fd").unwrap().count());
}
