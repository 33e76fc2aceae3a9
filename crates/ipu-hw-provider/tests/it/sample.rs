//! A program that doubles its inputs, on the double and on hardware alike.

use bytes::Bytes;
use device_core::conformance::Sample;
use device_core::{Device, DeviceError, Engine, EngineOptions, Target};
use host_tensor::{DataType, NamedTensors, Tensor, TensorType};
use ipu_executable::{
    Action, Buffer, Executable, ExecutableError, Plan, Port, Stage, Step, TensorDef, TensorId,
    TensorKind,
};

const ONNX: &[u8] = include_bytes!("../fixtures/doubling.onnx");
const SHAPE: [usize; 2] = [2, 2];

pub(crate) fn tensors(suffix: &str, floats: [f32; 4], integers: [i64; 4]) -> NamedTensors {
    NamedTensors::from([
        (
            format!("floats{suffix}"),
            Tensor::from_slice(SHAPE, &floats).unwrap(),
        ),
        (
            format!("integers{suffix}"),
            Tensor::from_slice(SHAPE, &integers).unwrap(),
        ),
    ])
}

pub(crate) fn inputs() -> NamedTensors {
    tensors("", [0.5, -1.0, 0.0, 3.0], [1, -2, 0, 1 << 29])
}

pub(crate) fn outputs() -> NamedTensors {
    tensors("_doubled", [1.0, -2.0, 0.0, 6.0], [2, -4, 0, 1 << 30])
}

pub(crate) fn sample(target: &Target) -> Sample {
    Sample::new(image(target), inputs(), outputs())
}

pub(crate) fn image(target: &Target) -> Bytes {
    annotated(&executable(target, DataType::Float32))
}

pub(crate) fn annotated(executable: &Executable) -> Bytes {
    executable.with_annotated_onnx(ONNX).unwrap().image()
}

pub(crate) fn prepare(device: &Device) -> Result<Bytes, DeviceError> {
    device.prepare(image(device.target()), &EngineOptions::new(), |_, _| {})
}

pub(crate) fn load(device: &mut Device) -> Result<Engine, DeviceError> {
    device.load(prepare(device)?)
}

/// The plan of the model, without the model itself.
pub(crate) fn executable(target: &Target, float_type: DataType) -> Executable {
    let mut plan = Plan::new(target.clone(), 64);
    let mut stage = Stage::default();
    for (name, data_type) in [("floats", float_type), ("integers", DataType::Int64)] {
        let tensor_type = TensorType::new(data_type, SHAPE).unwrap();
        let [input, output] = [name.to_owned(), format!("{name}_doubled")]
            .map(|name| add_activation(&mut plan, &mut stage, name, &tensor_type));
        let mut step = Step::new(
            name,
            "Add",
            Action::Unsupported("it is for hardware only".into()),
        );
        step.inputs = vec![input.tensor; 2];
        step.outputs = vec![output.tensor];
        stage.steps.push(step);
        stage.receives.push(input.tensor);
        plan.inputs.push(input);
        plan.outputs.push(output);
    }
    plan.stages.push(stage);
    Executable::new::<ExecutableError>(plan, |_| unreachable!("it has no weights")).unwrap()
}

fn add_activation(
    plan: &mut Plan,
    stage: &mut Stage,
    name: String,
    tensor_type: &TensorType,
) -> Port {
    let id = TensorId(plan.tensors.len() as u32);
    plan.tensors.push(TensorDef::new(
        &name,
        tensor_type.clone(),
        TensorKind::Activation,
    ));
    let mut buffer = Buffer::default();
    buffer.tensors = vec![id];
    buffer.steps = 0..2;
    buffer.offset_grains = stage.arena_grains;
    buffer.size_bytes = tensor_type.byte_len() as u64;
    buffer.size_grains = buffer.size_bytes.div_ceil(plan.bytes_per_grain());
    stage.arena_grains += buffer.size_grains;
    stage.buffers.push(buffer);
    Port::new(name, id)
}
