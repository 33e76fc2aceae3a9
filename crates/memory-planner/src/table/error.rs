//! Why a CSV file is refused.

use super::{MAX_BUFFERS, MAX_FILE_BYTES, MAX_LINE_BYTES};
use crate::SizeError;

/// Why a file is not a table of buffers.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CsvError {
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file is over the size limit.
    #[error("the file is over the limit of {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    /// No line near the top names the columns.
    #[error("there is no header; the first line should be id,lower,upper,size")]
    NoHeader,
    /// One line is at fault.
    #[error("line {line}: {problem}")]
    Line {
        /// Its number, counted from 1.
        line: usize,
        /// What is wrong with it.
        problem: LineProblem,
    },
}

/// What is wrong with one line of a CSV file. Text from the file is shown quoted and escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LineProblem {
    /// The line has bytes that are not text.
    #[error("this is not UTF-8 text; save the file as CSV in UTF-8")]
    Encoding,
    /// The line is over the length limit.
    #[error("the line is over the limit of {} KiB", MAX_LINE_BYTES >> 10)]
    TooLong,
    /// The line holds one buffer more than the limit.
    #[error("there are more buffers than the limit of {MAX_BUFFERS}")]
    TooManyBuffers,
    /// A quoted cell is not closed, or has text after its closing quote.
    #[error(
        "a quoted cell must close on its line, right before the next separator; write a quote inside it twice"
    )]
    Quotes,
    /// The header lacks a required column.
    #[error("the header has no {0} column; it needs id, lower, upper and size")]
    MissingColumn(&'static str),
    /// Two columns of the header have the same meaning.
    #[error("two columns give the {0}; remove one")]
    DuplicateColumn(&'static str),
    /// A buffer comes before the header.
    #[error("this buffer is above the header; move the header to the top")]
    AboveHeader,
    /// The row adds up those above it.
    #[error(
        "this row looks like a total of those above; remove it, or give it another id if it is a buffer"
    )]
    TotalRow,
    /// A row does not match the header.
    #[error(
        "the row has {found} cells but the header has {expected}; use the header's separator, and quote cells that contain it"
    )]
    CellCount {
        /// The cells in the row.
        found: usize,
        /// The cells in the header.
        expected: usize,
    },
    /// A time is not a whole number.
    #[error(
        "{column} is {text:?}; expected a whole number below 2^63, in full and with no thousands separators"
    )]
    Time {
        /// The column at fault.
        column: &'static str,
        /// The cell.
        text: String,
    },
    /// A size, alignment or offset cannot be read.
    #[error("{column} is {text:?}: {reason}")]
    Size {
        /// The column at fault.
        column: &'static str,
        /// The cell.
        text: String,
        /// Why it is not a size.
        reason: SizeError,
    },
    /// The lifetime ends before it starts.
    #[error("the lifetime ends before it starts; check for swapped columns")]
    ReversedLifetime,
    /// The alignment is zero.
    #[error("alignment is 0; use 1 or an empty cell for none")]
    ZeroAlignment,
    /// The buffer has gaps in its lifetime.
    #[error(
        "gaps are not supported; remove the gaps column to reserve each buffer for its whole lifetime, which is safe but may need more memory"
    )]
    Gaps,
}
