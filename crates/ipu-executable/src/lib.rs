//! A compiled ipukit program and its file format.

mod plan;

pub use plan::{
    Action, Analysis, Buffer, Cycles, GRAIN_BYTES, Plan, Port, Stage, Step, TensorDef, TensorId,
    TensorKind, Verdict,
};
