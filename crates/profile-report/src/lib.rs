#![doc = include_str!("../README.md")]

mod error;
mod overview;
mod profile;
mod program;
mod render;
mod store;
pub mod units;

pub use error::{ProfileError, ReadFault};
pub use overview::{MemoryOverview, Overview, PlanOverview, Producer, StageOverview, TargetInfo};
pub use profile::Profile;
