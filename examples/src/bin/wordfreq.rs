//! Prints the commonest words in the text files under a directory, using several threads.
//!
//! It has no tracing code but the attributes and one event. Run it under `xray record`:
//!
//! ```sh
//! xray record -o run.xray -- wordfreq /usr/include
//! xray account run.xray
//! ```

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io, thread};

use xray_rt::{xray, xray_custom_event};

const WORKERS: usize = 4;
const SHOWN: usize = 10;

#[derive(Default)]
struct Tally(HashMap<String, u64>);

impl Tally {
    #[xray]
    fn add_line(&mut self, line: &str) {
        for word in line.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() > 3) {
            match self.0.get_mut(word) {
                Some(count) => *count += 1,
                None => self.add_new_word(word),
            }
        }
    }

    #[xray]
    fn add_new_word(&mut self, word: &str) {
        self.0.insert(word.to_owned(), 1);
    }

    #[xray]
    fn merge(mut self, other: Self) -> Self {
        for (word, count) in other.0 {
            *self.0.entry(word).or_default() += count;
        }
        self
    }

    #[xray]
    fn commonest(self) -> Vec<(String, u64)> {
        let mut words = Vec::from_iter(self.0);
        words.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        words.truncate(SHOWN);
        words
    }
}

#[xray]
fn find_files(directory: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let (kind, name) = (entry.file_type()?, entry.file_name());
        if kind.is_file() {
            files.push(entry.path());
        } else if kind.is_dir() && name != ".git" && name != "target" {
            find_files(&entry.path(), files)?;
        }
    }
    Ok(())
}

/// `None` for a file that is not text or cannot be read.
#[xray]
fn read_text(path: &Path) -> Option<String> {
    fs::read_to_string(path).ok()
}

#[xray]
fn count_file(path: &Path, tally: &mut Tally) {
    xray_custom_event!("{}", path.display());
    for line in read_text(path).unwrap_or_default().lines() {
        tally.add_line(line);
    }
}

#[xray]
fn work(files: &[PathBuf], next: &AtomicUsize) -> Tally {
    let mut tally = Tally::default();
    while let Some(path) = files.get(next.fetch_add(1, Ordering::Relaxed)) {
        count_file(path, &mut tally);
    }
    tally
}

#[xray]
fn main() -> io::Result<()> {
    let root = PathBuf::from(std::env::args_os().nth(1).unwrap_or(".".into()));
    let (mut files, next) = (Vec::new(), AtomicUsize::new(0));
    find_files(&root, &mut files)?;

    let tally = thread::scope(|scope| {
        let spawn = |number| {
            let builder = thread::Builder::new().name(format!("worker-{number}"));
            builder.spawn_scoped(scope, || work(&files, &next))
        };
        let workers = (0..WORKERS).map(spawn).collect::<io::Result<Vec<_>>>()?;
        let tallies = workers.into_iter().map(|worker| worker.join().expect("a worker panicked"));
        io::Result::Ok(tallies.reduce(Tally::merge).unwrap_or_default())
    })?;

    println!("{} files; the commonest words:", files.len());
    for (word, count) in tally.commonest() {
        println!("{count:>9}  {word}");
    }
    Ok(())
}
