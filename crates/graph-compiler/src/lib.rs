#![doc = include_str!("../README.md")]

mod compiled;
mod cost;
mod dataflow;
mod error;
mod liveness;
mod lower;
mod max_dim;
mod model_order;
mod options;
mod ordering;
mod planning;
mod reorder;
mod shapes;
mod shortfall;
mod staging;
#[cfg(test)]
mod tests;

pub use compiled::{Compiled, compile};
pub use error::CompileError;
pub use max_dim::{DimLimit, MaxDim, max_dim};
pub use model_order::{ModelOrder, schedule_model};
pub use options::{CompileOptions, IpuCount, OptionError, Reserve};
pub use reorder::reorder_model;
pub use shapes::Shapes;
pub use shortfall::Shortfall;

/// The compiler's version, for cache keys: another version may plan the same model differently.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
