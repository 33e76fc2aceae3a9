//! `RNN`, `GRU` and `LSTM`.
//!
//! tract ignores their direction, activations and clipping, so it is given only the forms that it
//! gets right: a reverse pass becomes a forward one over a reversed sequence.

use super::program::{Program, Register, int};
use super::{Call, Plan, Result, ensure, invalid, require, tract};

const SEQUENCE_LENGTHS: usize = 4;

pub(super) fn recurrent(call: &Call) -> Result<Plan> {
    let directions = [
        ("forward", (1, false)),
        ("reverse", (1, true)),
        ("bidirectional", (2, false)),
    ];
    let (passes, is_reverse) = call.choice("direction", &directions)?;
    let time_axis = usize::from(call.flag("layout", false)?);
    let multiply_adds = check_shapes(call, passes, time_axis)?;
    check_options(call, passes, call.shape(0)?[time_axis])?;

    let mut program = Program::new(call);
    let operand = |slot| {
        (slot != SEQUENCE_LENGTHS && call.optional(slot).is_some()).then_some(Register(slot))
    };
    let mut inputs: Vec<_> = (0..call.inputs.len()).map(operand).collect();
    if is_reverse {
        inputs[0] = Some(reversed(&mut program, Register(0), time_axis)?);
    }
    let attributes = vec![
        int("layout", time_axis as i64),
        int(
            "linear_before_reset",
            call.flag("linear_before_reset", false)?.into(),
        ),
    ];
    let output_count = call
        .output_count
        .min(if call.op_type == "LSTM" { 3 } else { 2 });
    let mut outputs =
        program.custom(call.op_type, &inputs, attributes, output_count, tract::plan)?;
    if let Some(sequence) = outputs.first_mut().filter(|_| is_reverse) {
        *sequence = reversed(&mut program, *sequence, time_axis)?;
    }
    let mut plan = program.finish(&outputs)?;
    plan.multiply_adds = multiply_adds;
    Ok(plan)
}

fn reversed(program: &mut Program, input: Register, axis: usize) -> Result<Register> {
    let mut operands = vec![input];
    for start_end_axis_step in [-1, i64::MIN, axis as i64, -1] {
        operands.push(program.vector(&[start_end_axis_step])?);
    }
    program.op("Slice", &operands)
}

/// Returns the multiply-adds.
fn check_shapes(call: &Call, passes: usize, time_axis: usize) -> Result<u64> {
    call.check_same_type((1..8).filter(|&slot| slot != SEQUENCE_LENGTHS))?;
    let (input @ &[_, _, features], &[_, _, hidden]) = (call.shape(0)?, call.shape(2)?) else {
        return Err(invalid!("its input and weights must have 3 axes"));
    };
    require!(
        !input.contains(&0) && hidden > 0,
        "empty sequences are not supported"
    );
    ensure!(
        call.int("hidden_size")?
            .is_none_or(|size| size == hidden as i64),
        "its hidden_size is not that of its weights, {hidden}"
    );
    let (steps, batch) = (input[time_axis], input[1 - time_axis]);
    let rows = hidden
        * match call.op_type {
            "LSTM" => 4,
            "GRU" => 3,
            _ => 1,
        };
    let mut state = [passes, batch, hidden];
    state.swap(0, time_axis);
    let expected: [&[usize]; 7] = [
        &[passes, rows, features],
        &[passes, rows, hidden],
        &[passes, 2 * rows],
        &[batch],
        &state,
        &state,
        &[passes, 3 * hidden],
    ];
    for (slot, shape) in (1..).zip(expected) {
        if let Some(given) = call.optional(slot).filter(|given| given.shape() != shape) {
            return Err(invalid!(
                "its input {slot} is {given} but must have the shape {shape:?}"
            ));
        }
    }
    super::tensor_type(call.data_type(0)?, [steps, batch, passes, rows])?;
    Ok(((steps * batch * passes * rows) as u64).saturating_mul((features + hidden) as u64))
}

fn check_options(call: &Call, passes: usize, steps: usize) -> Result<()> {
    let defaults: &[&str] = match call.op_type {
        "LSTM" => &["Sigmoid", "Tanh", "Tanh"],
        "GRU" => &["Sigmoid", "Tanh"],
        _ => &["Tanh"],
    };
    let given = call.texts("activations")?.unwrap_or_default();
    let mut pairs = given.iter().zip(defaults.repeat(passes));
    require!(
        pairs.all(|(given, default)| given.eq_ignore_ascii_case(default)),
        "only the default activations {defaults:?} are supported"
    );
    require!(
        !call.flag("input_forget", false)?,
        "input_forget is not supported"
    );
    let lengths = call.known_ints(SEQUENCE_LENGTHS).unwrap_or_default();
    require!(
        lengths.iter().all(|&length| length == steps as i64),
        "sequences shorter than the input are not supported"
    );
    Ok(())
}
