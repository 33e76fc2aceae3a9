use memory_planner::{SizeError, parse_size};

#[test]
fn sizes_are_read_exactly() {
    let cases = [
        ("0", 0),
        (" 4096 ", 4096),
        ("+7 bytes", 7),
        ("12.0", 12),
        ("512MiB", 512 << 20),
        ("2gi", 2 << 30),
        ("1.5 GB", 1_500_000_000),
        ("0.1KiB", 102),
        (
            "0.99999999999999999999999999999999999999999EiB",
            (1 << 60) - 1,
        ),
        ("18446744073709551615", u64::MAX),
    ];
    for (text, bytes) in cases {
        assert_eq!(parse_size(text), Ok(bytes), "{text}");
    }
}

#[test]
fn doubtful_sizes_are_refused() {
    let cases = [
        ("", SizeError::Malformed),
        ("MiB", SizeError::Malformed),
        ("1,024", SizeError::Malformed),
        ("1 024", SizeError::Malformed),
        ("1.05E+06", SizeError::Malformed),
        ("-1", SizeError::Negative),
        ("1.5", SizeError::Fractional),
        ("1.000", SizeError::Fractional),
        ("1m", SizeError::AmbiguousUnit { prefix: 'M' }),
        ("1 Mbit", SizeError::UnknownUnit),
        ("1µB", SizeError::UnknownUnit),
        ("16EiB", SizeError::TooLarge),
        ("18446744073709551616", SizeError::TooLarge),
    ];
    for (text, error) in cases {
        assert_eq!(parse_size(text), Err(error), "{text}");
    }
}
