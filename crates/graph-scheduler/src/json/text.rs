//! Repairs that turn files as people have them into strict JSON, with every line in its place.

use std::borrow::Cow;
use std::fmt::Write;

/// Decodes the bytes, and rewrites the escapes that poprithms writes but JSON lacks.
pub(super) fn to_strict_json(bytes: &[u8]) -> Cow<'_, str> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes).into(),
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes).into(),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => decode_utf8(rest),
    };
    if text.contains('\\') {
        repair_escapes(&text).into()
    } else {
        text
    }
}

/// Only names can hold bytes that are not UTF-8, and names do not affect the order. Such bytes
/// become `?`, which unlike the replacement character cannot make a binary file three times larger.
fn decode_utf8(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| '?'));
    }
    text.into()
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let units = bytes.as_chunks().0.iter().copied().map(unit);
    char::decode_utf16(units)
        .map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect()
}

fn repair_escapes(text: &str) -> String {
    let mut strict = String::with_capacity(text.len());
    let mut in_string = false;
    // Line breaks taken out of a string are put back after it, to keep line numbers true.
    let mut owed_lines = 0;
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if character != '\\' || !in_string {
            strict.push(character);
            if character == '"' {
                in_string = !in_string;
                strict.extend(std::iter::repeat_n('\n', std::mem::take(&mut owed_lines)));
            }
            continue;
        }
        match characters.next() {
            Some(plain @ ('\'' | '?')) => strict.push(plain),
            Some('a') => strict.push_str("\\u0007"),
            Some('v') => strict.push_str("\\u000b"),
            // poprithms writes a backslash and then the control character itself.
            Some(control) if control < ' ' => {
                owed_lines += usize::from(control == '\n');
                let _ = write!(strict, "\\u{:04x}", u32::from(control));
            }
            other => strict.extend(std::iter::once('\\').chain(other)),
        }
    }
    strict
}

/// The line on which entry `index` of the top-level list `key` starts, in valid JSON.
pub(super) fn line_of_entry(json: &str, key: &str, index: usize) -> usize {
    let (mut line, mut depth, mut entries) = (1, 0, 0);
    let mut in_list = false;
    let mut bytes = json.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\n' => line += 1,
            b'"' => {
                let mut escaped = false;
                let end = bytes.find(|&(_, byte)| {
                    let closes = byte == b'"' && !escaped;
                    escaped = byte == b'\\' && !escaped;
                    closes
                });
                if depth == 1 {
                    in_list = end.is_some_and(|(end, _)| &json[at + 1..end] == key);
                }
            }
            b'{' | b'[' => {
                depth += 1;
                if in_list && depth == 3 {
                    if entries == index {
                        break;
                    }
                    entries += 1;
                }
            }
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    line
}
