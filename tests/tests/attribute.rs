//! The attribute's options, whole items and blocks.

use std::hint::black_box;
use std::time::Duration;

use xray_analysis::Argument::*;
use xray_rt::{Recorder, xray, xray_block};
use xray_tests::Sandbox;
use xray_tests::workload::*;

xray_tests::llvm_judges_every_log!();

#[xray]
mod whole {
    pub struct Engine;

    pub fn free() {}

    #[xray(skip)]
    pub fn skipped() {}

    #[xray(name = "GET /users")]
    pub fn renamed() {}

    #[xray]
    impl Engine {
        pub const fn constant() {}

        #[xray]
        pub fn tagged_three_times() {}
    }

    pub trait Part {
        fn required();
        fn provided() {}
    }

    #[xray(skip)]
    impl Part for Engine {
        fn required() {}
    }

    pub mod deeper {
        use xray_rt::xray as trace;

        #[trace]
        pub fn under_an_alias() {}

        #[cfg_attr(all(), xray_rt::xray(skip))]
        pub fn skipped_conditionally() {}

        #[trace(skip)]
        impl super::Engine {
            pub fn skipped_under_an_alias() {}

            #[trace(name = "asked for again")]
            pub fn asked_for_again() {}
        }
    }

    // No glob here has the attribute.
    pub mod globbed {
        pub use std::hint::*;

        #[cfg_attr(all(), xray(skip))]
        pub mod inner {
            pub fn skipped_conditionally() {}
        }

        #[cfg_attr(any(), xray(skip))]
        pub trait Kept {
            fn not_skipped() {}
        }
        impl Kept for () {}

        #[xray(skip)]
        pub static NO_FUNCTION: fn() = spin_loop;
    }
}

#[test]
fn a_whole_item_has_each_function_traced_once_unless_it_is_skipped() {
    use whole::{Engine, Part, deeper, globbed};
    let trace = Sandbox::streamed(|| {
        let free = [
            whole::free,
            whole::skipped,
            whole::renamed,
            deeper::under_an_alias,
            deeper::skipped_conditionally,
            globbed::inner::skipped_conditionally,
            globbed::NO_FUNCTION,
        ];
        let methods = [
            Engine::constant,
            Engine::tagged_three_times,
            Engine::required,
            Engine::provided,
            Engine::skipped_under_an_alias,
            Engine::asked_for_again,
            <() as globbed::Kept>::not_skipped,
        ];
        free.iter().chain(&methods).for_each(|function| function());
    });
    let expected = [
        "GET /users",
        "asked for again",
        "attribute::whole::Engine::tagged_three_times",
        "attribute::whole::Part::provided",
        "attribute::whole::deeper::under_an_alias",
        "attribute::whole::free",
        "attribute::whole::globbed::Kept::not_skipped",
    ];
    assert_eq!(trace.called(), expected);
    assert_eq!(expected.map(|name| trace.calls(name).len()), [1; 7]);
}

#[test]
fn arguments_are_logged_with_their_names_and_types() {
    #[xray(args(count, offset, ratio, r#final, letter, at, text, first = items[0], items))]
    fn typed<T: Copy>(
        count: u8,
        offset: &i16,
        (ratio, r#final): (f32, bool),
        letter: char,
        at: *const T,
        text: &str,
        items: Vec<u64>,
    ) {
        black_box((count, offset, ratio, r#final, letter, at, text, items));
    }
    let trace =
        Sandbox::streamed(|| typed(1, &-2, (0.5, true), 'é', 16 as *const u8, "four", vec![9, 8]));
    let expected = [
        Unsigned(1),
        Signed(-2),
        Float(0.5),
        Bool(true),
        Char('é'),
        Pointer(16),
        Length(4),
        Unsigned(9),
        Length(2),
    ];
    assert_eq!(trace.call("typed").arguments, expected);
    let function = trace.log.functions().iter().find(|it| it.is_called).unwrap();
    assert_eq!(
        function.argument_names.join(" "),
        "count offset ratio final letter at text first items"
    );
}

#[test]
fn arguments_are_computed_only_while_recording_and_outside_the_call() {
    #[xray(args(next = { *evaluations += 1; leaf(*evaluations) }))]
    fn counted(evaluations: &mut u64) {
        black_box(evaluations);
    }
    let sandbox = Sandbox::run(|| {
        let mut evaluations = 0;
        counted(&mut evaluations);
        let _recorder = Recorder::stream("run.xray").start().unwrap();
        counted(&mut evaluations);
    });
    let trace = sandbox.trace("run.xray");
    assert_eq!((trace.call("counted").arguments, trace.call("leaf").depth), (vec![Unsigned(2)], 0));
}

#[test]
fn a_block_is_a_call_inside_its_function_whichever_way_it_is_left() {
    #[xray]
    fn steps(input: Option<u64>) -> Option<u64> {
        let n = xray_block!("check input", { input? });
        for step in 0..3 {
            xray_block!("steps", {
                if step == 0 {
                    break;
                }
            });
        }
        xray_block!("finish", {
            sleep_ms(5);
            return Some(leaf(n));
        })
    }
    let trace = Sandbox::streamed(|| assert_eq!((steps(None), steps(Some(1))), (None, Some(2))));
    let complete =
        ["steps::check input", "steps::steps", "steps::finish"].map(|name| trace.complete(name));
    assert_eq!((complete, trace.call("leaf").depth), ([2, 1, 1], 2));
    assert!(trace.call("finish").duration > Duration::from_millis(4));
}

#[test]
fn a_block_that_a_macro_suspends_is_cut_and_gets_no_time() {
    macro_rules! pause {
        () => {
            tokio::task::yield_now().await
        };
    }
    #[xray]
    async fn task() {
        xray_block!("wait", { pause!() });
    }
    let trace = Sandbox::streamed(|| {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(task());
    });
    assert_eq!((trace.complete("wait"), trace.cuts("wait").len()), (0, 2));
}
