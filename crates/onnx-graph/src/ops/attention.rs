//! `Attention`, written in simpler ops around one step of its own.

use dtype_bridge::DataType;

use super::call::missing;
use super::elements::{Elements, Writer};
use super::program::{Program, Register, int};
use super::types::{check_broadcasts_to, tensor_type};
use super::{Call, Plan, Result, ensure, invalid};

const MASK: usize = 3;
const PAST_KEY: usize = 4;
const PAST_VALUE: usize = 5;
const VALID_LENGTHS: usize = 6;

pub(super) fn attention(call: &Call) -> Result<Plan> {
    let mut program = Program::new(call);
    let query = split_heads(&mut program, call, 0, "q_num_heads")?;
    let key = cached(&mut program, call, 1, PAST_KEY)?;
    let value = cached(&mut program, call, 2, PAST_VALUE)?;
    let [batch, heads, queries, depth] = four(&program, query)?;
    let [key_batch, key_heads, keys, _] = four(&program, key)?;
    let [value_batch, value_heads, _, value_depth] = four(&program, value)?;
    ensure!(
        [key_batch, value_batch, value_heads] == [batch, batch, key_heads]
            && key_heads > 0
            && heads % key_heads == 0,
        "its query, key and value differ in their batch or heads"
    );
    // Query heads that share a key head are stacked, so that keys and values need no copies.
    let stacked = |last| [batch, key_heads, heads / key_heads * queries, last];
    let scale = call
        .float("scale")?
        .map_or(1.0 / (depth as f64).sqrt(), f64::from);
    let query = program.with_scalar("Mul", query, scale)?;
    let query = program.reshape(query, &stacked(depth))?;
    let key_columns = program.transpose(key, &[0, 1, 3, 2])?;
    let scores = program.op("MatMul", &[query, key_columns])?;
    let scores = program.reshape(scores, &[batch, heads, queries, keys])?;
    let capped = soft_cap(&mut program, call, scores)?;
    let biased = masked(&mut program, call, capped)?;
    let weights = softmax_or_zero(&mut program, biased)?;

    let stacked_weights = program.reshape(weights, &stacked(keys))?;
    let result = program.op("MatMul", &[stacked_weights, value])?;
    let mut result = program.reshape(result, &[batch, heads, queries, value_depth])?;
    if call.shape(0)?.len() == 3 {
        result = program.transpose(result, &[0, 2, 1, 3])?;
        result = program.reshape(result, &[batch, queries, heads * value_depth])?;
    }
    let stage = call.int("qk_matmul_output_mode")?.unwrap_or(0);
    let stages = [scores, capped, biased, weights];
    let reported = usize::try_from(stage)
        .ok()
        .and_then(|stage| stages.get(stage));
    let reported = reported.ok_or_else(|| invalid!("its qk_matmul_output_mode is {stage}"))?;
    let outputs = [result, key, value, *reported];
    program.finish(&outputs[..call.output_count.min(outputs.len())])
}

fn four(program: &Program, register: Register) -> Result<[usize; 4]> {
    let shape = program.shape(register)?.try_into();
    shape.map_err(|_| invalid!("its inputs must have 3 or 4 axes"))
}

/// Gives an input the axes batch, head, position and depth.
fn split_heads(program: &mut Program, call: &Call, slot: usize, count: &str) -> Result<Register> {
    let &[batch, length, hidden] = call.shape(slot)? else {
        return Ok(Register(slot));
    };
    let heads = call.count(count)?.ok_or_else(|| missing(count))?;
    ensure!(
        heads > 0 && hidden % heads == 0,
        "its {count} does not divide {hidden}"
    );
    let split = program.reshape(Register(slot), &[batch, length, heads, hidden / heads])?;
    program.transpose(split, &[0, 2, 1, 3])
}

/// The keys or values, after those of the past if there are any.
fn cached(program: &mut Program, call: &Call, slot: usize, past: usize) -> Result<Register> {
    let current = split_heads(program, call, slot, "kv_num_heads")?;
    match call.optional(past) {
        Some(_) => program.op_with("Concat", &[Register(past), current], [int("axis", 2)]),
        None => Ok(current),
    }
}

fn soft_cap(program: &mut Program, call: &Call, scores: Register) -> Result<Register> {
    let Some(cap) = call.float("softcap")?.filter(|&cap| cap > 0.0) else {
        return Ok(scores);
    };
    let scaled = program.with_scalar("Div", scores, cap.into())?;
    let squashed = program.op("Tanh", &[scaled])?;
    program.with_scalar("Mul", squashed, cap.into())
}

/// Adds the given mask, and minus infinity wherever a query may not see a key.
fn masked(program: &mut Program, call: &Call, mut scores: Register) -> Result<Register> {
    let shape = four(program, scores)?;
    if call.optional(MASK).is_some() {
        let bias = mask_bias(program, call, scores)?;
        check_broadcasts_to(&program.shape(bias)?, &shape)?;
        scores = program.op("Add", &[scores, bias])?;
    }
    let band = Band::new(call)?;
    let lengths = call
        .optional(VALID_LENGTHS)
        .map(|_| Register(VALID_LENGTHS));
    if lengths.is_some() || band.behind.is_some() || band.ahead.is_some() {
        let data_type = program.tensor_type(scores)?.data_type();
        let plan = |call: &Call| band.plan(call, data_type, shape);
        let bias = program.custom("Attention", &[lengths], Vec::new(), 1, plan)?[0];
        scores = program.op("Add", &[scores, bias])?;
    }
    Ok(scores)
}

/// The mask as numbers to add. Keys past its end are hidden.
fn mask_bias(program: &mut Program, call: &Call, scores: Register) -> Result<Register> {
    let hidden = program.scalar(f64::NEG_INFINITY, scores)?;
    let mut bias = Register(MASK);
    if call.data_type(MASK)? == DataType::Bool {
        let visible = program.scalar(0.0, scores)?;
        bias = program.op("Where", &[bias, visible, hidden])?;
    }
    let (shape, keys) = (call.shape(MASK)?, four(program, scores)?[3]);
    let Some(covered) = shape.last().filter(|&&covered| covered < keys) else {
        return Ok(bias);
    };
    let mut pads = vec![0; 2 * shape.len()];
    pads[2 * shape.len() - 1] = (keys - covered) as i64;
    let pads = program.vector(&pads)?;
    program.op("Pad", &[bias, pads, hidden])
}

/// A query that sees no key attends to nothing, where a plain softmax would give NaN.
fn softmax_or_zero(program: &mut Program, scores: Register) -> Result<Register> {
    let weights = program.op("Softmax", &[scores])?;
    let last_axis = program.vector(&[-1])?;
    let highest = program.op("ReduceMax", &[scores, last_axis])?;
    let sees_nothing = program.with_scalar("Equal", highest, f64::NEG_INFINITY)?;
    let zero = program.scalar(0.0, scores)?;
    program.op("Where", &[sees_nothing, zero, weights])
}

/// The keys that a query sees, relative to its own position.
#[derive(Clone, Copy)]
struct Band {
    behind: Option<i128>,
    ahead: Option<i128>,
    past: usize,
}

impl Band {
    fn new(call: &Call) -> Result<Self> {
        let window =
            |name| -> Result<_> { Ok(call.int(name)?.filter(|&size| size >= 0).map(i128::from)) };
        let past = call.optional(PAST_KEY).map(|past| past.shape()[2]);
        ensure!(
            past.is_none() || call.optional(VALID_LENGTHS).is_none(),
            "it cannot have both a past and nonpad_kv_seqlen"
        );
        Ok(Self {
            behind: window("left_window_size")?,
            ahead: if call.flag("is_causal", false)? {
                Some(0)
            } else {
                window("right_window_size")?
            },
            past: past.unwrap_or(0),
        })
    }

    /// Makes the bias for scores of `shape`. The only input, if any, is each entry's valid length.
    fn plan(self, call: &Call, data_type: DataType, shape: [usize; 4]) -> Result<Plan> {
        let [batch, _, queries, keys] = shape;
        let lengths = call.optional(0).cloned();
        ensure!(
            lengths
                .as_ref()
                .is_none_or(|lengths| lengths.shape() == [batch]),
            "it needs {batch} lengths"
        );
        let entries = if lengths.is_some() { batch } else { 1 };
        let output = tensor_type(data_type, [entries, 1, queries, keys])?;
        Ok(Plan::single(call, output, move |inputs, output| {
            let lengths = lengths
                .as_ref()
                .map(|ty| Elements::new(ty.data_type(), inputs[0]));
            let bias = |i: usize| {
                let length = lengths.map(|lengths| i128::from(lengths.index(i / keys / queries)));
                let first_query =
                    length.map_or(self.past as i128, |length| length - queries as i128);
                let (query, key) = (
                    first_query + (i / keys % queries) as i128,
                    (i % keys) as i128,
                );
                let is_visible = length.is_none_or(|length| key < length)
                    && self.behind.is_none_or(|most| query - key <= most)
                    && self.ahead.is_none_or(|most| key - query <= most);
                if is_visible { 0.0 } else { f64::NEG_INFINITY }
            };
            Writer::floats(output, (0..output.element_count()).map(bias))
        }))
    }
}
