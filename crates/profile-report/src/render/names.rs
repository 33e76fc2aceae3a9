//! A model's names, made short and safe to print.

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
    fn names_lose_their_middle_and_their_control_characters() {
        assert_eq!(printable("/encoder/layer.11/Add", 12), "/enc….11/Add");
        assert_eq!(printable("a\x1b[2J\n\u{202e}é", 12), "a�[2J��é");
    }
}
