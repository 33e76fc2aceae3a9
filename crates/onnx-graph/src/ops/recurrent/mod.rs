//! `RNN`, `GRU` and `LSTM`.
//!
//! tract's versions ignore the direction, activations and clipping, and refuse sequence lengths, so
//! only the matrix products come from it.

mod cell;

use bytes::Bytes;
use dtype_bridge::DataType;

use self::cell::{Cell, Kind, State};
use super::elements::{Elements, collect, lane_bytes, lane_value, lanes};
use super::plan::plan_call;
use super::program::int;
use super::{Call, Operand, Plan, Result, Runner, ensure, invalid, require, tensor_type};

const INPUT: usize = 0;
const INPUT_WEIGHTS: usize = 1;
const STATE_WEIGHTS: usize = 2;
const BIASES: usize = 3;
const LENGTHS: usize = 4;
const INITIAL_HIDDEN: usize = 5;
const INITIAL_CELL: usize = 6;
const PEEPHOLES: usize = 7;

#[derive(Clone, Copy)]
struct Sizes {
    steps: usize,
    batch: usize,
    features: usize,
    hidden: usize,
    /// The hidden size times the number of gates.
    rows: usize,
    passes: usize,
    batch_first: bool,
}

/// One direction.
struct Pass {
    index: usize,
    is_reverse: bool,
    cell: Cell,
    /// Each multiplies by this direction's part of one weight input.
    project_input: Runner,
    project_state: Runner,
}

pub(super) fn recurrent(call: &Call) -> Result<Plan> {
    let directions: [(_, &[bool]); 3] = [
        ("forward", &[false]),
        ("reverse", &[true]),
        ("bidirectional", &[false, true]),
    ];
    let reversals = call.choice("direction", &directions)?;
    let kind = Kind::of(call)?;
    let sizes = Sizes::new(call, kind, reversals.len())?;
    let cells = Cell::for_each_pass(call, kind, sizes.passes)?;
    let Sizes {
        steps,
        batch,
        hidden,
        rows,
        passes,
        ..
    } = sizes;
    let sequence = match sizes.batch_first {
        true => [batch, steps, passes, hidden],
        false => [steps, passes, batch, hidden],
    };
    let mut outputs = vec![tensor_type(DataType::Float32, sequence)?];
    let state = tensor_type(DataType::Float32, sizes.state_shape())?;
    outputs.extend(std::iter::repeat_n(
        state,
        if kind == Kind::Lstm { 2 } else { 1 },
    ));
    let projected = tensor_type(DataType::Float32, [steps, batch, passes, rows])?;

    let call = call.clone();
    let mut plan = Plan::new(outputs, move || {
        let pass = |((index, cell), &is_reverse)| Pass::new(&call, sizes, index, cell, is_reverse);
        let passes = cells.into_iter().enumerate().zip(reversals).map(pass);
        let passes: Vec<_> = passes.collect::<Result<_>>()?;
        Plan::direct(&call, Vec::new(), move |inputs| run(sizes, &passes, inputs)).build()
    });
    let terms = (sizes.features + hidden) as u64;
    plan.multiply_adds = (projected.element_count() as u64).saturating_mul(terms);
    plan.scratch_bytes = projected.byte_len() as u64;
    Ok(plan)
}

impl Sizes {
    fn new(call: &Call, kind: Kind, passes: usize) -> Result<Self> {
        let data_type = call.data_type(INPUT)?;
        require!(
            data_type == DataType::Float32,
            "it cannot compute in {data_type}"
        );
        call.check_same_type((1..=PEEPHOLES).filter(|&slot| slot != LENGTHS))?;
        let (&[first, second, features], &[_, _, hidden]) =
            (call.shape(INPUT)?, call.shape(STATE_WEIGHTS)?)
        else {
            return Err(invalid!("its input and weights must have 3 axes"));
        };
        require!(
            ![first, second, features, hidden].contains(&0),
            "its input is empty"
        );
        ensure!(
            call.count("hidden_size")?.is_none_or(|size| size == hidden),
            "its hidden_size is not that of its weights, {hidden}"
        );
        let batch_first = call.flag("layout", false)?;
        let (steps, batch) = if batch_first {
            (second, first)
        } else {
            (first, second)
        };
        let rows = hidden * kind.gates();
        let sizes = Self {
            steps,
            batch,
            features,
            hidden,
            rows,
            passes,
            batch_first,
        };
        sizes.check_inputs(call)?;
        Ok(sizes)
    }

    fn check_inputs(self, call: &Call) -> Result<()> {
        let expected: [(_, &[usize]); 7] = [
            (INPUT_WEIGHTS, &[self.passes, self.rows, self.features]),
            (STATE_WEIGHTS, &[self.passes, self.rows, self.hidden]),
            (BIASES, &[self.passes, 2 * self.rows]),
            (LENGTHS, &[self.batch]),
            (INITIAL_HIDDEN, &self.state_shape()),
            (INITIAL_CELL, &self.state_shape()),
            (PEEPHOLES, &[self.passes, 3 * self.hidden]),
        ];
        for (slot, shape) in expected {
            if let Some(given) = call.optional(slot).filter(|given| given.shape() != shape) {
                return Err(invalid!(
                    "its input {slot} is {given} but must have the shape {shape:?}"
                ));
            }
        }
        let lengths = call.optional(LENGTHS);
        ensure!(
            lengths.is_none_or(|lengths| lengths.data_type() == DataType::Int32),
            "its sequence_lens must be int32"
        );
        Ok(())
    }

    fn state_shape(self) -> [usize; 3] {
        match self.batch_first {
            true => [self.batch, self.passes, self.hidden],
            false => [self.passes, self.batch, self.hidden],
        }
    }

    /// Where a batch entry's vector starts in a state and, at `step`, in the output sequence.
    fn offsets(self, pass: usize, entry: usize, step: usize) -> (usize, usize) {
        let (state, sequence) = match self.batch_first {
            true => (
                entry * self.passes + pass,
                (entry * self.steps + step) * self.passes + pass,
            ),
            false => (
                pass * self.batch + entry,
                (step * self.passes + pass) * self.batch + entry,
            ),
        };
        (state * self.hidden, sequence * self.hidden)
    }

    fn input_row(self, entry: usize, step: usize) -> usize {
        match self.batch_first {
            true => entry * self.steps + step,
            false => step * self.batch + entry,
        }
    }

    fn lengths(self, given: Option<&[u8]>) -> Result<Vec<usize>> {
        let given = given.map(|bytes| Elements::new(DataType::Int32, bytes));
        let length = |entry| match given.map_or(self.steps as i64, |given| given.index(entry)) {
            length if (0..=self.steps as i64).contains(&length) => Ok(length as usize),
            length => Err(invalid!("a sequence length of {length} is out of range")),
        };
        (0..self.batch).map(length).collect()
    }
}

fn floats(bytes: &[u8]) -> Result<Vec<f32>> {
    collect(lanes(bytes).len(), lanes(bytes).iter().map(lane_value))
}

fn float_bytes(values: &[f32]) -> Result<Bytes> {
    collect(values.len(), values.iter().map(|value| value.to_le_bytes())).map(lane_bytes)
}

/// No input is empty, so an empty slice is an omitted input.
fn optional<'a>(inputs: &[&'a [u8]], slot: usize) -> Option<&'a [u8]> {
    inputs.get(slot).copied().filter(|bytes| !bytes.is_empty())
}

fn floats_or_zeros(bytes: Option<&[u8]>, count: usize) -> Result<Vec<f32>> {
    bytes.map_or_else(|| collect(count, std::iter::repeat_n(0.0, count)), floats)
}

fn run(sizes: Sizes, passes: &[Pass], inputs: &[&[u8]]) -> Result<Vec<Bytes>> {
    let state_size = sizes.state_shape().iter().product();
    let mut outputs = [
        floats_or_zeros(None, sizes.steps * state_size)?,
        floats_or_zeros(optional(inputs, INITIAL_HIDDEN), state_size)?,
        floats_or_zeros(optional(inputs, INITIAL_CELL), state_size)?,
    ];
    for pass in passes {
        pass.run(sizes, inputs, &mut outputs)?;
    }
    outputs.iter().map(|values| float_bytes(values)).collect()
}

impl Pass {
    fn new(call: &Call, sizes: Sizes, index: usize, cell: Cell, is_reverse: bool) -> Result<Self> {
        let projection = |slot: usize, vectors: usize, columns: usize| {
            let weights = call.inputs[slot].as_ref().and_then(|w| w.data.as_ref());
            let weights = weights.map(|all| all.slice_ref(own_part(all, index, sizes.passes)));
            let matrix =
                |rows, data| Operand::new(tensor_type(DataType::Float32, [rows, columns])?, data);
            let gemm = Call {
                op_type: "Gemm",
                opset: 13,
                attributes: vec![int("transB", 1)],
                inputs: vec![
                    Some(matrix(vectors, None)?),
                    Some(matrix(sizes.rows, weights)?),
                ],
                output_count: 1,
            };
            plan_call(&gemm)?.build()
        };
        Ok(Self {
            project_input: projection(INPUT_WEIGHTS, sizes.steps * sizes.batch, sizes.features)?,
            project_state: projection(STATE_WEIGHTS, sizes.batch, sizes.hidden)?,
            index,
            is_reverse,
            cell,
        })
    }

    fn run(&self, sizes: Sizes, inputs: &[&[u8]], outputs: &mut [Vec<f32>; 3]) -> Result<()> {
        let Sizes {
            batch,
            hidden,
            rows,
            ..
        } = sizes;
        let own = |slot| optional(inputs, slot).map(|all| own_part(all, self.index, sizes.passes));
        let biases = floats_or_zeros(own(BIASES), 2 * rows)?;
        let project = |kernel: &Runner, vectors: &[u8], slot, biases: &[f32]| {
            let mut sums = floats(&kernel(&[vectors, own(slot).unwrap_or_default()])?[0])?;
            sums.iter_mut()
                .zip(biases.iter().cycle())
                .for_each(|(sum, bias)| *sum += bias);
            Ok(sums)
        };
        let from_input = project(
            &self.project_input,
            inputs[INPUT],
            INPUT_WEIGHTS,
            &biases[..rows],
        )?;
        let from_state = |state: &[f32]| {
            project(
                &self.project_state,
                &float_bytes(state)?,
                STATE_WEIGHTS,
                &biases[rows..],
            )
        };
        let peepholes = floats_or_zeros(own(PEEPHOLES), 3 * hidden)?;
        let lengths = sizes.lengths(optional(inputs, LENGTHS))?;

        let [sequence, hiddens, cells] = outputs;
        let home = |entry| sizes.offsets(self.index, entry, 0).0;
        let initial = |all: &[f32]| {
            (0..batch)
                .flat_map(|e| &all[home(e)..][..hidden])
                .copied()
                .collect()
        };
        let mut state = State {
            hidden: initial(hiddens),
            cell: initial(cells),
        };
        for turn in 0..lengths.iter().copied().max().unwrap_or(0) {
            // An entry whose sequence has ended computes on its first step, and is not recorded.
            let step = |entry: usize| match (turn < lengths[entry], self.is_reverse) {
                (false, _) => 0,
                (true, true) => lengths[entry] - 1 - turn,
                (true, false) => turn,
            };
            let row = |entry| &from_input[sizes.input_row(entry, step(entry)) * rows..][..rows];
            let gates: Vec<_> = (0..batch).flat_map(row).copied().collect();
            self.cell
                .advance(&mut state, hidden, &gates, &peepholes, from_state)?;
            for entry in (0..batch).filter(|&entry| turn < lengths[entry]) {
                let (in_state, in_sequence) = sizes.offsets(self.index, entry, step(entry));
                let own = entry * hidden..(entry + 1) * hidden;
                sequence[in_sequence..][..hidden].copy_from_slice(&state.hidden[own.clone()]);
                hiddens[in_state..][..hidden].copy_from_slice(&state.hidden[own.clone()]);
                cells[in_state..][..hidden].copy_from_slice(&state.cell[own]);
            }
        }
        // Like onnxruntime, give zeros and not the initial state for an empty sequence.
        for entry in (0..batch).filter(|&entry| lengths[entry] == 0) {
            hiddens[home(entry)..][..hidden].fill(0.0);
            cells[home(entry)..][..hidden].fill(0.0);
        }
        Ok(())
    }
}

/// One direction's share of an input whose first axis is the direction.
fn own_part(all: &[u8], pass: usize, passes: usize) -> &[u8] {
    let length = all.len() / passes;
    &all[pass * length..][..length]
}
