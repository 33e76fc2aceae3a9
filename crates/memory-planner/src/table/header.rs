//! Finds the header, and reads rows by it.

use std::borrow::Cow;

use super::text::{self, SEPARATORS};
use super::{CsvError, LineProblem};
use crate::size::is_harmless_fraction;
use crate::{Buffer, parse_size};

/// The header is sought among this many lines that are not blank.
const HEADER_SEARCH_LINES: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Id,
    Lower,
    Upper,
    Size,
    Alignment,
    Offset,
    Gaps,
}

const REQUIRED: [Column; 4] = [Column::Id, Column::Lower, Column::Upper, Column::Size];

/// MiniMalloc's name for an upper bound that is inclusive.
const INCLUSIVE_UPPER: &str = "end";

impl Column {
    fn from_title(title: &str) -> Option<Self> {
        Some(
            match title.to_ascii_lowercase().replace([' ', '-'], "_").as_str() {
                "id" | "buffer" | "buffer_id" => Self::Id,
                "lower" | "start" | "begin" => Self::Lower,
                "upper" | INCLUSIVE_UPPER => Self::Upper,
                "size" => Self::Size,
                "alignment" | "align" => Self::Alignment,
                "offset" | "fixed_offset" => Self::Offset,
                "gaps" => Self::Gaps,
                _ => return None,
            },
        )
    }

    fn name(self) -> &'static str {
        match self {
            Self::Id => "id",
            Self::Lower => "lower",
            Self::Upper => "upper",
            Self::Size => "size",
            Self::Alignment => "alignment",
            Self::Offset => "offset",
            Self::Gaps => "gaps",
        }
    }
}

pub(super) struct Header<'a> {
    separator: char,
    titles: Vec<Cow<'a, str>>,
    /// Per title, its meaning.
    columns: Vec<Option<Column>>,
}

impl<'a> Header<'a> {
    /// The header and the number of its line.
    ///
    /// It is the first line with the most required columns. Spaces are the last resort, because a
    /// title in prose may well mention the columns.
    pub(super) fn find(text: &'a str) -> Result<(Self, usize), CsvError> {
        let readings = SEPARATORS.into_iter().flat_map(|separator| {
            let lines = text::lines(text).take(HEADER_SEARCH_LINES);
            lines.filter_map(move |line| Some((Self::new(line.text, separator)?, line)))
        });
        let (header, line) = readings
            .min_by_key(|(header, _)| header.missing_columns().count())
            .filter(|(header, _)| header.missing_columns().count() < REQUIRED.len())
            .ok_or(CsvError::NoHeader)?;
        header.validate().map_err(|problem| line.error(problem))?;
        Ok((header, line.number))
    }

    fn new(line: &'a str, separator: char) -> Option<Self> {
        let mut titles = text::cells(line, separator).ok()?;
        while titles.last().is_some_and(|title| title.is_empty()) {
            titles.pop();
        }
        let columns = titles
            .iter()
            .map(|title| Column::from_title(title))
            .collect();
        Some(Self {
            separator,
            titles,
            columns,
        })
    }

    fn position(&self, column: Column) -> Option<usize> {
        self.columns.iter().position(|&other| other == Some(column))
    }

    fn missing_columns(&self) -> impl Iterator<Item = Column> {
        REQUIRED
            .into_iter()
            .filter(|&column| self.position(column).is_none())
    }

    fn validate(&self) -> Result<(), LineProblem> {
        if let Some(missing) = self.missing_columns().next() {
            return Err(LineProblem::MissingColumn(missing.name()));
        }
        for (position, column) in self.columns.iter().enumerate() {
            if let Some(column) = column.filter(|&column| self.position(column) != Some(position)) {
                return Err(LineProblem::DuplicateColumn(column.name()));
            }
        }
        Ok(())
    }

    pub(super) fn has_inclusive_ends(&self) -> bool {
        self.titles
            .iter()
            .any(|title| title.eq_ignore_ascii_case(INCLUSIVE_UPPER))
    }

    /// A column with no title, such as a data frame's index, is not worth reporting.
    pub(super) fn ignored_columns(&self) -> impl Iterator<Item = String> {
        (self.titles.iter().zip(&self.columns))
            .filter(|(title, column)| column.is_none() && !title.is_empty())
            .map(|(title, _)| title.to_string())
    }

    /// The id and the buffer on a line, or `None` for an empty row or a `#` comment.
    pub(super) fn parse_row(&self, line: &str) -> Result<Option<(String, Buffer)>, LineProblem> {
        let cells = text::cells(line, self.separator)?;
        let filled = cells
            .iter()
            .rposition(|cell| !cell.is_empty())
            .map_or(0, |last| last + 1);
        if filled == 0 || (filled == 1 && cells[0].starts_with('#')) {
            return Ok(None);
        }
        let expected = self.titles.len();
        if filled > expected || cells.len() < expected {
            return Err(LineProblem::CellCount {
                found: cells.len(),
                expected,
            });
        }
        let cell = |column| {
            self.position(column)
                .map_or("", |position| &cells[position])
        };
        let id = text::from_cell(cell(Column::Id)).to_owned();
        Ok(Some((id, parse_buffer(cell, self.has_inclusive_ends())?)))
    }
}

fn parse_buffer<'a>(
    cell: impl Fn(Column) -> &'a str,
    has_inclusive_end: bool,
) -> Result<Buffer, LineProblem> {
    let time = |column: Column, addend: i64| {
        (parse_integer(&without_exponent(cell(column))).and_then(|time| time.checked_add(addend)))
            .ok_or_else(|| LineProblem::Time {
                column: column.name(),
                text: cell(column).to_owned(),
            })
    };
    let size = |column: Column| {
        parse_size(&without_exponent(cell(column))).map_err(|reason| LineProblem::Size {
            column: column.name(),
            text: cell(column).to_owned(),
            reason,
        })
    };
    let optional_size = |column| (!cell(column).is_empty()).then(|| size(column)).transpose();

    let buffer = Buffer {
        lifetime: time(Column::Lower, 0)?..time(Column::Upper, has_inclusive_end.into())?,
        size: size(Column::Size)?,
        alignment: optional_size(Column::Alignment)?.unwrap_or(1),
        fixed_offset: optional_size(Column::Offset)?,
    };
    if buffer.lifetime.end < buffer.lifetime.start {
        Err(LineProblem::ReversedLifetime)
    } else if buffer.alignment == 0 {
        Err(LineProblem::ZeroAlignment)
    } else if !cell(Column::Gaps).is_empty() {
        Err(LineProblem::Gaps)
    } else {
        Ok(buffer)
    }
}

/// Rewrites `1.024e+03` as `1024`. A number such as `1.05E+06` is left to be refused, because a
/// spreadsheet may have rounded away its last digits.
fn without_exponent(text: &str) -> Cow<'_, str> {
    let expanded = || {
        let (mantissa, exponent) = text.split_once(['e', 'E'])?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let (digits, rest) = fraction.split_at_checked(exponent.parse().ok()?)?;
        (rest.bytes().all(|digit| digit == b'0')).then(|| format!("{whole}{digits}"))
    };
    expanded().map_or(text.into(), Cow::Owned)
}

fn parse_integer(text: &str) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    whole
        .parse()
        .ok()
        .filter(|_| is_harmless_fraction(fraction))
}
