//! What is written reads back the same, in the bytes that LLVM expects.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use xray_fmt::*;

const FUNCTION: FunctionId = FunctionId::new(0x0123_4567).unwrap();

fn log_of(records: &[Record<'_>]) -> Vec<u8> {
    let mut log = Header::new(1_000).encode().to_vec();
    records.iter().for_each(|record| record.encode(&mut log));
    log
}

/// The records of `log`, up to the first that does not decode.
fn records_of(log: &[u8]) -> Vec<Record<'_>> {
    let mut rest = &log[Header::SIZE..];
    let next = || Record::decode(rest).inspect(|record| rest = &rest[record.size()..]).ok();
    std::iter::from_fn(next).collect()
}

fn every_kind(wide: u64, narrow: u32, payload: &[u8]) -> Vec<Record<'_>> {
    let function = FunctionId::new(narrow % FunctionId::MAX + 1).unwrap();
    let calls = [Action::Entry, Action::Exit, Action::TailExit, Action::EntryWithArguments]
        .map(|action| Record::Function { action, function, delta: narrow });
    let others = [
        Record::BufferExtents { bytes: wide },
        Record::NewBuffer { thread: narrow },
        Record::WallClock { seconds: wide, microseconds: narrow },
        Record::Pid { pid: narrow },
        Record::CustomEvent { delta: narrow as i32, payload },
        Record::NewCpu { cpu: narrow as u16, ticks: wide },
        Record::TypedEvent { delta: narrow as i32, event_type: wide as u16, payload },
        Record::TscWrap { ticks: wide },
        Record::CallArgument { value: wide, tag: [narrow as u8; 7] },
    ];
    [&others[..], &calls].concat()
}

#[test]
fn records_have_the_bytes_that_llvm_reads() {
    let padded = |start: &[u8]| [start, &[0; 16][start.len()..]].concat();
    let exit = Record::Function { action: Action::Exit, function: FUNCTION, delta: 9 };
    let typed = Record::TypedEvent { delta: -1, event_type: 6, payload: b"x" };
    for (record, bytes) in [
        (exit, vec![0x72, 0x56, 0x34, 0x12, 9, 0, 0, 0]),
        (Record::NewBuffer { thread: 0x0201 }, padded(&[0x01, 1, 2])),
        (Record::NewCpu { cpu: 3, ticks: 4 }, padded(&[0x05, 3, 0, 4])),
        (Record::TscWrap { ticks: 4 }, padded(&[0x07, 4])),
        (
            Record::WallClock { seconds: 1, microseconds: 2 },
            padded(&[0x09, 1, 0, 0, 0, 0, 0, 0, 0, 2]),
        ),
        (
            Record::CustomEvent { delta: 7, payload: b"hi" },
            [padded(&[0x0B, 2, 0, 0, 0, 7]), b"hi".to_vec()].concat(),
        ),
        (Argument::Unsigned(5).to_record(), padded(&[0x0D, 5])),
        (Record::BufferExtents { bytes: 8 }, padded(&[0x0F, 8])),
        (typed, [padded(&[0x11, 1, 0, 0, 0, 255, 255, 255, 255, 6]), b"x".to_vec()].concat()),
        (Record::Pid { pid: 8 }, padded(&[0x13, 8])),
    ] {
        assert_eq!(log_of(&[record])[Header::SIZE..], bytes, "{record:?}");
    }
    assert_eq!(log_of(&[])[..10], [5, 0, 1, 0, 3, 0, 0, 0, 0xE8, 3]);
}

#[test]
fn framed_buffers_are_found_again_in_order_across_writes_with_no_allocation() {
    let (mut framer, header) = (Framer::with_capacity(1_000), Header::new(1));
    framer.begin_log(&header, 41);
    framer.log_note(Note::Remark("a"));
    framer.log_note(Note::Remark("b"));
    framer.begin_thread(42, "main", 3, 5_000);
    let (address, mut log) = (framer.finish().as_ptr(), framer.finish().to_vec());
    framer.clear();
    framer.begin_buffer(42, 3, 6_000);
    assert_eq!(framer.size(), Framer::PREAMBLE_SIZE);
    framer.log_note(Note::Remark("c"));
    assert_eq!(framer.finish().as_ptr(), address);
    log.extend(framer.into_bytes());

    let buffers = Buffers::new(&log, 5, &header).map(|stretch| match stretch {
        Stretch::Buffer(it) => (it.pid, it.thread, it.wall_clock, it.missing),
        Stretch::Skipped(bytes, fault) => panic!("{bytes:?}: {fault}"),
    });
    let expected = [(0, 1), (42, 2), (42, 3), (0, 4)];
    let expected = expected.map(|(thread, number)| (41, thread, (number.into(), number), 0));
    assert_eq!(Vec::from_iter(buffers), expected);
    let records = records_of(&log);
    let name = Record::TypedEvent { delta: 0, event_type: 0, payload: b"thread\tmain" };
    let opening = [Record::NewCpu { cpu: 3, ticks: 1 }, name, Record::TscWrap { ticks: 5_000 }];
    assert_eq!(records[11..14], opening);
}

#[test]
fn bytes_that_end_early_or_are_of_another_version_are_refused_by_their_fault() {
    let log = log_of(&[Record::CustomEvent { delta: 0, payload: b"hello" }]);
    assert_eq!(Header::decode_any(&log[..20]), Err(Fault::NoHeader));
    assert_eq!(Record::decode(&log[32..40]), Err(Fault::CutRecord));
    assert_eq!(Record::decode(&log[32..50]), Err(Fault::CutPayload(5)));
    let end_of_buffer = 3_u128.to_le_bytes();
    assert_eq!(AnyRecord::decode(&end_of_buffer, 1), Ok(AnyRecord::EndOfBuffer));
    assert_eq!(AnyRecord::decode(&end_of_buffer, 5), Err(Fault::UnknownKind(1)));
}

#[test]
fn notes_of_a_later_version_are_refused_by_number() {
    assert_eq!(Note::parse(b"xray\t3\tanything"), Err(NoteError::Version(3)));
    assert!(matches!(Note::parse(b"xray\t1\t5\t6\thost\tapp"), Ok(Note::Log { .. })));
}

#[test]
fn the_lists_in_notes_are_read() {
    let counts = Note::short_counts("7:100 0:1 x 9:2").map(|(id, count)| (id.get(), count));
    assert_eq!(Vec::from_iter(counts), [(7, 100), (9, 2)]);
    let arguments = [Argument::Signed(-7), Argument::Char('é')];
    let text = arguments.map(|it| format!("{:032x}", it.to_record().head())).join(" ");
    assert_eq!(Vec::from_iter(Note::pending_arguments(&text)), arguments);
}

#[test]
fn a_tab_in_a_path_does_not_shift_the_fields_after_it() {
    let function = |file| Note::Function {
        id: FUNCTION,
        is_async: false,
        arguments: "",
        line: 1,
        file,
        name: "f",
    };
    assert_eq!(Note::parse(function("a\tb").to_string().as_bytes()), Ok(function("a b")));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_record_kind_reads_back(
        wide: u64,
        narrow: u32,
        payload in prop::collection::vec(any::<u8>(), 1..40),
    ) {
        let records = every_kind(wide, narrow, &payload);
        let log = log_of(&records);
        prop_assert_eq!(Header::decode_any(&log), Ok((Format::Fdr { version: 5 }, Header::new(1_000))));
        prop_assert_eq!(records_of(&log), records);
    }

    #[test]
    fn damage_never_changes_the_records_before_it(at in 32..200usize, byte: u8) {
        let records = every_kind(1, 2, b"payload");
        let mut log = log_of(&records);
        log[at] = byte;
        let intact = (0..records.len()).take_while(|&n| log_of(&records[..=n]).len() <= at).count();
        let read = records_of(&log);
        prop_assert_eq!(&read[..intact], &records[..intact]);
    }

    #[test]
    fn every_argument_reads_back(wide: u64, origin: u32, number: u16, joined: bool, letter: char) {
        for argument in [
            Argument::Unsigned(wide),
            Argument::Signed(wide as i64),
            Argument::Float(wide as f64 / 3.0),
            Argument::Bool(joined),
            Argument::Char(letter),
            Argument::Pointer(wide),
            Argument::Length(wide),
            Argument::Poll { call: AsyncCall { started: wide, origin, joined }, number },
        ] {
            let Record::CallArgument { value, tag } = argument.to_record() else { unreachable!() };
            prop_assert_eq!(Argument::from_fields(value, tag), argument);
        }
    }

    #[test]
    fn every_note_reads_back(wide: u64, line: u32, flag: bool, last in "(?s).*", inner in "[^\t]*") {
        let moment = Moment { ticks: wide, unix_nanos: !wide };
        let call = AsyncCall { started: wide, origin: line, joined: flag };
        let (last, inner) = (last.as_str(), inner.as_str());
        let cuts = Cut::ALL.iter().map(|&cause| Note::Cut { cause, calls: line });
        let losses = Loss::ALL.iter().map(|&cause| Note::Loss { cause, records: wide });
        for note in cuts.chain(losses).chain([
            Note::Log { start: moment, host: inner, program: last },
            Note::Function { id: FUNCTION, is_async: flag, arguments: inner, line, file: inner, name: last },
            Note::EventType { id: line as u16, name: last },
            Note::Remark(last),
            Note::Crate { function: FUNCTION, name: last },
            Note::Dropped { function: FUNCTION, from: wide, until: flag.then_some(!wide) },
            Note::End(moment),
            Note::Thread(last),
            Note::Unknown,
            Note::Known,
            Note::Short { threshold: wide, counts: inner },
            Note::Stall(wide),
            Note::Renamed(last),
            Note::Clock(moment),
            Note::Pending { function: FUNCTION, call, next_poll: 3, parent: flag.then_some((!wide, line)), arguments: inner },
            Note::PayloadSize(wide),
            Note::Cancelled { function: FUNCTION, call, next_poll: line as u16 },
        ]) {
            let payload = note.to_string();
            prop_assert_eq!(Note::parse(payload.as_bytes()), Ok(note));
        }
    }
}

#[test]
fn text_of_any_length_comes_back_whole_or_marked_however_many_of_its_records_are_kept() {
    use xray_fmt::{ShortText, Value};

    for length in 0..80 {
        let whole = String::from_iter("aé\0€".chars().cycle().take(length));
        let (logged, mut parts) = (ShortText::new(&whole), [Argument::Bool(false); 5]);
        assert_eq!(logged.kept(), &whole[..whole.floor_char_boundary(ShortText::SIZE)]);
        let count = Value::Text(logged).encode(&mut parts);
        for kept in 1..=count {
            let read = Vec::from_iter(parts[..kept].iter().map(|part| {
                let Record::CallArgument { value, tag } = part.to_record() else { unreachable!() };
                Argument::from_fields(value, tag)
            }));
            let [Value::Text(text)] = Vec::from_iter(Value::all_in(&read))[..] else { panic!() };
            assert!(whole.starts_with(text.kept()));
            assert_eq!(text.is_truncated(), text.kept() != whole);
            assert_eq!(text == logged, kept == count);
        }
    }
}
