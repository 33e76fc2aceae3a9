//! Nodes that hold other nodes: calls of model-local functions, and `If`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::draft::needed_nodes;
use super::node::{Failure, Site, wanted_outputs};
use super::scope::{Binding, Scope};
use super::{Importer, known_values};
use crate::ops::{self, OpError};
use crate::proto::{self, FunctionProto};
use crate::spec::{self, Slot, Source, Spec};
use crate::{Node, ValueId};

const THEN: &str = "then_branch";
const ELSE: &str = "else_branch";

/// A branch of an `If` whose condition is known only at run time.
struct Branch {
    nodes: Vec<Node>,
    outputs: Vec<ValueId>,
}

impl<'m> Importer<'m> {
    /// Inlines a call of `function`.
    pub(super) fn call(
        &mut self,
        function: &'m FunctionProto,
        site: &Site<'_, 'm>,
    ) -> Result<Vec<Binding>, Failure> {
        if site.inputs.len() > function.input.len()
            || site.node.output.len() > function.output.len()
        {
            return Err(ops::invalid!("it has more inputs or outputs than its function").into());
        }
        let defaults = function.attribute_proto.iter().map(|a| (&*a.name, a));
        let mut scope = Scope {
            arguments: Rc::new(defaults.chain(site.attributes.clone()).collect()),
            prefix: format!("{}/", site.unique_name()),
            opset: proto::default_opset(&function.opset_import).unwrap_or(site.scope.opset),
            depth: site.scope.depth + 1,
            ..Scope::default()
        };
        let entries = function.input.len() + function.value_info.len() + scope.arguments.len();
        self.draft.spend(entries * size_of::<(&str, Binding)>())?;
        scope.declare(&function.value_info);
        for (index, name) in function.input.iter().enumerate() {
            let input = site.inputs.get(index).cloned();
            scope.define(name, input.unwrap_or(Binding::Omitted))?;
        }
        let mut outputs = Vec::new();
        for (inner, outer) in function.output.iter().zip(&site.node.output) {
            outputs.push(if outer.is_empty() { "" } else { inner.as_str() });
            if let Some(info) = site.scope.declared.get(outer.as_str()) {
                scope.declared.insert(inner, info);
            }
        }
        let first_new = self.draft.values.len();
        let results = self.body(&function.node, &outputs, scope)?;
        self.adopt(site, &results, first_new);
        Ok(results)
    }

    /// Inlines the branch that a constant condition selects, or makes one step of both.
    pub(super) fn conditional(&mut self, site: &Site<'_, 'm>) -> Result<Vec<Binding>, Failure> {
        let inputs = site.input_values();
        if let Err(Failure::UnknownInput) = inputs {
            // Only to list their unsupported nodes. A branch that is never taken may be invalid.
            let _ = [THEN, ELSE].map(|name| self.run_time_branch(site, name));
        }
        let [Some(condition)] = inputs?[..] else {
            return Err(ops::invalid!("it must have one input").into());
        };
        ops::check_condition(self.draft.tensor_type(condition))?;
        if !self.draft.facts[condition.0].is_shape_like {
            return self.run_time_conditional(site, condition);
        }
        let holds = self.draft.evaluate(condition)?[0] != 0;
        let first_new = self.draft.values.len();
        let results = self.inline_branch(site, if holds { THEN } else { ELSE })?;
        self.adopt(site, &results, first_new);
        Ok(results)
    }

    fn inline_branch(&mut self, site: &Site<'_, 'm>, name: &str) -> Result<Vec<Binding>, Failure> {
        // Not `site.attributes`: a graph passed to a function would capture the wrong scope here.
        let attribute = site.node.attribute.iter().find(|a| a.name == name);
        let graph = attribute.and_then(|attribute| attribute.g.as_deref());
        let graph = graph.ok_or_else(|| ops::invalid!("it has no {name} of its own"))?;
        if graph.output.len() != site.node.output.len() || !graph.input.is_empty() {
            return Err(ops::invalid!("its {name} has inputs, or other outputs than it").into());
        }
        let scope = Scope {
            outer: Some(site.scope),
            arguments: Rc::clone(&site.scope.arguments),
            prefix: format!("{}/{name}/", site.unique_name()),
            opset: site.scope.opset,
            depth: site.scope.depth + 1,
            ..Scope::default()
        };
        Ok(self.graph(graph, scope)?)
    }

    /// Gives the results that an inlined body made the names of the node that it replaces.
    fn adopt(&mut self, site: &Site, results: &[Binding], first_new: usize) {
        for (name, result) in site.node.output.iter().zip(results) {
            if let Binding::Value(id) = result
                && id.0 >= first_new
                && !name.is_empty()
            {
                self.draft.values[id.0].name = site.scope.qualified(name);
            }
        }
    }

    fn run_time_conditional(
        &mut self,
        site: &Site<'_, 'm>,
        condition: ValueId,
    ) -> Result<Vec<Binding>, Failure> {
        // Both are imported first, so that the unsupported nodes of both are listed.
        let [then, otherwise] = [THEN, ELSE].map(|name| self.run_time_branch(site, name));
        let branches = [then?, otherwise?];
        let captures: BTreeSet<_> = branches.iter().flat_map(Branch::captures).collect();
        let others = captures.into_iter().filter(|id| *id != condition);
        let inputs: Vec<_> = std::iter::once(condition).chain(others).collect();

        let mut spec = Spec::new("If", site.scope.opset);
        let source = Some(Source::RunTime(()));
        spec.inputs = vec![Slot { source }; inputs.len()];
        spec.outputs = wanted_outputs(site);
        for branch in &branches {
            spec.branches.push(branch.encode(&inputs)?);
        }
        self.step(site, &spec, inputs)
    }

    fn run_time_branch(&mut self, site: &Site<'_, 'm>, name: &str) -> Result<Branch, Failure> {
        let first_node = self.draft.nodes.len();
        let results = self.inline_branch(site, name);
        let nodes = self.draft.nodes.split_off(first_node);
        let results = results?;
        let unusable = results.iter().find_map(|result| match result {
            Binding::Unusable(reason) => Some(ops::unsupported!("{reason}").into()),
            _ => None,
        });
        let outputs = known_values(&results).ok_or(unusable.unwrap_or(Failure::UnknownInput))?;
        let nodes = needed_nodes(nodes, &mut outputs.iter().copied().collect());
        Ok(Branch { nodes, outputs })
    }
}

impl Branch {
    /// What it reads without computing it. Its own weights are among these, so that they are
    /// counted and loaded like any others.
    fn captures(&self) -> Vec<ValueId> {
        let computed: HashSet<_> = self.nodes.iter().flat_map(|node| &node.outputs).collect();
        let read = self.nodes.iter().flat_map(|node| &node.inputs);
        let read = read.chain(&self.outputs);
        read.filter(|id| !computed.contains(id)).copied().collect()
    }

    fn encode(&self, inputs: &[ValueId]) -> Result<spec::Branch, OpError> {
        let computed = self.nodes.iter().flat_map(|node| &node.outputs);
        let registers: HashMap<_, u64> = inputs.iter().chain(computed).zip(0..).collect();
        let registers = |ids: &[ValueId]| ids.iter().map(|id| registers[id]).collect();
        let step = |node: &Node| match node.kernel_spec() {
            Ok(spec) => Ok(spec::Step {
                spec,
                inputs: registers(&node.inputs),
            }),
            Err(inner) => Err(ops::unsupported!("a branch holds {inner}")),
        };
        Ok(spec::Branch {
            steps: self.nodes.iter().map(step).collect::<Result<_, _>>()?,
            outputs: registers(&self.outputs),
        })
    }
}
