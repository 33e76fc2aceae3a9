//! Figures and names as text. `page/format.js` writes figures the same way.

/// `1.50 MiB`, or `512 B`.
pub(super) fn bytes(count: u64) -> String {
    if count < 1024 {
        return format!("{count} B");
    }
    let units = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = count.ilog(1024);
    let value = count as f64 / 1024_u64.pow(power) as f64;
    format!("{} {}", three_digits(value), units[power as usize - 1])
}

/// `1.50 ms`.
pub(super) fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        1.0.. => (seconds, "s"),
        1e-3.. => (seconds * 1e3, "ms"),
        _ => (seconds * 1e6, "µs"),
    };
    format!("{} {unit}", three_digits(value))
}

/// `12.5%`. A share that is not nothing never reads as nothing.
pub(super) fn percent(part: u64, whole: u64) -> String {
    let share = 100.0 * part as f64 / whole.max(1) as f64;
    if part > 0 && share < 0.05 {
        return "<0.1%".into();
    }
    format!("{share:.1}%")
}

/// `1,472`.
pub(super) fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

fn three_digits(value: f64) -> String {
    let decimals = match value {
        99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

/// At most `width` characters of `text`, with none that could control a terminal or reorder a line.
///
/// The middle is dropped because exported names differ at their ends.
pub(crate) fn printable(text: &str, width: usize) -> String {
    let length = text.chars().count();
    let safe = || text.chars().map(|c| if is_inert(c) { c } else { '�' });
    if length <= width {
        return safe().collect();
    }
    let head = width / 3;
    let tail = safe().skip(length - (width - head - 1));
    safe().take(head).chain(['…']).chain(tail).collect()
}

fn is_inert(c: char) -> bool {
    let breaks_or_reorders = matches!(
        c,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    !c.is_control() && !breaks_or_reorders
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        let sizes = [0, 1023, 1024, 638_976, 12_900_000, u64::MAX].map(bytes);
        let expected = [
            "0 B", "1023 B", "1.00 KiB", "624 KiB", "12.3 MiB", "16.0 EiB",
        ];
        assert_eq!(sizes, expected);
        let times = [2.0, 0.0125, 3e-7].map(duration);
        assert_eq!(times, ["2.00 s", "12.5 ms", "0.30 µs"]);
        assert_eq!(grouped(1_002_030), "1,002,030");
        assert_eq!([percent(1, 8), percent(1, 9999)], ["12.5%", "<0.1%"]);
    }

    #[test]
    fn names_lose_their_middle_and_their_control_characters() {
        assert_eq!(printable("/encoder/layer.11/Add", 12), "/enc….11/Add");
        assert_eq!(printable("a\x1b[2J\n\u{202e}é", 12), "a�[2J��é");
    }
}
