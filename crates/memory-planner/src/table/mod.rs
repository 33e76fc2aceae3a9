//! Buffers as CSV, in the columns that MiniMalloc uses.

mod error;
mod header;
mod text;

use std::io::{self, Read, Write};

use crate::{Buffer, Violation};
pub use error::{CsvError, LineProblem};
use header::Header;
use text::Line;

const MAX_FILE_BYTES: u64 = 128 << 20;
const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_BUFFERS: usize = 1_000_000;

/// Named buffers, read from CSV with the columns `id`, `lower`, `upper` and `size`.
///
/// Optional columns are `alignment` and `offset`, which pins a buffer unless its cell is empty.
/// As in MiniMalloc, an `end` column may replace `upper` and is inclusive. Its `gaps` are refused.
///
/// The columns may have any order and letter case, and be separated by commas, semicolons, tabs,
/// bars or spaces. A title above the header, blank lines and a byte order mark are skipped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BufferTable {
    ids: Vec<String>,
    buffers: Vec<Buffer>,
    lines: Vec<usize>,
    ignored_columns: Vec<String>,
    has_inclusive_ends: bool,
}

impl BufferTable {
    /// Reads UTF-8 text, or UTF-16 with a byte order mark.
    ///
    /// # Errors
    ///
    /// When a line is invalid or ambiguous, or there are over 128 MiB or a million buffers.
    pub fn read(reader: impl Read) -> Result<Self, CsvError> {
        let _span = tracing::info_span!("read buffers").entered();
        let text = text::read(reader)?;
        let (header, header_line) = Header::find(&text)?;
        let mut table = Self {
            ignored_columns: header.ignored_columns().collect(),
            has_inclusive_ends: header.has_inclusive_ends(),
            ..Self::default()
        };
        for line in text::lines(&text) {
            let row = header.parse_row(line.text);
            match row {
                // Sorting a file's lines can move the header down; those rows are not a title.
                Ok(Some(_)) if line.number < header_line => {
                    return Err(line.error(LineProblem::AboveHeader));
                }
                _ if line.number <= header_line => {}
                Ok(Some((id, buffer))) => table.push(id, buffer, line)?,
                Ok(None) => {}
                Err(problem) => return Err(line.error(problem)),
            }
        }
        if let Some(line) = table.total_line() {
            return Err(CsvError::Line {
                line,
                problem: LineProblem::TotalRow,
            });
        }
        Ok(table)
    }

    /// Writes the buffers with an `offset` column, so that reading them back pins each one.
    ///
    /// An id that a spreadsheet would take for a formula gets a leading apostrophe, which
    /// [`read`](Self::read) removes.
    ///
    /// # Errors
    ///
    /// When writing fails, or there is not exactly one offset per buffer.
    pub fn write(&self, offsets: &[u64], writer: impl Write) -> io::Result<()> {
        if offsets.len() != self.buffers.len() {
            let wrong_count = Violation::WrongCount {
                buffers: self.buffers.len(),
                offsets: offsets.len(),
            };
            return Err(io::Error::new(io::ErrorKind::InvalidInput, wrong_count));
        }
        let mut writer = io::BufWriter::new(writer);
        let is_aligned = self.buffers.iter().any(|buffer| buffer.alignment != 1);
        let alignment_column = if is_aligned { "alignment," } else { "" };
        writeln!(writer, "id,lower,upper,size,{alignment_column}offset")?;
        for ((id, buffer), offset) in self.ids.iter().zip(&self.buffers).zip(offsets) {
            let (id, lifetime) = (text::to_cell(id), &buffer.lifetime);
            write!(
                writer,
                "{id},{},{},{},",
                lifetime.start, lifetime.end, buffer.size
            )?;
            if is_aligned {
                write!(writer, "{},", buffer.alignment)?;
            }
            writeln!(writer, "{offset}")?;
        }
        writer.flush()
    }

    /// The buffers, in row order.
    pub fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    /// The id of each buffer. They need not be distinct.
    pub fn ids(&self) -> &[String] {
        &self.ids
    }

    /// The line of each buffer in the file, counted from 1.
    pub fn lines(&self) -> &[usize] {
        &self.lines
    }

    /// The names of the columns that were not used, which may deserve a warning.
    pub fn ignored_columns(&self) -> &[String] {
        &self.ignored_columns
    }

    /// Whether the file had an `end` column. The buffers' lifetimes are half-open regardless.
    pub fn has_inclusive_ends(&self) -> bool {
        self.has_inclusive_ends
    }

    /// A spreadsheet's closing row of sums would otherwise pass for one very large buffer.
    fn total_line(&self) -> Option<usize> {
        let (last, above) = self.buffers.split_last()?;
        let id = self.ids[above.len()].to_lowercase();
        let is_named_so = id.is_empty() || id.contains("total") || id == "sum";
        let sum: u128 = above.iter().map(|buffer| u128::from(buffer.size)).sum();
        (is_named_so && above.len() > 1 && sum == u128::from(last.size))
            .then(|| self.lines[above.len()])
    }

    fn push(&mut self, id: String, buffer: Buffer, line: Line) -> Result<(), CsvError> {
        if self.buffers.len() == MAX_BUFFERS {
            return Err(line.error(LineProblem::TooManyBuffers));
        }
        self.ids.push(id);
        self.buffers.push(buffer);
        self.lines.push(line.number);
        Ok(())
    }
}
