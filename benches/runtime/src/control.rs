//! What it takes to turn tracing on and off and to get a log, by the size of the program.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::ROUNDS;
use crate::programs::{self, Profile, numbered};

/// Functions in a small, a usual and a large program.
const SIZES: [usize; 3] = [20, 1_000, LARGE];
const LARGE: usize = 10_000;

/// Ten functions, with the kinds of name that real programs have.
const MODULE: &str = "mod shard_#N {
    pub struct Table<T>(pub T);
    #[xray_rt::xray] impl<T> Table<T> {
        pub fn scan_0(n: u64) -> u64 { n * 3 + #N }
        pub fn scan_1(n: u64) -> u64 { n * 5 + #N }
        pub fn insert_2(n: u64) -> u64 { n * 7 + #N }
    }
    #[xray_rt::xray] impl<T> crate::Store for Table<T> {
        fn load_3(n: u64) -> u64 { n * 9 + #N }
        fn save_4(n: u64) -> u64 { n * 11 + #N }
    }
    #[xray_rt::xray] pub mod wire {
        pub fn parse_5(n: u64) -> u64 { n * 13 + #N }
        pub fn check_6(n: u64) -> u64 { n * 15 + #N }
        pub fn route_7(n: u64) -> u64 { n * 17 + #N }
        pub fn reply_8(n: u64) -> u64 { n * 19 + #N }
        pub fn close_9(n: u64) -> u64 { n * 21 + #N }
    }
}";
const MEMBERS: &str = "shard_#N::Table::<u8>::scan_0, shard_#N::Table::<u8>::scan_1,
    shard_#N::Table::<u8>::insert_2, shard_#N::Table::<u8>::load_3, shard_#N::Table::<u8>::save_4,
    shard_#N::wire::parse_5, shard_#N::wire::check_6, shard_#N::wire::route_7,
    shard_#N::wire::reply_8, shard_#N::wire::close_9,";

pub fn print() -> Result<()> {
    let xray = programs::rust(Profile::Release)?.join("xray");
    let mut programs = Vec::new();
    for size in SIZES {
        programs.push(ours(size, Profile::Release)?);
    }
    programs.extend([llvm(LARGE)?, ours(LARGE, Profile::Debug)?]);

    let (mut names, mut best) = (Vec::new(), HashMap::new());
    for column in (0..programs.len()).cycle().take(ROUNDS * programs.len()) {
        for (name, micros) in run(&programs[column], &xray)? {
            if !names.contains(&name) {
                names.push(name.clone());
            }
            let best = best.entry((name, column)).or_insert(micros);
            *best = micros.min(*best);
        }
    }

    let [small, usual, large] = SIZES;
    println!(
        "| µs | {small} functions | {usual} | {large} | LLVM XRay, {large} | debug, {large} |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for name in names {
        let cell = |column| match best.get(&(name.clone(), column)) {
            Some(micros @ ..10.0) => format!("{micros:.2}"),
            Some(micros) => format!("{micros:.0}"),
            None => String::new(),
        };
        println!("| {name} | {} |", Vec::from_iter((0..programs.len()).map(cell)).join(" | "));
    }
    println!();
    Ok(())
}

fn run(program: &Path, xray: &Path) -> Result<Vec<(String, f64)>> {
    let mut command = Command::new(program);
    let lines = programs::output_of(command.env("XRAY", xray).current_dir(programs::scratch()))?;
    let figure = |line: &str| {
        let (name, micros) = line.split_once('\t').context("a line has no figure")?;
        Ok((name.to_owned(), micros.parse()?))
    };
    lines.lines().map(figure).collect()
}

fn ours(functions: usize, profile: Profile) -> Result<PathBuf> {
    let main = format!(
        "{}
        trait Store {{ fn load_3(n: u64) -> u64; fn save_4(n: u64) -> u64; }}
        {}
        static ALL: [fn(u64) -> u64; {functions}] = [{}];",
        include_str!("../control/main.rs"),
        numbered(functions / 10, MODULE),
        numbered(functions / 10, MEMBERS),
    );
    let name = format!("control-{functions}");
    Ok(programs::build(&programs::package(&name, &main)?, profile, &[])?.join(name))
}

fn llvm(functions: usize) -> Result<PathBuf> {
    let function = "[[clang::xray_always_instrument]] long f#N(long n) { return n * 3 + #N; }";
    let list = format!("std::vector<long (*)(long)> all = {{{}}};", numbered(functions, "f#N,"));
    let main = [include_str!("../control/main.cc"), &numbered(functions, function), &list].concat();
    programs::clang("control-llvm", &main, Profile::Release)
}
