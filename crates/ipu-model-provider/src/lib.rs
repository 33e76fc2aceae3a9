#![doc = include_str!("../README.md")]

mod backend;
mod engine;
mod host;
mod pod;

pub use engine::{EngineError, MemoryFault};
pub use host::ModelProvider;
pub use pod::{Pod, PodError};
