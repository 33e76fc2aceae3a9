//! A loaded program, and the types in which its tensors cross to the IPU and back.

use std::collections::BTreeMap;

use bytes::Bytes;
use device_core::provider::Program;
use device_core::{DeviceError, EngineOptions, RunOutput};
use dtype_bridge::DataType;
use host_tensor::{NamedTensors, Tensor, TensorError, TensorType};
use ipu_executable::Plan;

use crate::HardwareError;
use crate::ffi::{Model, Port, ProgramHandle};

type Ports = BTreeMap<String, TensorType>;

/// The types of a program's inputs and outputs. The shim gets each set in name order.
pub(crate) struct Signature {
    inputs: Ports,
    outputs: Ports,
}

impl Signature {
    /// The model's own types.
    pub(crate) fn of(plan: &Plan) -> Self {
        let port = |port: &ipu_executable::Port| {
            (
                port.name.clone(),
                plan.tensor(port.tensor).tensor_type.clone(),
            )
        };
        Self {
            inputs: plan.inputs.iter().map(port).collect(),
            outputs: plan.outputs.iter().map(port).collect(),
        }
    }

    /// Refuses the types that the IPU lacks, before the vendor's compiler spends minutes on them.
    pub(crate) fn model(
        &self,
        onnx: Bytes,
        options: &EngineOptions,
    ) -> Result<Model, HardwareError> {
        let ports = |ports: &Ports| {
            let port =
                |(name, in_model): (&String, _)| Port::new(name, &on_device(name, in_model)?);
            ports.iter().map(port).collect::<Result<_, _>>()
        };
        Model::new(onnx, ports(&self.inputs)?, ports(&self.outputs)?, options)
    }
}

pub(crate) struct HardwareProgram {
    handle: ProgramHandle,
    signature: Signature,
}

impl HardwareProgram {
    pub(crate) fn new(handle: ProgramHandle, signature: Signature) -> Self {
        Self { handle, signature }
    }
}

impl Program for HardwareProgram {
    fn inputs(&self) -> &Ports {
        &self.signature.inputs
    }

    fn run(&mut self, inputs: &NamedTensors) -> Result<RunOutput, DeviceError> {
        let inputs = inputs.iter().map(|(name, tensor)| narrow(name, tensor));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let inputs: Vec<&[u8]> = inputs
            .iter()
            .map(|tensor| tensor.bytes().as_ref())
            .collect();

        let mut buffers = Vec::new();
        for (name, in_model) in &self.signature.outputs {
            buffers.push(vec![0; on_device(name, in_model)?.byte_len()]);
        }
        self.handle.run(&inputs, &mut buffers)?;

        let mut outputs = NamedTensors::new();
        for ((name, in_model), buffer) in self.signature.outputs.iter().zip(buffers) {
            outputs.insert(name.clone(), widen(name, in_model, buffer)?);
        }
        Ok(RunOutput::new(outputs, None))
    }
}

/// The IPU computes a model's 64-bit integers in 32 bits.
fn on_device(name: &str, in_model: &TensorType) -> Result<TensorType, HardwareError> {
    let data_type = match in_model.data_type() {
        DataType::Int64 => DataType::Int32,
        DataType::Uint64 => DataType::Uint32,
        other => other,
    };
    if let Err(cause) = data_type.poplar_type() {
        return Err(HardwareError::UnsupportedType {
            name: name.to_owned(),
            cause,
        });
    }
    TensorType::new(data_type, in_model.shape()).map_err(in_tensor(name))
}

/// Checked here, since PopART would cut the integers short with only a warning.
fn narrow(name: &str, input: &Tensor) -> Result<Tensor, HardwareError> {
    let data_type = on_device(name, input.tensor_type())?.data_type();
    input.convert_to(data_type).map_err(in_tensor(name))
}

fn widen(name: &str, in_model: &TensorType, buffer: Vec<u8>) -> Result<Tensor, HardwareError> {
    Tensor::new(on_device(name, in_model)?, buffer)
        .and_then(|output| output.convert_to(in_model.data_type()))
        .map_err(in_tensor(name))
}

fn in_tensor(name: &str) -> impl FnOnce(TensorError) -> HardwareError {
    move |cause| HardwareError::Conversion {
        name: name.to_owned(),
        cause,
    }
}
