//! Sleds are toggled safely, and a toggle never pairs one call's entry with another's exit.

use std::sync::Barrier;
use std::time::Duration;

use xray_fmt::Cut;
use xray_rt::{Error, Recorder, patch, unpatch};
use xray_tests::Sandbox;
use xray_tests::workload::*;

xray_tests::llvm_judges_every_log!();

const NOP: [u8; 5] = [0x0F, 0x1F, 0x44, 0x00, 0x00];

fn code_of_leaf() -> Vec<u8> {
    // SAFETY: code is readable, and the text section goes on for more than 128 bytes.
    unsafe { std::slice::from_raw_parts(leaf as *const u8, 128) }.to_vec()
}

fn first_sled_of_leaf() -> usize {
    code_of_leaf().windows(5).position(|bytes| bytes == NOP).unwrap()
}

#[test]
fn patching_turns_nops_into_jumps_and_unpatching_restores_the_bytes() {
    Sandbox::run(|| {
        let (before, sled) = (code_of_leaf(), first_sled_of_leaf());
        patch().unwrap();
        assert_eq!(code_of_leaf()[sled], 0xE9);
        leaves(3);
        unpatch().unwrap();
        assert_eq!(code_of_leaf(), before);
    });
}

#[test]
fn the_last_recorder_unpatches_unless_the_program_had_patched() {
    Sandbox::run(|| {
        let sled = first_sled_of_leaf();
        let is_patched = || code_of_leaf()[sled] == 0xE9;
        let [first, second] = [(); 2].map(|()| Recorder::flight().start().unwrap());
        drop(first);
        assert!(is_patched());
        unpatch().and_then(|()| patch()).unwrap();
        drop(second);
        assert!(!is_patched());

        patch().unwrap();
        drop(Recorder::flight().start().unwrap());
        assert!(is_patched());
    });
}

#[test]
fn no_page_is_left_writable_and_executable() {
    Sandbox::run(|| {
        for toggle in [patch, unpatch] {
            toggle().unwrap();
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            assert!(!maps.contains(" rwx"), "{maps}");
        }
    });
}

#[test]
#[ignore = "needs Linux 6.3, for PR_SET_MDWE"]
fn where_patching_is_forbidden_the_error_says_why_and_the_program_runs_on() {
    Sandbox::run(|| {
        let refuse = libc::c_ulong::from(libc::PR_MDWE_REFUSE_EXEC_GAIN);
        // SAFETY: this takes no pointer.
        assert_eq!(unsafe { libc::prctl(libc::PR_SET_MDWE, refuse, 0_u64, 0_u64, 0_u64) }, 0);
        for error in [patch().unwrap_err(), Recorder::flight().start().unwrap_err()] {
            assert!(matches!(error, Error::PatchingForbidden(_)));
            assert!(error.to_string().contains("MemoryDenyWriteExecute"));
        }
        leaves(3);
    });
}

#[test]
fn a_breakpoint_on_a_sled_is_left_alone_and_reported() {
    use std::os::unix::fs::FileExt;
    Sandbox::run(|| {
        let sled = leaf as *const () as usize + first_sled_of_leaf();
        let memory = std::fs::File::options().write(true).open("/proc/self/mem").unwrap();
        memory.write_all_at(&[0xCC], sled as u64).unwrap();
        let before = code_of_leaf();
        assert!(matches!(patch(), Err(Error::SledChanged { address }) if address == sled));
        assert_eq!(code_of_leaf(), before);
    });
}

#[test]
fn a_sled_that_a_debugger_patches_again_after_a_failed_unpatch_records_nothing() {
    use std::os::unix::fs::FileExt;
    let sandbox = Sandbox::run(|| {
        let (sled, unpatched) = (leaf as *const () as usize + first_sled_of_leaf(), code_of_leaf());
        let memory = std::fs::File::options().write(true).open("/proc/self/mem").unwrap();
        let recorder = Recorder::stream("run.xray").start().unwrap();
        memory.write_all_at(&[0xCC], sled as u64).unwrap();
        unpatch().unwrap_err();
        memory.write_all_at(&[0xE9], sled as u64).unwrap();
        leaves(100);
        assert_eq!(recorder.finish().unwrap().records, 0);
        assert_eq!(code_of_leaf(), unpatched);
    });
    assert_eq!(sandbox.trace("run.xray").log.called_functions(), 0);
}

#[test]
fn a_missed_exit_and_a_missed_entry_are_two_cut_calls() {
    let sandbox = Sandbox::run(|| {
        let recorder = Recorder::stream("run.xray").start().unwrap();
        outer(|| unpatch().unwrap());
        leaves(5);
        outer(|| patch().unwrap());
        outer(|| leaves(1));
        recorder.finish().unwrap();
    });
    let trace = sandbox.trace("run.xray");
    assert_eq!(trace.cuts("outer"), [Cut::Toggle, Cut::Start]);
    assert!(
        trace
            .log
            .remarks()
            .any(|remark| remark.contains("unpatched sleds while this was recorded (times: 1)"))
    );
    assert_eq!((trace.complete("outer"), trace.complete("leaf")), (1, 1));
}

#[test]
fn a_call_that_ended_unseen_is_not_shown_as_still_running() {
    let sandbox = Sandbox::run(|| {
        let (recorder, barrier) = (Recorder::flight().start().unwrap(), Barrier::new(2));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                outer(|| unpatch().unwrap());
                barrier.wait();
                barrier.wait();
            });
            barrier.wait();
            patch().unwrap();
            sleep_ms(50);
            recorder.snapshot("run.xray").unwrap();
            barrier.wait();
        });
    });
    let call = sandbox.trace("run.xray").call("outer");
    assert_eq!((call.cut, call.duration), (Some(Cut::Toggle), Duration::ZERO));
}

#[test]
fn toggles_under_busy_threads_change_no_result_and_mispair_no_call() {
    let sandbox = Sandbox::run(|| {
        let recorder = Recorder::stream("run.xray").max_size(8 << 20).start().unwrap();
        let step = || {
            outer(|| leaves(3));
            std::hint::black_box((0..2_000_u64).map(std::hint::black_box).sum::<u64>());
        };
        while_busy(2, step, || {
            for _ in 0..1_000 {
                unpatch().and_then(|()| patch()).unwrap();
                step();
            }
        });
        recorder.finish().unwrap();
    });
    assert!(sandbox.trace("run.xray").assert_each_holds("outer", 3) > 0);
}
