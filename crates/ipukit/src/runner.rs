//! A program loaded on a device.

use device_core::{Device, DeviceInfo, Engine};
use dtype_bridge::DataType;
use host_tensor::NamedTensors;

use crate::Error;

/// Conversions between the types that NumPy makes by default and those that models take.
const CONVERSIONS: [(DataType, DataType); 6] = [
    (DataType::Float64, DataType::Float32),
    (DataType::Int64, DataType::Int32),
    (DataType::Int64, DataType::Uint32),
    (DataType::Uint64, DataType::Uint32),
    (DataType::Int32, DataType::Int64),
    // NumPy has no bfloat16, so files hold its bit patterns.
    (DataType::Uint16, DataType::Bfloat16),
];

/// A program on a device, ready to run any number of times. Dropping it frees the device.
#[derive(Debug)]
pub struct Runner {
    pub(crate) engine: Engine,
    pub(crate) device: Device,
}

/// The result of one run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// The model's outputs, by name.
    pub outputs: NamedTensors,
    /// Estimated cycles from inputs to outputs, on a device that models them.
    pub estimated_cycles: Option<u64>,
    /// The inputs that were converted to the model's type.
    pub converted_inputs: Vec<ConvertedInput>,
}

/// An input that came as one type and was run as another.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConvertedInput {
    /// The input's name.
    pub name: String,
    /// The type that was given.
    pub from: DataType,
    /// The type that the model takes.
    pub to: DataType,
}

impl Runner {
    /// The device that this holds.
    pub fn device(&self) -> &DeviceInfo {
        self.device.info()
    }

    /// Runs the program once.
    ///
    /// A 64-bit array is accepted for a 32-bit input of the same kind if every value fits, and
    /// an int32 array for an int64 input.
    ///
    /// # Errors
    ///
    /// When an input is missing or has the wrong name, shape or type, or the device fails.
    pub fn run(&mut self, inputs: &NamedTensors) -> Result<Run, Error> {
        let mut inputs = inputs.clone();
        let mut converted_inputs = Vec::new();
        for (name, tensor) in &mut inputs {
            let Some(wanted) = self.engine.inputs().get(name) else {
                continue;
            };
            let (name, from, to) = (name.clone(), tensor.data_type(), wanted.data_type());
            if CONVERSIONS.contains(&(from, to)) {
                match tensor.convert_to(to) {
                    Ok(converted) => *tensor = converted,
                    Err(source) => return Err(Error::InputConversion { name, to, source }),
                }
                converted_inputs.push(ConvertedInput { name, from, to });
            }
        }
        let output = self.engine.run(&inputs)?;
        Ok(Run {
            outputs: output.outputs,
            estimated_cycles: output.estimated_cycles,
            converted_inputs,
        })
    }

    /// Frees the device, as dropping does, but reports a failure to do so.
    ///
    /// # Errors
    ///
    /// When the device fails to detach.
    pub fn close(self) -> Result<(), Error> {
        let Self { engine, mut device } = self;
        drop(engine);
        Ok(device.detach()?)
    }
}
