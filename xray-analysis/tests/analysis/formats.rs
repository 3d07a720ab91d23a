//! Each format and version that is read, and files that are none of them.

use xray_analysis::{Argument, Input, InstrumentationMap, Log, ReadOptions, export};
use xray_fmt::{Cut, Record};

use crate::builder::Builder;
use crate::{calls, notices, open};

const TRACE: &str = "\
header: { version: 5, type: 1, constant-tsc: true, nonstop-tsc: true, cycle-frequency: 1000 }
records:
  - { type: 0, func-id: 1, function: main, cpu: 0, thread: 1, kind: function-enter, tsc: 10 }
  - { type: 0, func-id: 2, function: '2', args: [ 7 ], cpu: 0, thread: 2, kind: function-enter-arg, tsc: 11 }
  - { type: 0, cpu: 0, thread: 1, kind: typed-event, tsc: 12, data: 'cut\tend\t1' }
  - { type: 0, func-id: 2, cpu: 0, thread: 2, kind: function-tail-exit, tsc: 13 }
  - { type: 0, func-id: 1, cpu: 0, thread: 1, kind: function-exit, tsc: 14 }
";

fn metadata(kind: u8, fields: &[&[u8]]) -> Vec<u8> {
    let mut record = [&[kind << 1 | 1][..], &fields.concat()].concat();
    record.resize(Record::METADATA_SIZE, 0xaa);
    record
}

fn function(id: u32, action: u32, delta: u32) -> Vec<u8> {
    [id << 4 | action << 1, delta].map(u32::to_le_bytes).concat()
}

fn header(version: u16, mode: u16, buffer_size: u64) -> Vec<u8> {
    [
        &version.to_le_bytes()[..],
        &mode.to_le_bytes(),
        &[3, 0, 0, 0],
        &1000_u64.to_le_bytes(),
        &buffer_size.to_le_bytes(),
        &[0; 8],
    ]
    .concat()
}

/// A buffer with a call from `start` to 20 ticks later, and an event at tick 5000 inside it.
fn old_buffer(version: u16, start: u64) -> Vec<u8> {
    let pid = if version >= 3 { metadata(9, &[&8_u32.to_le_bytes()]) } else { Vec::new() };
    [
        metadata(0, &[&4_u32.to_le_bytes()]),
        metadata(4, &[&start.to_le_bytes(), &[0; 4]]),
        pid,
        metadata(2, &[&[0, 0], &start.to_le_bytes()]),
        function(1, 0, 0),
        metadata(6, &[&42_u64.to_le_bytes()]),
        metadata(5, &[&3_u32.to_le_bytes(), &5000_u64.to_le_bytes()]),
        b"old".to_vec(),
        function(1, 1, 20),
    ]
    .concat()
}

#[test]
fn fdr_versions_1_to_4_are_read_and_their_events_leave_the_running_time_alone() {
    for version in 1..=4 {
        let mut bytes = header(version, 1, 200);
        for start in [100, 300] {
            let mut buffer = old_buffer(version, start);
            if version == 1 {
                buffer.extend(metadata(1, &[]));
                buffer.resize(200, 0xfb);
            } else {
                bytes.extend(metadata(7, &[&(buffer.len() as u64).to_le_bytes()]));
            }
            bytes.extend(buffer);
        }
        let (log, mut events) = (open(bytes), Vec::new());
        assert_eq!(calls(&log.view()), ["#1 100..120", "#1 300..320"], "version {version}");
        log.view().calls(|call| assert_eq!(call.arguments(), [Argument::Unsigned(42)])).unwrap();
        log.view().events(|event, _| events.push((event.time, event.payload))).unwrap();
        assert_eq!(events, [(5000, &b"old"[..]); 2]);
        assert_eq!(notices(&log), [""; 0]);
    }
}

#[test]
fn basic_mode_versions_1_to_3_are_read_in_either_byte_order() {
    for (version, is_big) in [(1, false), (2, false), (3, false), (3, true)] {
        let mut bytes = Vec::new();
        let mut put = |fields: &[(u64, usize)]| {
            for &(value, size) in fields {
                let (little, big) = (value.to_le_bytes(), value.to_be_bytes());
                bytes.extend(if is_big { &big[8 - size..] } else { &little[..size] });
            }
            bytes.resize(bytes.len().next_multiple_of(32), 0xaa);
        };
        let call = |action, ticks, thread| {
            [(0, 2), (1, 1), (action, 1), (6, 4), (ticks, 8), (thread, 4), (8, 4)]
        };
        put(&[(version, 2), (0, 2), (3, 4), (1000, 8)]);
        put(&call(3, 10, 1));
        put(&[(1, 2), (0, 2), (6, 4), (1, 4), (8, 4), (42, 8)]);
        put(&call(0, 11, 2));
        put(&call(2, 12, 1));
        put(&call(1, 19, 2));
        let (log, mut arguments) = (open(bytes), Vec::new());
        assert_eq!(calls(&log.view()), ["#6 10..12", "#6 11..19"]);
        log.view().calls(|call| arguments.extend_from_slice(call.arguments())).unwrap();
        assert_eq!(arguments, [Argument::Unsigned(42)]);
        assert_eq!(
            (log.threads()[0].pid, log.clock().frequency),
            (if version == 3 { 8 } else { 0 }, 1000)
        );
    }
}

#[test]
fn a_yaml_trace_of_any_version_keeps_its_names_and_events() {
    let windows = format!("\u{feff}{}", TRACE.replace('\n', "\r\n"));
    for text in [TRACE, &windows, &TRACE.replace("cpu: 0", "cpu: '0'")] {
        let log = open(text.into());
        assert_eq!(calls(&log.view()), ["main 10..14", "#2 11..13"]);
        assert_eq!(log.threads()[0].events, 1);
    }
}

#[test]
fn a_yaml_trace_that_is_cut_short_yields_its_whole_records() {
    let log = open(TRACE[..TRACE.len() - 20].into());
    assert_eq!(calls(&log.view()), ["main 10..12 end", "#2 11..13"]);
    let offset = TRACE.rfind("  - ").unwrap();
    assert!(notices(&log)[0].starts_with(&format!("skipped all from byte {offset} on: ")));
}

#[test]
fn yaml_keeps_cuts_and_any_payload_through_a_round_trip() {
    let payloads: [&[u8]; 6] =
        [b"it's", b"\xff\x00", "\u{9b}\"\\\n".as_bytes(), b"null", b"12", b" # x"];
    let mut log = Builder::ours(&["a: {b}"]);
    log.thread(1, "").enter(10, "a: {b}");
    payloads.iter().for_each(|payload| _ = log.event(11, payload));
    let (original, mut yaml) = (open(log.cut(20, Cut::Toggle, "a: {b}").bytes()), Vec::new());
    export::yaml(&mut yaml, &original.view(), true).unwrap();
    let (log, mut read) = (open(yaml), Vec::new());
    assert_eq!(calls(&log.view()), ["a: {b} 10..20 toggle"]);
    log.view().events(|event, _| read.push(event.payload)).unwrap();
    assert_eq!(read, payloads);
}

#[test]
fn a_file_that_is_no_log_is_told_for_what_it_is() {
    let cases: [(&[u8], &str); 8] = [
        (b"", "it is empty"),
        (b"\x7fELF\x02\x01\x01", "it is a program"),
        (b"\x1f\x8b\x08\x00", "it is compressed"),
        (b"\x05\x00\x01\x00\x03", "it ends inside its 32-byte header"),
        (&header(6, 1, 0), "its header has version 6 of mode 1"),
        (&0x7872_6179_7072_6f66_u64.to_le_bytes(), "it is a profile"),
        (b"Dear reader, this is a letter and is not a log.", "as a YAML trace"),
        (&TRACE.replace("tsc: 10", "tsc: soon").into_bytes(), "line 3"),
    ];
    for (bytes, reason) in cases {
        let message = Log::from_bytes(bytes).unwrap_err().to_string();
        assert!(
            message.starts_with("`log` is not an XRay log: ") && message.contains(reason),
            "{message}"
        );
    }
}

fn with_map(log: &mut Builder, names: &[&str]) -> Log {
    let sled = |(id, name)| {
        format!(
            "- {{ id: {id}, address: 0x1, function: 0x{id}0, kind: function-enter, always-instrument: true, function-name: {name} }}\n"
        )
    };
    let text: String = (1..).zip(names).map(sled).collect();
    let map = InstrumentationMap::read(Input::from_bytes("map.yaml", text)).unwrap();
    let options = ReadOptions { maps: &[map], ..ReadOptions::default() };
    Log::read_with([Input::from_bytes("log", log.bytes())], &options).unwrap()
}

#[test]
fn a_yaml_map_names_functions_with_cpp_and_both_kinds_of_rust_symbols_demangled() {
    let mut log = Builder::foreign(&["1", "2", "3", "4"]);
    log.thread(1, "").call(1, 2, "1").call(3, 4, "2").call(5, 6, "3").call(7, 8, "4");
    let log = with_map(
        &mut log,
        &["_ZN2ns4workEi", "_ZN3app6handle17h0123456789abcdefE", "_RNvCs1234_3app5parse", "f"],
    );
    assert_eq!(
        calls(&log.view()),
        ["ns::work(int) 1..2", "app::handle 3..4", "app::parse 5..6", "f 7..8"]
    );
    assert_eq!(notices(&log), [""; 0]);
}

#[test]
fn a_map_from_another_build_is_noticed() {
    let mut log = Builder::foreign(&["1", "2"]);
    log.thread(1, "").call(1, 2, "1").enter(3, "2").tail_exit(4, "2");
    for (names, problem) in
        [(&["a"][..], "function 2 is not in the map"), (&["a", "b"], "function 2 has a tail call")]
    {
        let notice = notices(&with_map(&mut log, names)).remove(0);
        assert!(
            notice.starts_with("`map.yaml` seems to be from another build")
                && notice.contains(problem),
            "{notice}"
        );
    }
}

#[test]
fn a_file_without_sleds_is_no_map() {
    let program = Input::open(std::env::current_exe().unwrap()).unwrap();
    for input in [program, Input::from_bytes("empty", "")] {
        let error = InstrumentationMap::read(input).unwrap_err();
        assert!(error.to_string().contains("is not an instrumentation map"), "{error}");
    }
}
