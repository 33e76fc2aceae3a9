//! The plan: which steps run on which IPU, in what order, and where each tensor lives.
//!
//! A tensor is spread evenly over an IPU's tiles, so memory is counted in *grains*: one grain is
//! [`GRAIN_BYTES`] on every tile. All ranges are half-open.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use device_core::Target;
use host_tensor::TensorType;

/// The bytes that one grain takes on each tile.
pub const GRAIN_BYTES: u64 = 8;

/// A compiled program without its weight values. Models that do not fit have a plan too.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// A title for reports. The compiler leaves it empty, so that renaming a model's file does
    /// not change its executable.
    pub name: String,
    /// The chip and the number of IPUs that the plan is for.
    pub target: Target,
    /// The value given to each symbolic dimension.
    pub dims: BTreeMap<String, usize>,
    /// The grains that weights and the arena may take on one IPU, after the reserve.
    pub usable_grains: u64,
    /// Every tensor, indexed by [`TensorId`].
    pub tensors: Vec<TensorDef>,
    /// What the caller supplies. The first stage receives all of these.
    pub inputs: Vec<Port>,
    /// What the caller gets back, read from the last stage once its steps have run.
    pub outputs: Vec<Port>,
    /// Stage `i` runs on IPU `i`. There is at least one, and at most one for each IPU.
    pub stages: Vec<Stage>,
    /// How the chosen order compares with the model's own order and with the best possible.
    pub analysis: Analysis,
}

impl Plan {
    /// A plan with no tensors or stages yet.
    pub fn new(target: Target, usable_grains: u64) -> Self {
        Self {
            name: String::new(),
            target,
            dims: BTreeMap::new(),
            usable_grains,
            tensors: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            stages: Vec::new(),
            analysis: Analysis::default(),
        }
    }

    /// The tensor with this id.
    ///
    /// # Panics
    ///
    /// If the id belongs to another plan.
    pub fn tensor(&self, id: TensorId) -> &TensorDef {
        &self.tensors[id.index()]
    }

    /// The tensor that owns the bytes of `id`: its base if it is a view, otherwise `id` itself.
    pub fn storage_of(&self, id: TensorId) -> TensorId {
        match self.tensor(id).kind {
            TensorKind::View { base } => base,
            TensorKind::Weight | TensorKind::Activation => id,
        }
    }

    /// Every step in running order, across all stages.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.stages.iter().flat_map(|stage| &stage.steps)
    }

    /// The bytes that one grain holds across all tiles of an IPU.
    pub fn bytes_per_grain(&self) -> u64 {
        GRAIN_BYTES * u64::from(self.target.tiles_per_ipu())
    }

    /// The bytes that weights and the arena may take on each tile.
    pub fn usable_bytes_per_tile(&self) -> u64 {
        self.usable_grains.saturating_mul(GRAIN_BYTES)
    }

    /// The most activation bytes live on one IPU, without weights. Exact.
    pub fn peak_bytes(&self) -> u64 {
        let peaks = self.stages.iter().map(Stage::peak_bytes);
        peaks.max().unwrap_or(0)
    }

    /// Estimated seconds per batch in steady state, which the slowest stage sets.
    pub fn estimated_seconds(&self) -> f64 {
        let cycles = self.stages.iter().map(Stage::estimated_cycles);
        cycles.max().unwrap_or(0) as f64 / self.target.clock_hz() as f64
    }
}

/// The position of a tensor in [`Plan::tensors`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TensorId(pub u32);

impl TensorId {
    /// The id as a slice index.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A tensor's name, type and role.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TensorDef {
    /// The name in the model.
    pub name: String,
    /// Element type and shape.
    pub tensor_type: TensorType,
    /// Where its bytes live.
    pub kind: TensorKind,
}

impl TensorDef {
    /// Describes a tensor.
    pub fn new(name: impl Into<String>, tensor_type: TensorType, kind: TensorKind) -> Self {
        Self {
            name: name.into(),
            tensor_type,
            kind,
        }
    }
}

/// Where a tensor's bytes live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TensorKind {
    /// A parameter or folded constant, always resident on each IPU that reads it.
    Weight,
    /// A graph input or a step's result, held in a [`Buffer`] of each stage where it is live.
    Activation,
    /// Another shape for the bytes of `base`, which has the same size and is never a view itself.
    View {
        /// The weight or activation that owns the bytes.
        base: TensorId,
    },
}

/// A named input or output of the program.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// The name that callers use.
    pub name: String,
    /// An activation for an input; any kind of tensor for an output.
    pub tensor: TensorId,
}

impl Port {
    /// Names a tensor for callers.
    pub fn new(name: impl Into<String>, tensor: TensorId) -> Self {
        Self {
            name: name.into(),
            tensor,
        }
    }
}

/// The work and memory of one IPU.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stage {
    /// The activations copied in before the first step: from the previous stage's arena, or from
    /// the caller for the first stage. Never views.
    pub receives: Vec<TensorId>,
    /// The steps in running order. Empty only in a model that computes nothing.
    pub steps: Vec<Step>,
    /// The place of every activation that this stage receives, computes or passes on.
    pub buffers: Vec<Buffer>,
    /// The weights resident on this IPU.
    pub weights: Vec<TensorId>,
    /// The total size of `weights`. Exact.
    pub weight_bytes: u64,
    /// The grains that `weights` take, each rounded up on its own.
    pub weight_grains: u64,
    /// The size of the arena, which holds all of `buffers`.
    pub arena_grains: u64,
    /// The most grains live at one step. No arena for this order can be smaller.
    pub peak_grains: u64,
    /// Estimated cycles to receive from the previous IPU and send to the next.
    pub link_cycles: u64,
}

impl Stage {
    /// The most activation bytes live at one step. Exact.
    pub fn peak_bytes(&self) -> u64 {
        let live = self.steps.iter().map(|step| step.live_bytes);
        let without_steps = || self.buffers.iter().map(|buffer| buffer.size_bytes);
        live.max()
            .unwrap_or_else(|| without_steps().fold(0, u64::saturating_add))
    }

    /// The grains that weights and the arena take together.
    pub fn used_grains(&self) -> u64 {
        self.weight_grains.saturating_add(self.arena_grains)
    }

    /// Estimated bytes used on each tile by weights and the arena.
    pub fn bytes_per_tile(&self) -> u64 {
        self.used_grains().saturating_mul(GRAIN_BYTES)
    }

    /// Estimated cycles for one batch, link transfers included.
    pub fn estimated_cycles(&self) -> u64 {
        let steps = self.steps.iter().map(|step| step.cycles.total());
        steps.fold(self.link_cycles, u64::saturating_add)
    }
}

/// One ONNX node's work.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The node's name, for people.
    pub name: String,
    /// The node's ONNX op type.
    pub op_type: String,
    /// What running the step means.
    pub action: Action,
    /// The tensors read, in the kernel's order.
    pub inputs: Vec<TensorId>,
    /// The tensors written. One may share a buffer with an input, which it then overwrites.
    pub outputs: Vec<TensorId>,
    /// The activation bytes live while the step runs. Exact.
    pub live_bytes: u64,
    /// The step's estimated time.
    pub cycles: Cycles,
}

impl Step {
    /// A step with no tensors or costs yet.
    pub fn new(name: impl Into<String>, op_type: impl Into<String>, action: Action) -> Self {
        Self {
            name: name.into(),
            op_type: op_type.into(),
            action,
            inputs: Vec::new(),
            outputs: Vec::new(),
            live_bytes: 0,
            cycles: Cycles::default(),
        }
    }
}

/// What running a step means on the IPU model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Run the kernel that these bytes specify. Only `onnx-graph` knows what they mean.
    Kernel(Bytes),
    /// Nothing: the output is a view of the first input.
    View,
    /// The step is planned but the IPU model cannot run it, for this reason.
    Unsupported(String),
}

/// Estimated cycles in each phase of a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cycles {
    /// Arithmetic on the tiles.
    pub compute: u64,
    /// Moving operands between tiles.
    pub exchange: u64,
    /// Synchronising the tiles, and the other fixed costs of a step.
    pub sync: u64,
}

impl Cycles {
    /// The phases of a step, in cycles.
    pub fn new(compute: u64, exchange: u64, sync: u64) -> Self {
        Self {
            compute,
            exchange,
            sync,
        }
    }

    /// All phases together.
    pub fn total(self) -> u64 {
        self.compute
            .saturating_add(self.exchange)
            .saturating_add(self.sync)
    }
}

/// A region of a stage's arena, for a range of its steps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Buffer {
    /// The activations held here in turn, each overwriting the one before. Never views.
    pub tensors: Vec<TensorId>,
    /// Positions in [`Stage::steps`] during which the buffer is live; `0..1` if there are none.
    pub steps: Range<usize>,
    /// The start of the region. On the host that is this many [`Plan::bytes_per_grain`].
    pub offset_grains: u64,
    /// The length of the region.
    pub size_grains: u64,
    /// The size of each of `tensors`. Exact.
    pub size_bytes: u64,
}

/// What the compiler learned about the model's memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Analysis {
    /// Whether every stage fits its IPU.
    pub verdict: Verdict,
    /// The activation bytes live at each step of the model's own order. Exact.
    pub input_order_live_bytes: Vec<u64>,
    /// The most activation bytes live in the model's own order. Exact.
    pub input_order_peak_bytes: u64,
    /// No order has a lower peak than this many bytes. Proven.
    pub peak_lower_bound: u64,
}

/// Whether a model fits its target under the memory model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Every stage's weights and arena fit the usable memory of its tiles.
    Fits,
    /// Proven: no order, split or placement fits.
    CannotFit,
    /// The best plan found does not fit, but none is ruled out.
    #[default]
    NoFitFound,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fits => "fits",
            Self::CannotFit => "cannot-fit",
            Self::NoFitFound => "no-fit-found",
        })
    }
}
