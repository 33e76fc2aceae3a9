//! All of this crate's `unsafe` code, in three layers.
//!
//! - `sys` is the raw C interface, generated from `shim/ipukit_shim.h`.
//! - `library` loads it, and `checked` turns its statuses and buffers into `Result`s.
//! - `handles` owns what it allocates, and `model` what it borrows.
//!
//! Soundness rests on the library keeping to its header. Statuses, lengths and null handles are
//! checked all the same.

mod checked;
mod handles;
mod library;
mod model;
#[allow(
    clippy::undocumented_unsafe_blocks,
    dead_code,
    non_camel_case_types,
    unreachable_pub,
    reason = "generated"
)]
mod sys;

use std::ffi::CString;

pub(crate) use checked::Shim;
pub(crate) use handles::{DeviceHandle, ProgramHandle};
pub(crate) use model::{Model, Port};

use crate::HardwareError;

fn c_string(text: &str) -> Result<CString, HardwareError> {
    CString::new(text).map_err(|_| HardwareError::NulInText(text.to_owned()))
}
