//! Tensor element types across ONNX, PopART, Poplar and NumPy, with fast FP8, f16 and bf16 conversion.

mod data_type;
mod ieee;

pub use data_type::{DataType, TypeError};
pub use ieee::{bf16_to_f32, f16_to_f32, f32_to_bf16, f32_to_f16};
