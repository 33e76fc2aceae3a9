//! `RotaryEmbedding`.

use super::elements::{Elements, Writer};
use super::program::{Program, Register};
use super::{Call, Plan, Result, ensure, invalid};

const POSITIONS: usize = 3;

pub(super) fn rotary_embedding(call: &Call) -> Result<Plan> {
    call.check_same_type(1..3)?;
    let mut program = Program::new(call);
    let mut inputs = [0, 1, 2].map(Register);
    if call.optional(POSITIONS).is_some() {
        for table in &mut inputs[1..] {
            *table = program.op("Gather", &[*table, Register(POSITIONS)])?;
        }
    }
    let attributes = call.attributes.clone();
    let result = program.custom(call.op_type, &inputs.map(Some), attributes, 1, rotate)?;
    program.finish(&result)
}

/// Takes the cosines and sines of every batch entry and position.
fn rotate(call: &Call) -> Result<Plan> {
    // `repeats` vectors in a row share a position.
    let (batch, heads, length, depth, repeats) =
        match (call.shape(0)?, call.count("num_heads")?.unwrap_or(0)) {
            (&[batch, heads, length, depth], _) => (batch, heads, length, depth, 1),
            (&[batch, length, hidden], heads) if heads > 0 && hidden % heads == 0 => {
                (batch, heads, length, hidden / heads, heads)
            }
            _ => {
                return Err(invalid!(
                    "its input needs 4 axes, or 3 and a num_heads that fits"
                ));
            }
        };
    let rotated = call
        .count("rotary_embedding_dim")?
        .filter(|&size| size > 0)
        .unwrap_or(depth);
    let half = rotated / 2;
    ensure!(
        rotated <= depth && rotated % 2 == 0,
        "it cannot rotate {rotated} of {depth} values"
    );
    ensure!(
        call.shape(1)? == [batch, length, half] && call.shape(2)? == call.shape(1)?,
        "it needs {half} cosines and sines for each of {batch} by {length} positions"
    );
    let interleaved = call.flag("interleaved", false)?;
    Ok(Plan::single(
        call,
        call.input(0)?.clone(),
        move |inputs, output| {
            let [x, cos, sin] =
                [0, 1, 2].map(|slot| Elements::new(output.data_type(), inputs[slot]));
            let value = |i: usize| {
                let (vector, at) = (i / depth, i % depth);
                if at >= rotated {
                    return x.float(i);
                }
                let (pair, is_second, distance) = match interleaved {
                    true => (at / 2, at % 2 == 1, 1),
                    false => (at % half, at >= half, half),
                };
                let position = vector / (heads * length) * length + vector / repeats % length;
                let angle = position * half + pair;
                let partner = if is_second {
                    x.float(i - distance)
                } else {
                    -x.float(i + distance)
                };
                x.float(i) * cos.float(angle) + partner * sin.float(angle)
            };
            Writer::floats(output, (0..output.element_count()).map(value))
        },
    ))
}
