//! A loaded program, and the checks on its inputs that all providers share.

use std::collections::BTreeMap;
use std::fmt;

use host_tensor::{NamedTensors, TensorType};

use crate::DeviceError;
use crate::attachment::{SharedAttachment, Tenure};
use crate::provider::Program;

/// Poplar's engine options, such as `autoReport.all`. Software devices ignore them.
pub type EngineOptions = BTreeMap<String, String>;

/// A program loaded on a [`Device`](crate::Device), which stays attached while this exists.
pub struct Engine {
    // Declared first so that it is dropped while the device is still attached.
    program: Box<dyn Program>,
    attachment: SharedAttachment,
    tenure: Tenure,
}

/// The result of one run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunOutput {
    /// The program's outputs, by name.
    pub outputs: NamedTensors,
    /// Estimated cycles from inputs to outputs, on a device that models them.
    pub estimated_cycles: Option<u64>,
}

impl RunOutput {
    /// For providers to return from a run.
    pub fn new(outputs: NamedTensors, estimated_cycles: Option<u64>) -> Self {
        Self {
            outputs,
            estimated_cycles,
        }
    }
}

/// How the inputs differ from those that a program takes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// The program has no input of this name.
    #[error("the program has no input named {name:?}; its inputs are {known:?}")]
    Unknown {
        /// The name as given.
        name: String,
        /// The program's inputs.
        known: Vec<String>,
    },
    /// An input was not given.
    #[error("input {name:?} is missing; give it as {expected}")]
    Missing {
        /// The input.
        name: String,
        /// What the program takes.
        expected: TensorType,
    },
    /// An input has the wrong shape or data type.
    #[error(
        "input {name:?} is {given}, but the program was compiled for {expected}; convert the input or compile again"
    )]
    WrongType {
        /// The input.
        name: String,
        /// What the program takes.
        expected: TensorType,
        /// What was given.
        given: TensorType,
    },
}

impl Engine {
    pub(crate) fn new(
        program: Box<dyn Program>,
        attachment: SharedAttachment,
        tenure: Tenure,
    ) -> Self {
        Self {
            program,
            attachment,
            tenure,
        }
    }

    /// The name and type of each input.
    pub fn inputs(&self) -> &BTreeMap<String, TensorType> {
        self.program.inputs()
    }

    /// Runs the program once. It can be run any number of times.
    pub fn run(&mut self, inputs: &NamedTensors) -> Result<RunOutput, DeviceError> {
        check_inputs(self.inputs(), inputs)?;
        // Held for the whole run, so that the device cannot be detached under it.
        let attachment = self.attachment.lock();
        if attachment.tenure() != Some(self.tenure) {
            return Err(DeviceError::Detached);
        }
        let _span = tracing::info_span!("run").entered();
        self.program.run(inputs)
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("inputs", self.inputs())
            .finish_non_exhaustive()
    }
}

fn check_inputs(
    types: &BTreeMap<String, TensorType>,
    given: &NamedTensors,
) -> Result<(), InputError> {
    // A misspelt name is both unknown and missing; the first is the more useful to hear.
    if let Some(name) = given.keys().find(|name| !types.contains_key(*name)) {
        return Err(InputError::Unknown {
            name: name.clone(),
            known: types.keys().cloned().collect(),
        });
    }
    for (name, expected) in types {
        let tensor = given.get(name).ok_or_else(|| InputError::Missing {
            name: name.clone(),
            expected: expected.clone(),
        })?;
        if tensor.tensor_type() != expected {
            return Err(InputError::WrongType {
                name: name.clone(),
                expected: expected.clone(),
                given: tensor.tensor_type().clone(),
            });
        }
    }
    Ok(())
}
