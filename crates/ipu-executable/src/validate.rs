//! The rules that let later code index a plan and do arithmetic on it without checking again.
//!
//! Whether buffers overlap, or are live when they are read, is left to the `sim` device: a plan
//! that gets those wrong computes wrong values but cannot reach outside its arena.

use std::collections::HashSet;

use crate::{Action, Buffer, ExecutableError, Plan, Stage, Step, TensorDef, TensorId, TensorKind};

/// The bound on totals of bytes and of cycles. It leaves room to add them in an `i64`.
const MAX_TOTAL: u128 = 1 << 60;

/// Says which rule is broken.
type Checked<T = ()> = Result<T, String>;

macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        if !$condition {
            return Err(format!($($reason)+));
        }
    };
}

pub(crate) fn validate(plan: &Plan) -> Result<(), ExecutableError> {
    check_plan(plan).map_err(ExecutableError::invalid)
}

fn check_plan(plan: &Plan) -> Checked {
    check_tensors(plan)?;
    check_figures(plan)?;
    let mut available = check_inputs(plan)?;
    let first_receives = plan.stages[0].receives.len();
    require!(
        first_receives == available.len(),
        "the first stage receives {first_receives} tensors, but there are {} inputs",
        available.len()
    );
    for (index, stage) in plan.stages.iter().enumerate() {
        available = check_stage(plan, stage, &available)
            .map_err(|reason| format!("in stage {index}, {reason}"))?;
    }
    for port in &plan.outputs {
        let storage = storage(plan, port.tensor).map_err(|it| format!("an output {it}"))?;
        require!(
            plan.tensor(storage).kind == TensorKind::Weight || available.contains(&storage),
            "output {:?} has no buffer in the last stage",
            port.name
        );
    }
    Ok(())
}

fn check_tensors(plan: &Plan) -> Checked {
    require!(
        u32::try_from(plan.tensors.len()).is_ok(),
        "it has more tensors than there are ids"
    );
    let total_bytes = total(plan.tensors.iter().map(size_bytes));
    require!(
        total_bytes <= MAX_TOTAL,
        "its tensors take {total_bytes} bytes"
    );
    for view in &plan.tensors {
        if let TensorKind::View { base } = view.kind {
            let base = tensor(plan, base).map_err(|it| format!("view {:?} {it}", view.name))?;
            let is_view = matches!(base.kind, TensorKind::View { .. });
            require!(
                !is_view && size_bytes(base) == size_bytes(view),
                "{:?} cannot be a view of {:?}, which is a view or has another size",
                view.name,
                base.name
            );
        }
    }
    Ok(())
}

fn check_figures(plan: &Plan) -> Checked {
    let (stages, ipus) = (plan.stages.len(), plan.target.ipus());
    require!(
        (1..=ipus as usize).contains(&stages),
        "it has {stages} stages for {ipus} IPU(s)"
    );
    let usable_bytes = plan.usable_bytes_per_tile();
    let tile_bytes = plan.target.bytes_per_tile().unwrap_or(u64::MAX);
    require!(
        usable_bytes <= tile_bytes,
        "it counts on {usable_bytes} bytes of a tile that has {tile_bytes}"
    );
    let cycles = total(plan.stages.iter().map(Stage::estimated_cycles));
    require!(cycles <= MAX_TOTAL, "it claims to take {cycles} cycles");
    let analysis = &plan.analysis;
    let peaks = [analysis.input_order_peak_bytes, analysis.peak_lower_bound];
    for &bytes in peaks.iter().chain(&analysis.input_order_live_bytes) {
        require!(
            u128::from(bytes) <= MAX_TOTAL,
            "its analysis claims {bytes} live bytes"
        );
    }
    Ok(())
}

/// Gives the inputs' tensors.
fn check_inputs(plan: &Plan) -> Checked<HashSet<TensorId>> {
    let (mut names, mut tensors) = (HashSet::new(), HashSet::new());
    for port in &plan.inputs {
        let input = tensor(plan, port.tensor).map_err(|it| format!("an input {it}"))?;
        require!(
            input.kind == TensorKind::Activation,
            "input {:?} is not an activation",
            port.name
        );
        require!(
            names.insert(&port.name) && tensors.insert(port.tensor),
            "input {:?} is listed twice",
            port.name
        );
    }
    Ok(tensors)
}

/// `available` holds what the stage may receive. Gives the activations that have a buffer here.
fn check_stage(
    plan: &Plan,
    stage: &Stage,
    available: &HashSet<TensorId>,
) -> Checked<HashSet<TensorId>> {
    let weights = check_weights(plan, stage)?;
    let mut placed = HashSet::new();
    for (index, buffer) in stage.buffers.iter().enumerate() {
        check_buffer(plan, stage, buffer, &mut placed)
            .map_err(|reason| format!("buffer {index} {reason}"))?;
    }
    check_memory(plan, stage)?;
    let mut received = HashSet::new();
    for &id in &stage.receives {
        let TensorDef { name, .. } = tensor(plan, id).map_err(|it| format!("a receive {it}"))?;
        require!(available.contains(&id), "{name:?} is received but not sent");
        require!(
            placed.contains(&id),
            "{name:?} is received without a buffer"
        );
        require!(received.insert(id), "{name:?} is received twice");
    }
    for step in &stage.steps {
        check_step(plan, step, |id| {
            placed.contains(&id) || weights.contains(&id)
        })
        .map_err(|reason| format!("step {:?} {reason}", step.name))?;
    }
    Ok(placed)
}

/// Gives the resident weights.
fn check_weights(plan: &Plan, stage: &Stage) -> Checked<HashSet<TensorId>> {
    let mut weights = HashSet::new();
    for &id in &stage.weights {
        let weight = tensor(plan, id).map_err(|it| format!("a weight {it}"))?;
        require!(
            weight.kind == TensorKind::Weight && weights.insert(id),
            "{:?} is not a weight, or is listed twice",
            weight.name
        );
    }
    let sizes = || stage.weights.iter().map(|&id| size_bytes(plan.tensor(id)));
    let bytes = total(sizes());
    let grains = total(sizes().map(|size| size.div_ceil(plan.bytes_per_grain())));
    require!(
        (bytes, grains) == (stage.weight_bytes.into(), stage.weight_grains.into()),
        "the weights take {bytes} bytes in {grains} grains, not {} in {}",
        stage.weight_bytes,
        stage.weight_grains
    );
    Ok(weights)
}

fn check_buffer(
    plan: &Plan,
    stage: &Stage,
    buffer: &Buffer,
    placed: &mut HashSet<TensorId>,
) -> Checked {
    let Buffer {
        offset_grains,
        size_grains,
        ..
    } = *buffer;
    require!(!buffer.tensors.is_empty(), "holds no tensor");
    for &id in &buffer.tensors {
        let held = tensor(plan, id)?;
        require!(
            held.kind == TensorKind::Activation && size_bytes(held) == buffer.size_bytes,
            "holds {:?}, which is not an activation of {} bytes",
            held.name,
            buffer.size_bytes
        );
        require!(placed.insert(id), "holds {:?} a second time", held.name);
    }
    require!(
        size_grains == buffer.size_bytes.div_ceil(plan.bytes_per_grain()),
        "has {size_grains} grains for {} bytes",
        buffer.size_bytes
    );
    require!(
        total([offset_grains, size_grains]) <= stage.arena_grains.into(),
        "has {size_grains} grains at {offset_grains}, beyond the arena's {}",
        stage.arena_grains
    );
    require!(
        !buffer.steps.is_empty() && buffer.steps.end <= stage.steps.len().max(1),
        "is live during steps {:?} of {}",
        buffer.steps,
        stage.steps.len()
    );
    Ok(())
}

fn check_memory(plan: &Plan, stage: &Stage) -> Checked {
    let used_grains = total([stage.weight_grains, stage.arena_grains]);
    require!(
        used_grains <= plan.usable_grains.into(),
        "the weights and the arena do not fit: they take {used_grains} grains of {}",
        plan.usable_grains
    );
    // On a target with no memory limit, only this ties the arena's size to what it is for.
    let buffer_grains = total(stage.buffers.iter().map(|buffer| buffer.size_grains));
    let claimed_grains = stage.arena_grains.max(stage.peak_grains);
    require!(
        u128::from(claimed_grains) <= buffer_grains,
        "the arena or its peak has {claimed_grains} grains, but all buffers take {buffer_grains}"
    );
    let buffer_bytes = total(stage.buffers.iter().map(|buffer| buffer.size_bytes));
    require!(
        u128::from(stage.peak_bytes()) <= buffer_bytes,
        "a step has {} live bytes, but all buffers take {buffer_bytes}",
        stage.peak_bytes()
    );
    Ok(())
}

fn check_step(plan: &Plan, step: &Step, has_place: impl Fn(TensorId) -> bool) -> Checked {
    for &id in step.inputs.iter().chain(&step.outputs) {
        require!(
            has_place(storage(plan, id)?),
            "uses {:?}, which is not on this IPU",
            plan.tensor(id).name
        );
    }
    let view_of_first_input = step.inputs.first().map(|&input| TensorKind::View {
        base: plan.storage_of(input),
    });
    for output in step.outputs.iter().map(|&id| plan.tensor(id)) {
        let allowed = match step.action {
            Action::View => Some(output.kind) == view_of_first_input,
            Action::Kernel(_) | Action::Unsupported(_) => output.kind == TensorKind::Activation,
        };
        require!(allowed, "cannot produce {:?}, given its kind", output.name);
    }
    Ok(())
}

fn tensor(plan: &Plan, id: TensorId) -> Checked<&TensorDef> {
    let found = plan.tensors.get(id.index());
    found.ok_or_else(|| {
        format!(
            "names tensor {}, but there are only {}",
            id.0,
            plan.tensors.len()
        )
    })
}

fn storage(plan: &Plan, id: TensorId) -> Checked<TensorId> {
    tensor(plan, id).map(|_| plan.storage_of(id))
}

fn size_bytes(tensor: &TensorDef) -> u64 {
    tensor.tensor_type.byte_len() as u64
}

/// A sum that cannot overflow.
fn total(values: impl IntoIterator<Item = u64>) -> u128 {
    values.into_iter().map(u128::from).sum()
}
