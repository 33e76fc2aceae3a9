//! One simulated IPU: its kernels, its arena and, on sim, its shadow memory.

use ipu_executable::{Action, Executable, Plan, Step, TensorId};

use super::arena::Arena;
use super::error::describe;
use super::shadow::Shadow;
use super::step::KernelStep;
use super::{EngineError, MemoryChecks};

/// Its methods take the plan that it was loaded from.
pub(super) struct LoadedStage {
    /// Views move no bytes, so they are left out.
    steps: Vec<KernelStep>,
    memory: Memory,
}

struct Memory {
    ipu: usize,
    arena: Arena,
    shadow: Option<Shadow>,
}

impl LoadedStage {
    pub(super) fn load(
        executable: &Executable,
        ipu: usize,
        checks: MemoryChecks,
    ) -> Result<Self, EngineError> {
        let memory = Memory {
            ipu,
            arena: Arena::new(executable.plan(), ipu)?,
            shadow: (checks == MemoryChecks::Shadow).then(Shadow::default),
        };
        let mut steps = Vec::new();
        for (position, step) in executable.plan().stages[ipu].steps.iter().enumerate() {
            if let Action::Kernel(spec) = &step.action {
                let loaded = KernelStep::load(executable, position, step, spec);
                steps.push(loaded.map_err(|error| EngineError::kernel(step, error))?);
            }
        }
        Ok(Self { steps, memory })
    }

    /// Forgets the last run, so that what it left behind cannot pass for this run's values.
    pub(super) fn begin_run(&mut self) {
        if let Some(shadow) = &mut self.memory.shadow {
            *shadow = Shadow::default();
        }
    }

    /// Copies an activation in, before the first step.
    pub(super) fn receive(&mut self, tensor: TensorId, bytes: &[u8]) {
        self.memory.write(tensor, bytes);
    }

    /// An activation's bytes, for `reader` to copy out after the last step.
    pub(super) fn send(
        &self,
        plan: &Plan,
        tensor: TensorId,
        reader: &str,
    ) -> Result<&[u8], EngineError> {
        let last = plan.stages[self.memory.ipu].steps.len().saturating_sub(1);
        self.memory
            .check_read(plan, tensor, last, || reader.into())?;
        Ok(self.memory.arena.bytes(tensor))
    }

    pub(super) fn run(&mut self, plan: &Plan) -> Result<(), EngineError> {
        let _span = tracing::debug_span!("stage", ipu = self.memory.ipu).entered();
        let planned = &plan.stages[self.memory.ipu].steps;
        for loaded in &self.steps {
            self.memory
                .run_step(plan, &planned[loaded.position], loaded)?;
        }
        Ok(())
    }
}

impl Memory {
    fn run_step(
        &mut self,
        plan: &Plan,
        step: &Step,
        loaded: &KernelStep,
    ) -> Result<(), EngineError> {
        let _span = tracing::trace_span!("step", name = ?step.name, op = ?step.op_type).entered();
        for input in loaded.activations() {
            self.check_read(plan, input, loaded.position, || describe(step))?;
        }

        let results = loaded
            .compute(&self.arena)
            .map_err(|error| EngineError::kernel(step, error))?;
        let planned_sizes = step
            .outputs
            .iter()
            .map(|&output| self.arena.bytes(output).len());
        if !planned_sizes.eq(results.iter().map(|bytes| bytes.len())) {
            return Err(EngineError::ResultSize {
                step: describe(step),
            });
        }
        for (&output, bytes) in step.outputs.iter().zip(&results) {
            self.write(output, bytes);
        }
        self.check_inputs_survived(plan, step, loaded)
    }

    /// A kernel here has read all its inputs before it writes, but one on a chip has not. So an
    /// output may land on an input only where the plan says so, by giving both the same buffer.
    fn check_inputs_survived(
        &self,
        plan: &Plan,
        step: &Step,
        loaded: &KernelStep,
    ) -> Result<(), EngineError> {
        if self.shadow.is_none() {
            return Ok(());
        }
        let buffer_of = |tensor| self.arena.place(tensor).buffer;
        let is_reused = |input| {
            step.outputs
                .iter()
                .any(|&output| buffer_of(output) == buffer_of(input))
        };
        let mut kept = loaded.activations().filter(|&input| !is_reused(input));
        kept.try_for_each(|input| self.check_read(plan, input, loaded.position, || describe(step)))
    }

    fn check_read(
        &self,
        plan: &Plan,
        tensor: TensorId,
        position: usize,
        reader: impl Fn() -> String,
    ) -> Result<(), EngineError> {
        let shadow = self.shadow.as_ref();
        match shadow
            .and_then(|shadow| shadow.fault(plan, tensor, self.arena.place(tensor), position))
        {
            None => Ok(()),
            Some(fault) => Err(EngineError::BadRead {
                ipu: self.ipu,
                reader: reader(),
                tensor: plan.tensor(tensor).name.clone(),
                fault,
            }),
        }
    }

    fn write(&mut self, tensor: TensorId, bytes: &[u8]) {
        self.arena.bytes_mut(tensor).copy_from_slice(bytes);
        if let Some(shadow) = &mut self.shadow {
            shadow.record_write(tensor, self.arena.place(tensor));
        }
    }
}
