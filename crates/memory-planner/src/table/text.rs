//! Bytes to lines and lines to cells, and back.
//!
//! The `csv` crate accepts any quoting, so one stray quote silently swallows the rows after it. It
//! also knows neither runs of spaces as a separator nor spaces before a quote.

use std::borrow::Cow;
use std::io::Read;

use super::{CsvError, LineProblem, MAX_FILE_BYTES, MAX_LINE_BYTES};

/// In the order tried. A space stands for any run of white space.
pub(super) const SEPARATORS: [char; 5] = [',', ';', '\t', '|', ' '];

/// A spreadsheet evaluates a cell that starts with one of these.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub(super) number: usize,
    pub(super) text: &'a str,
}

impl Line<'_> {
    pub(super) fn error(self, problem: LineProblem) -> CsvError {
        CsvError::Line {
            line: self.number,
            problem,
        }
    }
}

/// The decoded text, without a byte order mark.
pub(super) fn read(reader: impl Read) -> Result<String, CsvError> {
    let mut bytes = Vec::new();
    if reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(CsvError::TooLarge);
    }
    match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => match rest.utf8_chunks().next() {
            Some(chunk) if !chunk.invalid().is_empty() => Err(encoding_error_after(chunk.valid())),
            chunk => Ok(chunk.map_or("", |chunk| chunk.valid()).to_owned()),
        },
    }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, CsvError> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::new();
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| encoding_error_after(&text))?);
    }
    if !odd_byte.is_empty() {
        return Err(encoding_error_after(&text));
    }
    Ok(text)
}

fn encoding_error_after(valid: &str) -> CsvError {
    CsvError::Line {
        line: all_lines(valid).count(),
        problem: LineProblem::Encoding,
    }
}

/// The lines that are not blank.
pub(super) fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let numbered = all_lines(text)
        .zip(1..)
        .map(|(text, number)| Line { number, text });
    numbered.filter(|line| !line.text.trim().is_empty())
}

/// Lines end in LF, CRLF or a lone CR.
fn all_lines(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n')
        .flat_map(|line| line.trim_end_matches('\r').split('\r'))
}

/// The cells of a line, unquoted and trimmed.
pub(super) fn cells(line: &str, separator: char) -> Result<Vec<Cow<'_, str>>, LineProblem> {
    if line.len() > MAX_LINE_BYTES {
        return Err(LineProblem::TooLong);
    }
    let is_separator = |next: char| next == separator || (separator == ' ' && next.is_whitespace());
    let is_padding = |next: char| next.is_whitespace() && (next != separator || separator == ' ');
    let mut cells = Vec::new();
    let mut rest = line;
    loop {
        rest = rest.trim_start_matches(is_padding);
        let (quoted, unquoted) = match rest.strip_prefix('"') {
            Some(opened) => {
                split_at_closing_quote(opened).map(|(cell, after)| (Some(cell), after))?
            }
            None => (None, rest),
        };
        let (bare, after) = unquoted
            .split_once(is_separator)
            .map_or((unquoted, None), |(bare, after)| (bare, Some(after)));
        cells.push(match quoted {
            Some(_) if !bare.trim().is_empty() => return Err(LineProblem::Quotes),
            Some(cell) => Cow::Owned(cell.trim().replace("\"\"", "\"")),
            None => Cow::Borrowed(bare.trim()),
        });
        match after {
            Some(after) => rest = after,
            None => return Ok(cells),
        }
    }
}

fn split_at_closing_quote(opened: &str) -> Result<(&str, &str), LineProblem> {
    let mut end = 0;
    loop {
        end += opened[end..].find('"').ok_or(LineProblem::Quotes)?;
        if !opened[end + 1..].starts_with('"') {
            return Ok((&opened[..end], &opened[end + 1..]));
        }
        end += 2;
    }
}

/// A cell that no spreadsheet evaluates, and that [`cells`] and [`from_cell`] turn back into `id`.
pub(super) fn to_cell(id: &str) -> String {
    let guard = if needs_guard(id) { "'" } else { "" };
    // Every separator is quoted, since a spreadsheet may split at another one than ours.
    if id.contains(SEPARATORS) || id.contains('"') {
        format!("\"{guard}{}\"", id.replace('"', "\"\""))
    } else {
        format!("{guard}{id}")
    }
}

pub(super) fn from_cell(cell: &str) -> &str {
    cell.strip_prefix('\'')
        .filter(|id| needs_guard(id))
        .unwrap_or(cell)
}

/// Ids that only look guarded are guarded too, or reading would take their apostrophe.
fn needs_guard(id: &str) -> bool {
    id.trim_start_matches('\'').starts_with(FORMULA_STARTS)
}
