//! Estimated cycles. An IPU runs a step as compute, exchange and sync phases, one after another.
//!
//! Rates come from the target's published figures. `docs/performance.md` says what the two fitted
//! constants were fitted on.

use device_core::Target;
use dtype_bridge::DataType;
use host_tensor::TensorType;
use ipu_executable::Cycles;

/// Fitted: the share of the peak rate that matrix multiplies and convolutions reach.
const MATRIX_EFFICIENCY: f64 = 0.5;

/// Fitted: the cycles that any step costs beyond the published sync delay, whatever its size.
const STEP_OVERHEAD_CYCLES: u64 = 3300;

/// Published: the bytes that a tile's element-wise arithmetic handles in a cycle.
const VECTOR_BYTES_PER_CYCLE: u64 = 16;

/// What a step computes, as far as its cost goes.
pub(crate) struct Work<'a> {
    pub(crate) inputs: Vec<&'a TensorType>,
    pub(crate) outputs: Vec<&'a TensorType>,
    pub(crate) multiply_adds: u64,
    /// Whether each result element needs only operands that are already on its tile.
    pub(crate) is_element_wise: bool,
    /// Whether the step picks elements from its first input and leaves the rest untouched.
    pub(crate) is_selection: bool,
}

pub(crate) fn step(target: &Target, work: &Work<'_>) -> Cycles {
    let tiles = u64::from(target.tiles_per_ipu());
    let total_bytes = |tensors: &[&TensorType]| -> u64 {
        let sizes = tensors.iter().map(|tensor| tensor.byte_len() as u64);
        sizes.fold(0, u64::saturating_add)
    };
    let written = total_bytes(&work.outputs);
    let read = if work.is_selection {
        written
    } else {
        total_bytes(&work.inputs)
    };
    let compute = match work.inputs.first() {
        Some(operand) if work.multiply_adds > 0 => {
            let peak = tiles * u64::from(flops_per_cycle(target, operand.data_type()));
            (2.0 * work.multiply_adds as f64 / (peak as f64 * MATRIX_EFFICIENCY)).ceil() as u64
        }
        _ => read.max(written).div_ceil(tiles * VECTOR_BYTES_PER_CYCLE),
    };
    let exchanged = if work.is_element_wise {
        0
    } else {
        read.saturating_add(written)
    };
    Cycles::new(
        compute,
        exchanged.div_ceil(tiles * u64::from(target.exchange_bytes_per_cycle())),
        u64::from(target.on_chip_sync_cycles()) + STEP_OVERHEAD_CYCLES,
    )
}

/// The cycles that each of two IPUs spends when one sends `bytes` to the other.
pub(crate) fn link(target: &Target, bytes: u64) -> u64 {
    let seconds = bytes as f64 / target.link_bytes_per_second() as f64;
    let cycles = (seconds * target.clock_hz() as f64).ceil() as u64;
    cycles.saturating_add(target.inter_ipu_sync_cycles().into())
}

/// The matrix units take floats only, so other types count as float32.
fn flops_per_cycle(target: &Target, data_type: DataType) -> u32 {
    let fp16 = target.fp16_flops_per_cycle();
    match data_type {
        DataType::Float16 => fp16,
        DataType::Float8_143 | DataType::Float8_152 => target.fp8_flops_per_cycle().unwrap_or(fp16),
        _ => target.fp32_flops_per_cycle(),
    }
}
