//! A child process that a test talks to.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

/// A process that is killed when the test ends.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Running {
    /// Starts `command`, and waits until it prints `ready`. It runs until its input ends.
    pub fn until_ready(command: &mut Command) -> Self {
        let mut process =
            Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        process.expect("ready");
        process
    }

    /// Waits until it prints a line that ends with `word`.
    pub fn expect(&mut self, word: &str) {
        // A larger buffer could take a later line too.
        let mut lines = BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with(word)));
    }

    /// Gives it a line of input.
    pub fn go_on(&mut self) {
        writeln!(self.0.stdin.as_ref().unwrap()).unwrap();
    }

    /// Ends its input, and returns its exit code.
    pub fn stop(&mut self) -> Option<i32> {
        drop(self.0.stdin.take());
        self.0.wait().unwrap().code()
    }
}
