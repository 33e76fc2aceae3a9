//! Device traits, targets and the device manager for Graphcore IPUs.

mod fingerprint;
mod target;

pub use fingerprint::Fingerprint;
pub use target::{Target, TargetError, TargetFacts};
