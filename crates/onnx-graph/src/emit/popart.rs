//! The node attributes that steer PopART.

use bytes::Bytes;
use prost::Message;

use super::schema::tag;
use super::wire::{self, Edit, Rope};
use super::{EmitError, Step};
use crate::proto::AttributeKind;

/// The newest version of the default operator set that PopART reads.
pub(super) const NEWEST_OPSET: i64 = 11;

const PRIORITY: &str = "__schedule_priority";
const IPU: &str = "__ipu_number";
const STAGE: &str = "__pipeline_stage";

/// An `AttributeProto` whose value is written even when it is zero.
#[derive(Message)]
struct ScalarAttribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(float, optional, tag = "2")]
    float: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    int: Option<i64>,
    #[prost(enumeration = "AttributeKind", tag = "20")]
    kind: i32,
}

/// Sets the three attributes on a top-level node. A higher `priority` runs earlier.
pub(super) fn annotate(node: &Bytes, priority: usize, step: Step) -> Result<Bytes, EmitError> {
    let mut node = place(node, step, &[PRIORITY, IPU, STAGE])?;
    // PopART reads an INT here as 0.0. The limit on nodes keeps every priority exact as a float.
    let attribute = ScalarAttribute {
        name: PRIORITY.to_owned(),
        float: Some(priority as f32),
        int: None,
        kind: AttributeKind::Float.into(),
    };
    push_attribute(&mut node, &attribute);
    Ok(node.to_bytes())
}

/// Sets the IPU and stage of a node and of the nodes in its subgraphs, because PopART wants an IPU
/// on every op of every graph or on none.
fn place(node: &Bytes, step: Step, replaced: &[&str]) -> Result<Rope, EmitError> {
    let mut node = wire::splice(node, |number, attribute| match number {
        tag::NODE_ATTRIBUTE if wire::has_text(&attribute, tag::ATTRIBUTE_NAME, replaced)? => {
            Ok(Edit::Remove)
        }
        tag::NODE_ATTRIBUTE => place_subgraph(&attribute, step).map(Edit::Replace),
        _ => Ok(Edit::Keep),
    })?;
    for (name, value) in [(IPU, step.ipu), (STAGE, step.stage)] {
        let attribute = ScalarAttribute {
            name: name.to_owned(),
            float: None,
            int: Some(value.into()),
            kind: AttributeKind::Int.into(),
        };
        push_attribute(&mut node, &attribute);
    }
    Ok(node)
}

/// Loading has bounded the depth of this recursion.
fn place_subgraph(attribute: &Bytes, step: Step) -> Result<Rope, EmitError> {
    wire::replace_each(attribute, tag::ATTRIBUTE_GRAPH, |graph| {
        wire::replace_each(graph, tag::GRAPH_NODE, |node| {
            place(node, step, &[IPU, STAGE])
        })
    })
}

fn push_attribute(node: &mut Rope, attribute: &ScalarAttribute) {
    let encoded = Bytes::from(attribute.encode_to_vec());
    node.push_field(tag::NODE_ATTRIBUTE, encoded.into());
}
