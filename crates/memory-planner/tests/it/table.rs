use std::io;

use memory_planner::{Buffer, BufferTable, CsvError, LineProblem, PackOptions, SizeError, pack};

const CLEAN: &str = "id,lower,upper,size\na,0,3,1024\nb,-2,9,4\n";

const MESSY: [&str; 13] = [
    "id,lower,upper,size\na,0E+00,3.000e+00,1.024000e+03\nb,-2e0,9,4\n",
    "\u{feff}id,lower,upper,size\r\na,0,3,1024\r\nb,-2,9,4",
    "id,lower,upper,size\ra,0,3,1024\rb,-2,9,4\r",
    "\n\nid,lower,upper,size\n\na,0,3,1024\n,,,\n  \n# the second\nb,-2,9,4\n\n",
    "The \"id lower upper size\" of id lower upper size\n\"open,\nsep=;\nid;lower;upper;size\na;0;3;1024\nb;-2;9;4\n",
    "SIZE\tUpper\tID\tLower\n1KiB\t3\ta\t0\n4 B\t9\tb\t-2\n",
    " id , lower , upper , size \n a , 0 , 3 , 1024 \n b , -2 , 9 , 4 \n",
    "id  lower upper\tsize \n a      0     3 1024\n\"b\" -2 9 \"4 B\" \n",
    "\"id\", \"lower\", \"upper\", \"size\"\n\"a\", \"0\", \"3\" , \"1024\"\nb,-2,9,4\n",
    ",id,lower,upper,size,\n0,a,0.0,3.0,1024.0,\n1,b,-2,9,4,,\n",
    "buffer_id,start,end,size\na,0,2,1024\nb,-2,8,4\n",
    "id,lower,upper,size,alignment,offset,gaps,hint\na,0,3,1024,1,,,-1\nb,-2,9,4,,,,8\n",
    "id|lower|upper|size\na|0|3|1024\nb|-2|9|4\n",
];

fn read(bytes: impl AsRef<[u8]>) -> Result<BufferTable, CsvError> {
    BufferTable::read(bytes.as_ref())
}

fn written(table: &BufferTable, offsets: &[u64]) -> String {
    let mut bytes = Vec::new();
    table.write(offsets, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn utf16(unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{CLEAN}")
        .encode_utf16()
        .flat_map(unit)
        .collect()
}

fn samples() -> Vec<Vec<u8>> {
    let texts = MESSY.into_iter().chain([CLEAN]).map(Vec::from);
    texts
        .chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)])
        .collect()
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, at: usize, expected: LineProblem) {
    match read(bytes) {
        Err(CsvError::Line { line, problem }) => assert_eq!((line, problem), (at, expected)),
        other => panic!("expected {expected:?}, got {other:?}"),
    }
}

#[test]
fn messy_files_read_like_the_clean_one() {
    for sample in samples() {
        let text = String::from_utf8_lossy(&sample);
        let table = read(&sample).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(table.ids(), ["a", "b"], "{text}");
        assert_eq!(
            table.buffers(),
            [Buffer::new(0..3, 1024), Buffer::new(-2..9, 4)],
            "{text}"
        );
    }
}

#[test]
fn optional_columns_are_used_or_reported() {
    let table = read("title\nid,begin,END,size,align,offset,note\n\na,0,0,4,2,6,x\n").unwrap();
    assert_eq!(
        table.buffers(),
        [Buffer::new(0..1, 4).with_alignment(2).with_fixed_offset(6)]
    );
    assert_eq!(table.lines(), [4]);
    assert_eq!(table.ignored_columns(), ["note"]);
    assert!(table.has_inclusive_ends());
    assert_eq!(
        written(&table, &[6]),
        "id,lower,upper,size,alignment,offset\na,0,1,4,2,6\n"
    );
}

#[test]
fn bad_rows_name_their_line() {
    let time = |column, text: &str| LineProblem::Time {
        column,
        text: text.into(),
    };
    let size = |text: &str, reason| LineProblem::Size {
        column: "size",
        text: text.into(),
        reason,
    };
    let cases = [
        (
            "c,0,3",
            LineProblem::CellCount {
                found: 3,
                expected: 4,
            },
        ),
        (
            "c,0,3,1,024",
            LineProblem::CellCount {
                found: 5,
                expected: 4,
            },
        ),
        (
            "c;0;3;4",
            LineProblem::CellCount {
                found: 1,
                expected: 4,
            },
        ),
        ("Total,,,1028", time("lower", "")),
        ("c,0,1.000,4", time("upper", "1.000")),
        (
            "c,0,9223372036854775808,4",
            time("upper", "9223372036854775808"),
        ),
        ("c,0,3,\"1,024\"", size("1,024", SizeError::Malformed)),
        ("c,0,3,-4", size("-4", SizeError::Negative)),
        ("c,0,3,1.05E+06", size("1.05E+06", SizeError::Malformed)),
        ("Total,-2,12,1028", LineProblem::TotalRow),
        ("c,3,2,4", LineProblem::ReversedLifetime),
        ("\"c,0,3,4\nd\",0,3,4", LineProblem::Quotes),
        ("\"c\"d,0,3,4", LineProblem::Quotes),
    ];
    for (row, problem) in cases {
        assert_refused(format!("{CLEAN}\r\n{row}\n"), 5, problem);
    }
    assert_refused(
        [CLEAN.as_bytes(), b"\xe9,0,3,4"].concat(),
        4,
        LineProblem::Encoding,
    );
    assert_refused(
        "id,lower,upper,size,gaps\na,0,9,4,2-3\n",
        2,
        LineProblem::Gaps,
    );
    assert_refused(
        "id,lower,upper,size,align\na,0,9,4,0\n",
        2,
        LineProblem::ZeroAlignment,
    );
}

#[test]
fn bad_headers_are_refused() {
    assert_refused(
        "size report\nid;lower;size\n",
        2,
        LineProblem::MissingColumn("upper"),
    );
    assert_refused(
        "id,lower,upper,end,size\n",
        1,
        LineProblem::DuplicateColumn("upper"),
    );
    assert_refused(format!("c,0,3,4\n{CLEAN}"), 1, LineProblem::AboveHeader);
    for text in ["", "a,0,3,4\n"] {
        assert!(matches!(read(text), Err(CsvError::NoHeader)));
    }
}

#[test]
fn limits_are_enforced() {
    assert!(matches!(
        BufferTable::read(io::repeat(b'\n')),
        Err(CsvError::TooLarge)
    ));
    assert_refused(
        format!("{CLEAN}{}", ",".repeat(70_000)),
        4,
        LineProblem::TooLong,
    );
    let many = format!("{CLEAN}{}", ",0,1,1\n".repeat(999_999));
    assert_refused(many, 1_000_002, LineProblem::TooManyBuffers);
}

#[test]
fn written_ids_are_not_formulas_and_read_back() {
    let cases = [
        ("=1+1", "'=1+1"),
        ("+a", "'+a"),
        ("-1", "'-1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("\" \t=a\"", "'=a"),
        ("''=a", "''=a"),
        ("'a", "'a"),
        ("a;=b", "\"a;=b\""),
        ("\"=A(\"\"x\"\",1)\"", "\"'=A(\"\"x\"\",1)\""),
    ];
    for (input, output) in cases {
        let table = read(format!("id,lower,upper,size\n{input},0,1,2\n")).unwrap();
        let text = written(&table, &[8]);
        assert_eq!(
            text,
            format!("id,lower,upper,size,offset\n{output},0,1,2,8\n")
        );
        assert_eq!(read(text).unwrap().ids(), table.ids());
    }
}

#[test]
fn writing_needs_one_offset_per_buffer() {
    let error = read(CLEAN).unwrap().write(&[0], io::sink()).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
}

#[test]
fn fuzz_whatever_is_read_packs_and_reads_back() {
    let mut samples = samples();
    samples.push(
        b"id,lower,upper,size,alignment,offset\n'=a,0,1,2,1,\nb,0,2,2,2,0\nc,1,3,1,1,\nd,1,4,1,3,\n\
          e,2,4,1,1,1\nf,2,3,1,1,\ng,3,5,2,1,\n\"h,\"\"\",4,5,2,1,\n"
            .to_vec(),
    );
    let options = PackOptions::default()
        .with_capacity(4)
        .with_work_budget(1_000_000);
    fuzz_harness::fuzz(&samples, 5000, |bytes| {
        let Ok(table) = read(bytes) else { return };
        let Ok(placement) = pack(table.buffers(), &options) else {
            return;
        };
        let again = read(written(&table, placement.offsets())).unwrap();
        let pinned = (table.buffers().iter().zip(placement.offsets()))
            .map(|(buffer, &offset)| buffer.clone().with_fixed_offset(offset));
        assert_eq!(again.ids(), table.ids());
        assert_eq!(again.buffers(), pinned.collect::<Vec<_>>());
    });
}
