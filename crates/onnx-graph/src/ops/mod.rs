//! Output types and kernels for single ops.
//!
//! [`table`] lists every op that may run. Each has a function from a [`Call`] to a [`Plan`], which
//! hands the call to [`tract`], expands it into a [`program`] of other ops, or computes it here
//! where tract's version is wrong somewhere, unbounded or needlessly slow.

mod activation;
mod arithmetic;
mod attention;
mod call;
mod cast;
mod conditional;
mod conv;
mod einsum;
mod elements;
mod gather;
mod generate;
mod layout;
mod loss;
mod normalize;
mod pad;
mod patches;
mod plan;
mod pool;
mod precision;
mod product;
mod program;
mod quantize;
mod random;
mod recurrent;
mod reduce;
mod resample;
mod resize;
mod rotary;
mod scatter;
mod select;
mod table;
mod tract;
mod types;
mod view;
mod walk;
mod window;

pub(crate) use self::call::{Call, Operand};
pub(crate) use self::conditional::check_condition;
pub(crate) use self::plan::{Plan, Runner, plan_spec};
pub(crate) use self::table::{Op, Role, find, may_be_random};
pub use self::table::{SupportedOp, supported_ops};
pub(crate) use self::types::{element_type, list, onnx_tensor_type, signed, tensor_type, width};
use crate::limits::MAX_OPSET;

/// Why an op cannot be planned, built or run. The text continues a sentence about the node.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OpError {
    /// The node or its data breaks the rules of ONNX.
    #[error("{0}")]
    Invalid(String),
    /// The node may be valid, but there is no kernel for it.
    #[error("{0}")]
    Unsupported(String),
}

type Result<T, E = OpError> = std::result::Result<T, E>;

macro_rules! invalid {
    ($($text:tt)+) => { $crate::ops::OpError::Invalid(format!($($text)+)) };
}

macro_rules! unsupported {
    ($($text:tt)+) => { $crate::ops::OpError::Unsupported(format!($($text)+)) };
}

/// Returns [`OpError::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($text:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::ops::invalid!($($text)+)),
        }
    };
}

/// Returns [`OpError::Unsupported`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($text:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::ops::unsupported!($($text)+)),
        }
    };
}

pub(crate) use {ensure, invalid, require, unsupported};

pub(crate) fn no_such_op(op_type: &str) -> OpError {
    match op_type {
        "Compress" | "NonMaxSuppression" | "NonZero" | "Unique" => {
            unsupported!("the size of its output depends on the data, and every size must be fixed")
        }
        _ => unsupported!("this op is not supported"),
    }
}

pub(crate) fn opset_too_new(opset: i64) -> OpError {
    unsupported!("opset {opset} is newer than {MAX_OPSET}, the last that is supported")
}
