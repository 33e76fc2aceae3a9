#![doc = include_str!("../README.md")]

mod buffer;
mod check;
mod pack;
mod size;
mod split;
mod table;

pub use buffer::Buffer;
pub use check::{Violation, check};
pub use pack::{PackError, PackOptions, Placement, Verdict, pack};
pub use size::{SizeError, parse_size};
pub use split::{Split, SplitError, SplitProblem, Stage, Step, WeightId, fewest_stages, split};
pub use table::{BufferTable, CsvError, LineProblem};
