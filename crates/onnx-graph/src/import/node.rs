//! Imports one node: its spec, its output types, and what happens when it has neither.

use bytes::Bytes;
use host_tensor::TensorType;

use super::Importer;
use super::scope::{Attributes, Binding, Scope};
use crate::limits::MAX_OPSET;
use crate::ops::{self, Op, OpError, Operand, Role};
use crate::proto::{self, NodeProto};
use crate::spec::{Attribute, AttributeValue, Literal, Slot, Source, Spec};
use crate::{Effect, ImportError, Node, UnsupportedNode, ValueId};

/// A node of the file, with its names resolved.
pub(super) struct Site<'s, 'm> {
    pub node: &'m NodeProto,
    pub scope: &'s Scope<'s, 'm>,
    pub inputs: Vec<Binding>,
    pub attributes: Attributes<'m>,
}

/// Why a node does not simply become a step.
pub(super) enum Failure {
    Op(OpError),
    /// It needs these model inputs at compile time.
    NeedsConstant(Vec<String>),
    /// An input has no shape, for a reason that is already recorded.
    UnknownInput,
    Fatal(ImportError),
}

impl From<OpError> for Failure {
    fn from(error: OpError) -> Self {
        Self::Op(error)
    }
}

impl From<ImportError> for Failure {
    fn from(error: ImportError) -> Self {
        Self::Fatal(error)
    }
}

/// What planning a spec for some input types has shown.
#[derive(Clone)]
pub(super) struct Inferred {
    outputs: Vec<TensorType>,
    effect: Effect,
    is_random: bool,
    multiply_adds: u64,
}

impl<'m> Importer<'m> {
    /// Returns what each of the node's outputs stands for.
    pub(super) fn node(
        &mut self,
        node: &'m NodeProto,
        scope: &Scope<'_, 'm>,
    ) -> Result<Vec<Binding>, ImportError> {
        let inputs = node.input.iter().map(|name| scope.lookup(name));
        let site = Site {
            node,
            scope,
            inputs: inputs.collect::<Result<_, _>>()?,
            attributes: scope.attributes(node),
        };
        let names = node.input.len() + node.output.len() + node.attribute.len();
        let name_bytes = scope.prefix.len() + node.label().len() + node.op_type.len();
        self.draft.spend(name_bytes + names * size_of::<Slot>())?;
        match self.dispatch(&site) {
            Ok(outputs) => Ok(outputs),
            Err(Failure::Fatal(error)) => Err(error),
            Err(Failure::UnknownInput) => Ok(vec![Binding::Unknown; node.output.len()]),
            Err(Failure::Op(OpError::Invalid(reason))) => Err(ImportError::InvalidNode {
                node: site.name(),
                op_type: node.op_type.clone(),
                reason,
            }),
            Err(Failure::Op(OpError::Unsupported(reason))) => {
                self.unsupported_node(&site, site.unsupported(reason))
            }
            Err(Failure::NeedsConstant(inputs)) => {
                let mut node = site.unsupported(format!(
                    "it needs a value at compile time that depends on the inputs {inputs:?}; \
                     make those constants"
                ));
                node.needs_constant = inputs;
                self.unsupported_node(&site, node)
            }
        }
    }

    fn dispatch(&mut self, site: &Site<'_, 'm>) -> Result<Vec<Binding>, Failure> {
        let node = site.node;
        let key = [&*node.domain, &*node.op_type, &*node.overload];
        let is_standard = proto::is_default_domain(&node.domain);
        let standard_op = ops::find(&node.op_type).filter(|_| is_standard);
        match (standard_op, self.functions.get(&key)) {
            (Some(op), _) if op.name == "Constant" => Ok(vec![self.constant(site)?]),
            (Some(op), _) if op.name == "If" => self.conditional(site),
            (Some(op), _) => self.standard(op, site),
            (None, Some(function)) => self.call(function, site),
            (None, None) if is_standard => Err(ops::no_such_op(&node.op_type).into()),
            (None, None) => {
                let domain = &node.domain;
                Err(ops::unsupported!("ops of the domain {domain:?} are not supported").into())
            }
        }
    }

    fn standard(&mut self, op: &Op, site: &Site) -> Result<Vec<Binding>, Failure> {
        op.check_version_and_attributes(site.scope.opset, site.attributes.keys().copied())?;
        let mut spec = Spec::new(op.name, site.scope.opset);
        spec.attributes = self.attributes(site)?;
        spec.outputs = wanted_outputs(site);
        if op.takes_attribute("seed") && !site.attributes.contains_key("seed") {
            let seed = AttributeValue::Float(site.default_seed());
            spec.attributes.push(Attribute::new("seed", seed));
            spec.attributes.sort_by(|a, b| a.name.cmp(&b.name));
        }
        let inputs = site.input_values()?;
        self.check_constant(op, &inputs)?;
        let mut run_time = Vec::new();
        for (index, input) in inputs.into_iter().enumerate() {
            let source = input.map(|id| self.source(op.role(index), id, &mut run_time));
            let source = source.transpose()?;
            spec.inputs.push(Slot { source });
        }
        self.step(site, &spec, run_time)
    }

    /// Names every model input that keeps a compile-time input from being known.
    fn check_constant(&self, op: &Op, inputs: &[Option<ValueId>]) -> Result<(), Failure> {
        let slots = inputs.iter().enumerate();
        let needed = slots.filter(|(index, _)| op.role(*index) == Role::CompileTime);
        let varying = needed.filter_map(|(_, id)| self.draft.facts[(*id)?.0].varies_with);
        let name = |id: ValueId| self.draft.values[id.0].name.clone();
        let mut names: Vec<_> = varying.map(name).collect();
        names.sort();
        names.dedup();
        if names.is_empty() {
            Ok(())
        } else {
            Err(Failure::NeedsConstant(names))
        }
    }

    fn source(
        &mut self,
        role: Role,
        id: ValueId,
        run_time: &mut Vec<ValueId>,
    ) -> Result<Source, Failure> {
        Ok(match role {
            Role::RunTime => {
                run_time.push(id);
                Source::RunTime(())
            }
            Role::CompileTime => {
                let data = self.draft.evaluate(id)?;
                Source::Known(Literal::new(self.draft.tensor_type(id), data))
            }
            Role::TypeOnly => {
                Source::TypeOnly(Literal::new(self.draft.tensor_type(id), Bytes::new()))
            }
        })
    }

    /// Adds the step that runs `spec` on `inputs`, or folds it.
    pub(super) fn step(
        &mut self,
        site: &Site,
        spec: &Spec,
        inputs: Vec<ValueId>,
    ) -> Result<Vec<Binding>, Failure> {
        let bytes = spec.to_bytes()?;
        self.draft.spend(bytes.len())?;
        let inferred = self.infer(spec, bytes.clone(), &inputs)?;
        let mut node = self.bare_node(site, inputs, Ok(bytes));
        node.effect = inferred.effect;
        node.is_random = inferred.is_random;
        node.multiply_adds = inferred.multiply_adds;
        if spec.opset > MAX_OPSET {
            // Shapes rarely change with the opset, so the model can still be planned.
            let unsupported = site.unsupported(ops::opset_too_new(spec.opset).to_string());
            node.spec = Err(Box::new(unsupported));
        }
        let names = site.output_names(&spec.outputs);
        let outputs = names.zip(inferred.outputs).collect();
        let ids = self.draft.fold_or_add(node, outputs)?;
        Ok(bindings(&spec.outputs, ids))
    }

    fn infer(
        &mut self,
        spec: &Spec,
        bytes: Bytes,
        inputs: &[ValueId],
    ) -> Result<Inferred, OpError> {
        let key = (bytes, self.draft.tensor_types(inputs));
        if let Some(inferred) = self.inferred.get(&key) {
            return Ok(inferred.clone());
        }
        let operands = key.1.iter().map(|ty| Operand::new(ty.clone(), None));
        let plan = ops::plan_spec(spec, operands.collect::<Result<_, _>>()?, 0)?;
        let inferred = Inferred {
            outputs: plan.outputs,
            effect: plan.effect,
            is_random: plan.is_random,
            multiply_adds: plan.multiply_adds,
        };
        self.inferred.insert(key, inferred.clone());
        Ok(inferred)
    }

    /// Records a node that cannot run, and keeps it as a step if the file gives its shapes.
    fn unsupported_node(
        &mut self,
        site: &Site,
        unsupported: UnsupportedNode,
    ) -> Result<Vec<Binding>, ImportError> {
        self.draft.spend(2 * unsupported.reason.len())?;
        self.unsupported.push(unsupported.clone());
        let names = site.node.output.iter();
        let declared = |name: &String| site.scope.declared_type(name, &self.sizes.by_name);
        // An output that nothing reads need not have a shape.
        let is_kept =
            |name: &String| site.scope.read_names.contains(&**name) || declared(name).is_some();
        let kept: Vec<bool> = names.clone().map(is_kept).collect();
        let types: Option<Vec<_>> = names.filter(|name| is_kept(name)).map(declared).collect();
        let (Some(types), Some(inputs)) = (types, site.values_read()?) else {
            return Ok(vec![Binding::Unknown; kept.len()]);
        };
        let mut node = self.bare_node(site, inputs, Err(Box::new(unsupported)));
        node.is_random = ops::may_be_random(&site.node.op_type);
        let outputs = site.output_names(&kept).zip(types).collect();
        Ok(bindings(&kept, self.draft.add_node(node, outputs)?))
    }

    fn bare_node(
        &self,
        site: &Site,
        inputs: Vec<ValueId>,
        spec: Result<Bytes, Box<UnsupportedNode>>,
    ) -> Node {
        Node {
            name: site.name(),
            op_type: site.node.op_type.clone(),
            inputs,
            outputs: Vec::new(),
            source_index: self.source_index,
            effect: Effect::Other,
            is_random: false,
            multiply_adds: 0,
            spec,
        }
    }
}

impl Site<'_, '_> {
    fn name(&self) -> String {
        self.scope.qualified(self.node.label())
    }

    /// The name of the first output, which unlike that of the node is unique.
    pub(super) fn unique_name(&self) -> String {
        let mut names = self.node.output.iter();
        let name = names.find(|name| !name.is_empty());
        self.scope.qualified(name.map_or("", String::as_str))
    }

    /// A seed that differs between nodes and survives reordering the file.
    fn default_seed(&self) -> f32 {
        let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let fnv1a = self.unique_name().bytes().fold(0x811c_9dc5, mix);
        // Folded to the 24 bits that a float holds exactly.
        ((fnv1a >> 24) ^ (fnv1a & 0xff_ffff)) as f32
    }

    fn unsupported(&self, reason: String) -> UnsupportedNode {
        UnsupportedNode {
            name: self.name(),
            op_type: self.node.op_type.clone(),
            reason,
            needs_constant: Vec::new(),
        }
    }

    fn output_names(&self, wanted: &[bool]) -> impl Iterator<Item = String> {
        let names = self.node.output.iter().zip(wanted);
        let names = names.filter(|(_, wanted)| **wanted);
        names.map(|(name, _)| self.scope.qualified(name))
    }

    /// The value in each input slot.
    pub(super) fn input_values(&self) -> Result<Vec<Option<ValueId>>, Failure> {
        let value = |binding: &Binding| match binding {
            Binding::Value(id) => Ok(Some(*id)),
            Binding::Omitted => Ok(None),
            Binding::Unknown => Err(Failure::UnknownInput),
            Binding::Unusable(reason) => Err(ops::unsupported!("{reason}").into()),
        };
        self.inputs.iter().map(value).collect()
    }

    /// The inputs and captures, if all have shapes.
    fn values_read(&self) -> Result<Option<Vec<ValueId>>, ImportError> {
        let names = super::order::names_read(self.node).into_iter();
        let bindings = names.map(|name| self.scope.lookup(name));
        let mut bindings: Vec<_> = bindings.collect::<Result<_, _>>()?;
        bindings.retain(|binding| !matches!(binding, Binding::Omitted));
        Ok(super::known_values(&bindings))
    }
}

/// For each output up to the last that has a name, whether it has one.
pub(super) fn wanted_outputs(site: &Site) -> Vec<bool> {
    // Exporters name Dropout's mask though nothing reads it. Without it the node is a view.
    let is_dropout = site.node.op_type == "Dropout";
    let is_wanted = |name: &String| {
        !name.is_empty() && (!is_dropout || site.scope.read_names.contains(name.as_str()))
    };
    let mut wanted: Vec<bool> = site.node.output.iter().map(is_wanted).collect();
    while wanted.last() == Some(&false) {
        wanted.pop();
    }
    wanted
}

fn bindings(wanted: &[bool], ids: Vec<ValueId>) -> Vec<Binding> {
    let mut ids = ids.into_iter();
    let next = |wanted: &bool| {
        let id = wanted.then(|| ids.next()).flatten();
        id.map_or(Binding::Omitted, Binding::Value)
    };
    wanted.iter().map(next).collect()
}
