//! A model as the shim takes it.

use std::ffi::CString;

use bytes::Bytes;
use device_core::EngineOptions;
use host_tensor::TensorType;

use super::{c_string, sys};
use crate::HardwareError;

/// Owns everything that an `ipukit_model` points to.
pub(crate) struct Model {
    onnx: Bytes,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    options: Vec<(CString, CString)>,
}

pub(crate) struct Port {
    name: CString,
    data_type: CString,
    dims: Vec<i64>,
}

impl Model {
    pub(crate) fn new(
        onnx: Bytes,
        inputs: Vec<Port>,
        outputs: Vec<Port>,
        options: &EngineOptions,
    ) -> Result<Self, HardwareError> {
        let options = options
            .iter()
            .map(|(name, value)| Ok((c_string(name)?, c_string(value)?)));
        Ok(Self {
            onnx,
            inputs,
            outputs,
            options: options.collect::<Result<_, HardwareError>>()?,
        })
    }

    /// Lends the C form, whose pointers are valid until `call` returns.
    pub(super) fn lend<R>(&self, call: impl FnOnce(&sys::ipukit_model) -> R) -> R {
        let inputs: Vec<_> = self.inputs.iter().map(Port::as_raw).collect();
        let outputs: Vec<_> = self.outputs.iter().map(Port::as_raw).collect();
        let as_raw = |(name, value): &(CString, CString)| sys::ipukit_option {
            name: name.as_ptr(),
            value: value.as_ptr(),
        };
        let options: Vec<_> = self.options.iter().map(as_raw).collect();
        call(&sys::ipukit_model {
            onnx: self.onnx.as_ptr(),
            onnx_bytes: self.onnx.len(),
            inputs: inputs.as_ptr(),
            input_count: inputs.len(),
            outputs: outputs.as_ptr(),
            output_count: outputs.len(),
            options: options.as_ptr(),
            option_count: options.len(),
        })
    }
}

impl Port {
    pub(crate) fn new(name: &str, tensor_type: &TensorType) -> Result<Self, HardwareError> {
        Ok(Self {
            name: c_string(name)?,
            data_type: c_string(tensor_type.data_type().popart_name())?,
            // The dimensions of a `TensorType` fit an `isize`.
            dims: tensor_type.shape().iter().map(|&dim| dim as i64).collect(),
        })
    }

    fn as_raw(&self) -> sys::ipukit_port {
        sys::ipukit_port {
            name: self.name.as_ptr(),
            data_type: self.data_type.as_ptr(),
            dims: self.dims.as_ptr(),
            rank: self.dims.len(),
        }
    }
}
