//! Builds `debug.cbor`: a context for each tensor and then for each step, in Poplar's layout.

use serde::Serialize;

use crate::program::Program;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DebugInfo<'a> {
    contexts: Vec<Context<'a>>,
    string_table: Vec<&'a str>,
}

#[derive(Serialize)]
struct Context<'a> {
    id: usize,
    layer: &'static str,
    /// A position in the string table.
    name: usize,
    #[serde(flatten)]
    category: Category<'a>,
}

#[derive(Serialize)]
#[serde(tag = "category", rename_all = "camelCase")]
enum Category<'a> {
    Var { r#type: &'a str, shape: &'a [u64] },
    ComputeSet { api: &'a str },
}

/// Ids count from 1, as Poplar's do.
const FIRST_ID: usize = 1;

pub(super) fn step_context_id(program: &Program, step: usize) -> usize {
    FIRST_ID + program.tensors.len() + step
}

pub(super) fn encode(program: &Program) -> Vec<u8> {
    let tensors = program.tensors.iter().map(|tensor| {
        let category = Category::Var {
            r#type: &tensor.data_type,
            shape: &tensor.shape,
        };
        (tensor.name.as_str(), category)
    });
    let steps = program.steps().map(|(_, step)| {
        let category = Category::ComputeSet { api: &step.op_type };
        (step.name.as_str(), category)
    });
    let entries = tensors.chain(steps).enumerate();
    let entries = entries.map(|(position, (name, category))| {
        let context = Context {
            id: FIRST_ID + position,
            layer: "ipukit",
            name: position,
            category,
        };
        (context, name)
    });
    let (contexts, string_table) = entries.unzip();
    let info = DebugInfo {
        contexts,
        string_table,
    };
    let mut bytes = Vec::new();
    ciborium::into_writer(&info, &mut bytes).expect("plain data serialises into memory");
    bytes
}
