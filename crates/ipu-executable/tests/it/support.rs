//! A sample plan, and an image writer made from `docs/executable-format.md` alone.

use std::ops::Range;

use bytes::Bytes;
use device_core::Target;
use dtype_bridge::DataType;
use host_tensor::TensorType;
use ipu_executable::{
    Action, Buffer, Cycles, Executable, ExecutableError, Plan, Port, Stage, Step, TensorDef,
    TensorId, TensorKind, Verdict,
};

pub(crate) const INPUT: TensorId = TensorId(0);
pub(crate) const SCALE: TensorId = TensorId(1);
pub(crate) const HIDDEN: TensorId = TensorId(2);
pub(crate) const HIDDEN_VIEW: TensorId = TensorId(3);
pub(crate) const BIAS: TensorId = TensorId(4);
pub(crate) const OUTPUT: TensorId = TensorId(5);
pub(crate) const BIAS_VIEW: TensorId = TensorId(6);

pub(crate) fn floats(shape: &[usize]) -> TensorType {
    TensorType::new(DataType::Float32, shape).unwrap()
}

/// Two stages with every kind of tensor and step. A grain is 32 bytes.
pub(crate) fn plan() -> Plan {
    let target = Target::ipu21().with_tiles(4).unwrap();
    let mut plan = Plan::new(target.with_ipus(2).unwrap(), 100);
    plan.name = "sample".into();
    plan.dims.insert("batch".into(), 2);
    let view_of = |base| TensorKind::View { base };
    plan.tensors = vec![
        TensorDef::new("input", floats(&[2, 5]), TensorKind::Activation),
        TensorDef::new("scale", floats(&[5]), TensorKind::Weight),
        TensorDef::new("hidden", floats(&[2, 5]), TensorKind::Activation),
        TensorDef::new("hidden view", floats(&[10]), view_of(HIDDEN)),
        TensorDef::new("bias", floats(&[10]), TensorKind::Weight),
        TensorDef::new("output", floats(&[10]), TensorKind::Activation),
        TensorDef::new("bias view", floats(&[5, 2]), view_of(BIAS)),
    ];
    plan.inputs = vec![Port::new("x", INPUT)];
    plan.outputs = vec![Port::new("y", OUTPUT), Port::new("b", BIAS_VIEW)];
    plan.stages = vec![first_stage(), second_stage()];
    plan.analysis.verdict = Verdict::Fits;
    plan.analysis.input_order_live_bytes = vec![80, 40, 41];
    plan.analysis.input_order_peak_bytes = 80;
    plan.analysis.peak_lower_bound = 40;
    plan
}

fn first_stage() -> Stage {
    let kernel = Action::Kernel(Bytes::from_static(b"\x00\xffspec"));
    let mut stage = Stage::default();
    stage.receives = vec![INPUT];
    stage.steps = vec![
        step("Mul", kernel, &[INPUT, SCALE], HIDDEN),
        step("Reshape", Action::View, &[HIDDEN], HIDDEN_VIEW),
    ];
    stage.buffers = vec![buffer(&[INPUT], 0..1, 0), buffer(&[HIDDEN], 0..2, 2)];
    stage.weights = vec![SCALE];
    (stage.weight_bytes, stage.weight_grains) = (20, 1);
    (stage.arena_grains, stage.peak_grains) = (4, 3);
    stage.link_cycles = 600;
    stage
}

fn second_stage() -> Stage {
    let unsupported = Action::Unsupported("no kernel".into());
    let mut stage = Stage::default();
    stage.receives = vec![HIDDEN];
    stage.steps = vec![step("Custom", unsupported, &[HIDDEN_VIEW, BIAS], OUTPUT)];
    stage.buffers = vec![buffer(&[HIDDEN, OUTPUT], 0..1, 0)];
    stage.weights = vec![BIAS];
    (stage.weight_bytes, stage.weight_grains) = (40, 2);
    (stage.arena_grains, stage.peak_grains) = (2, 2);
    stage
}

fn step(op_type: &str, action: Action, inputs: &[TensorId], output: TensorId) -> Step {
    let mut step = Step::new(op_type.to_lowercase(), op_type, action);
    step.inputs = inputs.to_vec();
    step.outputs = vec![output];
    step.live_bytes = 40;
    step.cycles = Cycles::new(1, 2, 3);
    step
}

fn buffer(tensors: &[TensorId], steps: Range<usize>, offset_grains: u64) -> Buffer {
    let mut buffer = Buffer::default();
    buffer.tensors = tensors.to_vec();
    buffer.steps = steps;
    (buffer.offset_grains, buffer.size_grains) = (offset_grains, 2);
    buffer.size_bytes = 40;
    buffer
}

/// Fills each weight with its own id.
pub(crate) fn build(plan: &Plan) -> Result<Executable, ExecutableError> {
    Executable::new(plan.clone(), |id| {
        Ok(vec![id.0 as u8; plan.tensor(id).tensor_type.byte_len()].into())
    })
}

pub(crate) fn sample() -> Executable {
    build(&plan()).unwrap()
}

pub(crate) fn open(image: &[u8]) -> Result<Executable, ExecutableError> {
    Executable::from_image(Bytes::copy_from_slice(image))
}

/// An image taken apart.
#[derive(Clone)]
pub(crate) struct Parts {
    pub(crate) fingerprint: Vec<u8>,
    pub(crate) sections: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Parts {
    pub(crate) fn of(image: &[u8]) -> Self {
        let number = |bytes: &[u8]| u64::from_le_bytes(bytes.try_into().unwrap()) as usize;
        let rows = image[56..].chunks(56).take(image[12].into());
        let sections = rows.map(|row| {
            let content = &image[number(&row[8..16])..][..number(&row[16..24])];
            (row[..8].to_vec(), content.to_vec())
        });
        Self {
            fingerprint: image[24..56].to_vec(),
            sections: sections.collect(),
        }
    }

    /// An image with the right layout and checksums, whatever the sections hold.
    pub(crate) fn assemble(&self) -> Vec<u8> {
        let mut image = vec![0; 56 + 56 * self.sections.len() + 32];
        let mut table = Vec::new();
        for (tag, content) in &self.sections {
            image.resize(image.len().next_multiple_of(64), 0);
            table.extend(tag);
            table.extend((image.len() as u64).to_le_bytes());
            table.extend((content.len() as u64).to_le_bytes());
            table.extend(blake3::hash(content).as_bytes());
            image.extend(content);
        }
        let mut header = b"\x89IPUKIT\n\x01\0\0\0".to_vec();
        header.extend((self.sections.len() as u32).to_le_bytes());
        header.extend((image.len() as u64).to_le_bytes());
        header.extend(self.fingerprint.iter().chain(&table));
        image[..header.len()].copy_from_slice(&header);
        repair_header_checksum(&mut image);
        image
    }
}

/// Does nothing if the image is too short for the header that it claims.
pub(crate) fn repair_header_checksum(image: &mut [u8]) {
    let covered = 56 + 56 * usize::from(image.get(12).copied().unwrap_or(0));
    if let Some(header) = image.get_mut(..covered + 32) {
        let checksum = blake3::hash(&header[..covered]);
        header[covered..].copy_from_slice(checksum.as_bytes());
    }
}
