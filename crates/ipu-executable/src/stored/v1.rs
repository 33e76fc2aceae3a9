//! Version 1 of the stored plan. Saved files depend on every name here, so none may change.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) name: String,
    pub(super) target: Target,
    pub(super) dims: BTreeMap<String, usize>,
    pub(super) usable_grains: u64,
    pub(super) tensors: Vec<Tensor>,
    pub(super) inputs: Vec<Port>,
    pub(super) outputs: Vec<Port>,
    pub(super) stages: Vec<Stage>,
    pub(super) analysis: Analysis,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Target {
    pub(super) name: String,
    pub(super) architecture: String,
    pub(super) ipus: u32,
    pub(super) tiles_per_ipu: u32,
    pub(super) bytes_per_tile: Option<u64>,
    pub(super) workers: u32,
    pub(super) clock_hz: u64,
    pub(super) fp32_flops_per_cycle: u32,
    pub(super) fp16_flops_per_cycle: u32,
    pub(super) fp8_flops_per_cycle: Option<u32>,
    pub(super) exchange_bytes_per_cycle: u32,
    pub(super) link_bytes_per_second: u64,
    pub(super) on_chip_sync_cycles: u32,
    pub(super) inter_ipu_sync_cycles: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Tensor {
    pub(super) name: String,
    /// A value of ONNX's `TensorProto.DataType`.
    pub(super) data_type: i32,
    pub(super) shape: Vec<usize>,
    pub(super) kind: TensorKind,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TensorKind {
    Weight,
    Activation,
    View(u32),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Port {
    pub(super) name: String,
    pub(super) tensor: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stage {
    pub(super) receives: Vec<u32>,
    pub(super) steps: Vec<Step>,
    pub(super) buffers: Vec<Buffer>,
    pub(super) weights: Vec<u32>,
    pub(super) weight_bytes: u64,
    pub(super) weight_grains: u64,
    pub(super) arena_grains: u64,
    pub(super) peak_grains: u64,
    pub(super) link_cycles: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    pub(super) name: String,
    pub(super) op_type: String,
    pub(super) action: Action,
    pub(super) inputs: Vec<u32>,
    pub(super) outputs: Vec<u32>,
    pub(super) live_bytes: u64,
    pub(super) compute_cycles: u64,
    pub(super) exchange_cycles: u64,
    pub(super) sync_cycles: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    Kernel(ByteString),
    View,
    Unsupported(String),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Buffer {
    pub(super) tensors: Vec<u32>,
    pub(super) start_step: usize,
    pub(super) end_step: usize,
    pub(super) offset_grains: u64,
    pub(super) size_grains: u64,
    pub(super) size_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Analysis {
    pub(super) verdict: Verdict,
    pub(super) input_order_live_bytes: Vec<u64>,
    pub(super) input_order_peak_bytes: u64,
    pub(super) peak_lower_bound: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Verdict {
    Fits,
    CannotFit,
    NoFitFound,
}

/// Stored as a CBOR byte string, where serde's default is an array of numbers.
pub(super) struct ByteString(pub(super) Bytes);

impl Serialize for ByteString {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for ByteString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_byte_buf(ByteStringVisitor)
    }
}

struct ByteStringVisitor;

impl Visitor<'_> for ByteStringVisitor {
    type Value = ByteString;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a byte string")
    }

    fn visit_byte_buf<E: de::Error>(self, bytes: Vec<u8>) -> Result<ByteString, E> {
        Ok(ByteString(bytes.into()))
    }
}
