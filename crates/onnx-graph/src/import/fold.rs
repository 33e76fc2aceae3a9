//! Evaluates, during import, the small values that shapes depend on.

use bytes::Bytes;
use host_tensor::TensorType;

use super::draft::{Draft, SHAPE_LIKE_ELEMENTS};
use super::node::Failure;
use crate::constant::Constant;
use crate::limits::MAX_FOLDED_ELEMENTS;
use crate::ops::{self, OpError};
use crate::{ImportError, Kernel, KernelError, KernelInput, Node, ValueId, ValueKind};

impl Draft {
    /// Adds a node, or constants in its place if it only does shape arithmetic.
    pub(super) fn fold_or_add(
        &mut self,
        node: Node,
        outputs: Vec<(String, TensorType)>,
    ) -> Result<Vec<ValueId>, Failure> {
        let types: Vec<_> = outputs.iter().map(|(_, ty)| ty.clone()).collect();
        let Some(constants) = self.fold(&node, &types)? else {
            return Ok(self.add_node(node, outputs)?);
        };
        let add = |((name, ty), data)| Ok(self.add_constant(name, ty, data, true)?);
        outputs.into_iter().zip(constants).map(add).collect()
    }

    fn fold(&self, node: &Node, outputs: &[TensorType]) -> Result<Option<Vec<Constant>>, Failure> {
        let (Ok(spec), false) = (&node.spec, node.is_random) else {
            return Ok(None);
        };
        let is_small = |ty: &TensorType| ty.element_count() <= SHAPE_LIKE_ELEMENTS;
        if !outputs.iter().all(is_small) {
            // The likes of ConstantOfShape and Range: a weight that is made on demand.
            let is_generator = node.inputs.is_empty() && outputs.len() == 1;
            return Ok(is_generator.then(|| vec![Constant::Generated(spec.clone())]));
        }
        if !node.inputs.iter().all(|id| self.facts[id.0].is_shape_like) {
            return Ok(None);
        }
        let inputs = node.inputs.iter().map(|id| self.values[id.0].data());
        let constants = match inputs.collect() {
            Ok(inputs) => {
                let results = self.run(spec, &node.inputs, inputs, outputs)?;
                results.into_iter().map(Constant::Inline).collect()
            }
            // Still folded, so that the graph does not depend on the weight file.
            Err(error) => vec![Constant::Unavailable(error); outputs.len()],
        };
        Ok(Some(constants))
    }

    /// The elements of a value that is needed at compile time. Nodes that compute it from
    /// constants are run, and stay in the graph only if something else reads their results.
    pub(super) fn evaluate(&mut self, target: ValueId) -> Result<Bytes, Failure> {
        let mut pending = vec![target];
        while let Some(&id) = pending.last() {
            if self.facts[id.0].evaluated.is_none() {
                let missing = self.try_evaluate(id)?;
                if !missing.is_empty() {
                    pending.extend(missing);
                    continue;
                }
            }
            pending.pop();
        }
        Ok(self.facts[target.0].evaluated.clone().unwrap_or_default())
    }

    /// Evaluates `id`, or returns the values to evaluate first.
    fn try_evaluate(&mut self, id: ValueId) -> Result<Vec<ValueId>, Failure> {
        self.check_foldable(id)?;
        let Some(producer) = self.facts[id.0].producer else {
            let data = self.values[id.0].data().map_err(ImportError::ShapeData)?;
            self.remember(id, data)?;
            return Ok(Vec::new());
        };
        let node = self.nodes[producer].clone();
        let evaluated = |id: &ValueId| self.facts[id.0].evaluated.clone();
        let Some(inputs) = node.inputs.iter().map(evaluated).collect() else {
            return Ok(node.inputs);
        };
        let (Ok(spec), false) = (&node.spec, node.is_random) else {
            let reason =
                ops::unsupported!("it needs the result of {:?} at compile time", node.name);
            return Err(reason.into());
        };
        for &output in &node.outputs {
            self.check_foldable(output)?;
        }
        let outputs = self.tensor_types(&node.outputs);
        let results = self.run(spec, &node.inputs, inputs, &outputs)?;
        for (output, data) in node.outputs.into_iter().zip(results) {
            self.remember(output, data)?;
        }
        Ok(Vec::new())
    }

    fn remember(&mut self, id: ValueId, data: Bytes) -> Result<(), ImportError> {
        self.spend(data.len())?;
        self.facts[id.0].evaluated = Some(data);
        Ok(())
    }

    fn check_foldable(&self, id: ValueId) -> Result<(), OpError> {
        let value = &self.values[id.0];
        ops::require!(
            value.kind != ValueKind::Input
                && value.tensor_type.element_count() <= MAX_FOLDED_ELEMENTS,
            "it needs {:?} at compile time, where only constants of up to {MAX_FOLDED_ELEMENTS} \
             elements are evaluated",
            value.name
        );
        Ok(())
    }

    fn run(
        &self,
        spec: &[u8],
        ids: &[ValueId],
        data: Vec<Bytes>,
        outputs: &[TensorType],
    ) -> Result<Vec<Bytes>, OpError> {
        let types = self.tensor_types(ids).into_iter();
        let inputs: Vec<_> = types.map(KernelInput::activation).collect();
        let slices: Vec<&[u8]> = data.iter().map(|bytes| &**bytes).collect();
        let results = Kernel::new(spec, &inputs, outputs).and_then(|kernel| kernel.run(&slices));
        results.map_err(|error| match error {
            KernelError::Run { .. } => OpError::Invalid(error.to_string()),
            _ => OpError::Unsupported(error.to_string()),
        })
    }
}
