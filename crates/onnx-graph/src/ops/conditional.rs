//! `If` with a condition that is known only at run time.

use dtype_bridge::DataType;
use host_tensor::TensorType;

use super::program::{Program, Register};
use super::{Call, Plan, Result, ensure, invalid, list, require};
use crate::spec::{Branch, Spec};

pub(crate) fn check_condition(condition: &TensorType) -> Result<()> {
    ensure!(
        condition.data_type() == DataType::Bool && condition.element_count() == 1,
        "its condition must be one bool, not {condition}"
    );
    Ok(())
}

pub(super) fn plan(call: &Call, branches: &[Branch], depth: usize) -> Result<Plan> {
    check_condition(call.input(0)?)?;
    let [then, otherwise] = branches else {
        return Err(invalid!("it must have two branches"));
    };
    let (then, otherwise) = (branch(call, then, depth)?, branch(call, otherwise, depth)?);
    require!(
        then.outputs == otherwise.outputs,
        "one branch gives {} and the other {}, and every size must be fixed",
        list(&then.outputs),
        list(&otherwise.outputs)
    );
    let is_random = then.is_random || otherwise.is_random;
    let multiply_adds = then.multiply_adds.max(otherwise.multiply_adds);
    let known = call.known(0).map(|condition| condition.int(0) != 0);
    let mut plan = Plan::new(then.outputs.clone(), move || {
        let (then, otherwise) = (then.build()?, otherwise.build()?);
        Ok(Box::new(move |inputs| {
            if known.unwrap_or_else(|| inputs[0][0] != 0) {
                then(inputs)
            } else {
                otherwise(inputs)
            }
        }))
    });
    plan.is_random = is_random;
    plan.multiply_adds = multiply_adds;
    Ok(plan)
}

fn branch(call: &Call, branch: &Branch, depth: usize) -> Result<Plan> {
    let registers = |numbers: &[u64]| -> Vec<_> {
        let register = |&number| Register(usize::try_from(number).unwrap_or(usize::MAX));
        numbers.iter().map(register).collect()
    };
    let mut program = Program::new(call);
    for step in &branch.steps {
        let spec = Spec::from_bytes(step.spec.clone())?;
        program.stored(&spec, &registers(&step.inputs), depth + 1)?;
    }
    program.finish(&registers(&branch.outputs))
}
