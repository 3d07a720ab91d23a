//! What the optimiser makes of traced code.

use std::time::Duration;

use xray_tests::{Workshop, source, succeed};

#[test]
#[ignore = "needs objdump"]
fn a_leaf_function_on_integers_gains_only_nops() {
    let workshop = Workshop::default();
    workshop.rustc(
        &source("builds/leaves.rs"),
        "-Copt-level=3 -Ccodegen-units=1 --crate-type=lib --emit=obj",
    );
    let instructions = |symbol: &str| {
        let mut objdump = workshop.command("objdump");
        objdump.args(["--no-addresses", "--no-show-raw-insn", "leaves.o"]);
        let listing =
            String::from_utf8(succeed(objdump.arg(format!("--disassemble={symbol}"))).stdout)
                .unwrap();
        Vec::from_iter(
            listing.lines().filter_map(|line| line.strip_prefix('\t')).map(str::to_owned),
        )
    };
    for leaf in ["scale", "mix", "small", "larger", "byte"] {
        let (nops, rest): (Vec<_>, Vec<_>) = instructions(&format!("traced_{leaf}"))
            .into_iter()
            .partition(|it| it.starts_with("nop") || it == "xchg   %ax,%ax");
        let sleds = nops.iter().filter(|it| it.ends_with("0x0(%rax,%rax,1)")).count();
        let until_return = rest.split_inclusive(|it| it == "ret").next().unwrap();
        assert_eq!(until_return, instructions(&format!("plain_{leaf}")), "{leaf}");
        assert_eq!(sleds, 2, "{leaf}");
    }
}

#[test]
fn pure_work_stays_between_the_sleds() {
    let workshop = Workshop::default();
    workshop.rustc(&source("builds/pure_work.rs"), "-Copt-level=3");
    let trace = workshop.trace("pure_work");
    for function in ["tail", "early", "failing", "pair", "array", "with_power", "block", "polled"] {
        // The program wraps each call, and the use of its result, in a block of this name.
        let total = |name: &str| trace.calls(name).iter().map(|call| call.duration).min().unwrap();
        let (inside, around): (Duration, _) =
            (total(function), total(&format!("around {function}")));
        assert!(inside > around / 2, "{function} has {inside:?} of {around:?}");
    }
}
