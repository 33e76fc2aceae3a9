//! Shapes and kernels from tract, one op at a time. No other module names tract.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use dtype_bridge::DataType;
use host_tensor::TensorType;
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::{AttributeProto, ModelProto, NodeProto};
use tract_onnx::tract_hir::internal::{
    DatumType, InferenceFact, InferenceModel, InferenceModelExt, InferenceOp, InletId,
    IntoRunnable, OutletId, SpecialOps, TValue, TVec, Tensor, TractError, TypedModel,
};
use tract_onnx::{Onnx, onnx};

use super::types::tensor_type;
use super::{Call, OpError, Operand, Plan, Result, Runner, require, unsupported};
use crate::spec::{Attribute, AttributeValue};

/// tract's op builders by name. It is never changed, and too slow to fill for every node.
static FRAMEWORK: LazyLock<Onnx> = LazyLock::new(onnx);

const TYPES: [(DataType, DatumType); 11] = [
    (DataType::Bool, DatumType::Bool),
    (DataType::Uint8, DatumType::U8),
    (DataType::Uint16, DatumType::U16),
    (DataType::Uint32, DatumType::U32),
    (DataType::Uint64, DatumType::U64),
    (DataType::Int8, DatumType::I8),
    (DataType::Int16, DatumType::I16),
    (DataType::Int32, DatumType::I32),
    (DataType::Int64, DatumType::I64),
    (DataType::Float32, DatumType::F32),
    (DataType::Float64, DatumType::F64),
];

impl From<TractError> for OpError {
    fn from(error: TractError) -> Self {
        let cause = error.root_cause().to_string();
        let cause: String = cause.chars().take(200).collect();
        unsupported!("its kernel rejects these inputs ({})", cause.escape_debug())
    }
}

/// Writes the first input, which starts as zeros, from the bytes given for it at run time.
type Fill = Box<dyn Fn(&[u8], &mut [u8]) + Send + Sync>;

pub(super) fn plan(call: &Call) -> Result<Plan> {
    plan_with(call, None)
}

/// For a first input that is derived from the one given, which `fill` writes in place.
pub(super) fn plan_filling(
    call: &Call,
    fill: impl Fn(&[u8], &mut [u8]) + Send + Sync + 'static,
) -> Result<Plan> {
    plan_with(call, Some(Box::new(fill)))
}

fn plan_with(call: &Call, fill: Option<Fill>) -> Result<Plan> {
    let model = typed_model(call, &vec![false; call.inputs.len()])?;
    let outputs = (0..call.output_count).map(|index| output_type(&model, index));
    let outputs: Vec<_> = outputs.collect::<Result<_>>()?;
    let (call, expected) = (call.clone(), outputs.clone());
    Ok(Plan::new(outputs, move || build(call, expected, fill)))
}

fn build(call: Call, outputs: Vec<TensorType>, fill: Option<Fill>) -> Result<Runner> {
    let has_data = |input: &Option<Operand>| input.as_ref().is_none_or(|i| i.data.is_some());
    let mut embedded: Vec<_> = call.inputs.iter().map(has_data).collect();
    // Given only constants, tract would compute the result now and hold it for good.
    if embedded.iter().all(|&embedded| embedded) {
        embedded[0] = false;
    }
    let model = typed_model(&call, &embedded)?.into_optimized()?;
    let runnable = model.into_runnable()?;
    let slots = call.inputs.into_iter().enumerate();
    let fed = slots.filter_map(|(slot, input)| Some((slot, input.filter(|_| !embedded[slot])?)));
    let fed: Vec<_> = fed.collect();
    Ok(Box::new(move |inputs| {
        let value = |(slot, input): &(usize, Operand)| {
            let bytes = input.data.as_deref().unwrap_or(inputs[*slot]);
            let Some(fill) = fill.as_ref().filter(|_| *slot == 0) else {
                return Ok(TValue::from(tensor(&input.ty, bytes)?));
            };
            let mut tensor = Tensor::zero_dt(datum_type(&input.ty)?, input.ty.shape())?;
            fill(bytes, tensor.as_bytes_mut());
            Ok(TValue::from(tensor))
        };
        let values: TVec<_> = fed.iter().map(value).collect::<Result<_>>()?;
        let results = runnable.run(values)?.into_iter();
        results.zip(&outputs).map(output_bytes).collect()
    }))
}

/// A model of one op. The inputs marked `embedded` are its constants, and the others its sources.
fn typed_model(call: &Call, embedded: &[bool]) -> Result<TypedModel> {
    let mut model = InferenceModel::default();
    let mut outlets = Vec::new();
    for (slot, input) in call.inputs.iter().enumerate() {
        let Some(Operand { ty, data }) = input else {
            continue;
        };
        let name = format!("input{slot}");
        outlets.push(match data {
            Some(data) if embedded[slot] => model.add_const(name, Arc::new(tensor(ty, data)?))?,
            _ => model.add_source(name, InferenceFact::dt_shape(datum_type(ty)?, ty.shape()))?,
        });
    }
    let facts = vec![InferenceFact::default(); call.output_count];
    let node = model.add_node("op", inference_op(call)?, facts.into())?;
    for (inlet, outlet) in outlets.into_iter().enumerate() {
        model.add_edge(outlet, InletId::new(node, inlet))?;
    }
    let outputs = (0..call.output_count).map(|index| OutletId::new(node, index));
    model.select_output_outlets(&outputs.collect::<Vec<_>>())?;
    Ok(model.into_typed()?)
}

fn inference_op(call: &Call) -> Result<Box<dyn InferenceOp>> {
    let name = |input: &Option<Operand>| if input.is_some() { "input" } else { "" }.to_owned();
    let node = NodeProto {
        op_type: call.op_type.to_owned(),
        input: call.inputs.iter().map(name).collect(),
        output: vec!["output".to_owned(); call.output_count],
        attribute: call.attributes.iter().filter_map(attribute).collect(),
        ..NodeProto::default()
    };
    let context = ParsingContext {
        onnx_operator_set_version: call.opset,
        framework: &FRAMEWORK,
        model: &ModelProto::default(),
        parent_graphs: Vec::new(),
        model_dir: None,
        template: InferenceModel::default(),
    };
    let builder = FRAMEWORK.op_register.0.get(call.op_type);
    let builder = builder.ok_or_else(|| super::no_such_op(call.op_type))?;
    Ok(builder(&context, &node)?.0)
}

/// No op that goes to tract has a tensor attribute.
fn attribute(attribute: &Attribute) -> Option<AttributeProto> {
    let mut proto = AttributeProto {
        name: attribute.name.clone(),
        ..AttributeProto::default()
    };
    let kind = match attribute.value.clone()? {
        AttributeValue::Int(value) => {
            proto.i = value;
            AttributeType::Int
        }
        AttributeValue::Float(value) => {
            proto.f = value;
            AttributeType::Float
        }
        AttributeValue::Text(value) => {
            proto.s = value.into_bytes();
            AttributeType::String
        }
        AttributeValue::Ints(list) => {
            proto.ints = list.values;
            AttributeType::Ints
        }
        AttributeValue::Floats(list) => {
            proto.floats = list.values;
            AttributeType::Floats
        }
        AttributeValue::Texts(list) => {
            proto.strings = list.values.into_iter().map(String::into_bytes).collect();
            AttributeType::Strings
        }
        AttributeValue::Tensor(_) => return None,
    };
    proto.r#type = kind.into();
    Some(proto)
}

fn datum_type(ty: &TensorType) -> Result<DatumType> {
    let found = TYPES.iter().find(|(ours, _)| *ours == ty.data_type());
    let datum_type = found.map(|(_, theirs)| *theirs);
    datum_type.ok_or_else(|| unsupported!("it cannot compute in {}", ty.data_type()))
}

fn output_type(model: &TypedModel, index: usize) -> Result<TensorType> {
    let fact = model.output_fact(index)?;
    let datum_type = fact.datum_type.unquantized();
    let found = TYPES.iter().find(|(_, theirs)| *theirs == datum_type);
    match (found, fact.shape.as_concrete()) {
        (Some((data_type, _)), Some(shape)) => tensor_type(*data_type, shape),
        _ => Err(unsupported!("its output has no fixed type and size")),
    }
}

fn tensor(ty: &TensorType, bytes: &[u8]) -> Result<Tensor> {
    let mut tensor = Tensor::zero_dt(datum_type(ty)?, ty.shape())?;
    if ty.data_type() == DataType::Bool {
        // Any other byte than 0 or 1 in a `bool` is undefined behaviour.
        for (flag, byte) in tensor.as_bytes_mut().iter_mut().zip(bytes) {
            *flag = u8::from(*byte != 0);
        }
    } else if !bytes.is_empty() {
        tensor.as_bytes_mut().copy_from_slice(bytes);
    }
    Ok(tensor)
}

fn output_bytes((value, expected): (TValue, &TensorType)) -> Result<Bytes> {
    require!(
        value.shape() == expected.shape()
            && value.datum_type().unquantized() == datum_type(expected)?,
        "its kernel did not give the planned {expected}"
    );
    if expected.byte_len() == 0 {
        return Ok(Bytes::new());
    }
    Ok(Bytes::from_owner(Output(value)))
}

/// Lends a result's memory out, which saves copying it.
struct Output(TValue);

impl AsRef<[u8]> for Output {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}
