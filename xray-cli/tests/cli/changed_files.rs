//! A log that changes while it is read.

use std::fs::File;
use std::io::{self, Read, Write};
use std::process::Stdio;

use crate::builder::Builder;
use crate::{Folder, XRAY};

fn long_log(call_time: u64) -> Vec<u8> {
    let mut log = Builder::ours(&["f"]);
    log.thread(1, "");
    for start in (1..40_000).map(|call| call * 100) {
        log.call(start, start + call_time, "f");
    }
    log.bytes()
}

/// The status and errors of a command whose log gets a `change` while it waits to write.
fn read_during(change: impl FnOnce(File, u64)) -> (Option<i32>, String) {
    let log = long_log(10);
    let folder = Folder::with_log(&log);
    let mut command = folder.command(XRAY, "convert -f yaml log");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdout = child.stdout.take().unwrap();
    stdout.read_exact(&mut [0]).unwrap();
    change(File::options().write(true).open(folder.path("log")).unwrap(), log.len() as u64);
    io::copy(&mut stdout, &mut io::sink()).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_log_that_is_shortened_or_overwritten_gives_an_error_that_names_it() {
    for (status, errors) in [
        read_during(|file, _| file.set_len(0).unwrap()),
        read_during(|file, size| file.set_len(size - 4).unwrap()),
        read_during(|mut file, _| file.write_all(&long_log(20)).unwrap()),
    ] {
        assert_eq!((status, errors.lines().count()), (Some(1), 1), "{errors}");
        assert!(errors.starts_with("error: `log` was shortened or overwritten"), "{errors}");
    }
}

#[test]
fn a_log_may_grow() {
    assert_eq!(read_during(|file, size| file.set_len(2 * size).unwrap()), (Some(0), String::new()));
}
