//! What one call asks of the scheduler.

use crate::{OpId, Options};

/// How good an order has to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quality {
    /// The best order that the search finds for priorities, ties, memory and names.
    #[default]
    Optimal,
    /// Any order that obeys the hard rules, with no search.
    AnyValid,
}

/// The settings of one call. They do not change the graph.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    pub(super) constraints: Vec<(OpId, OpId)>,
    pub(super) quality: Quality,
    pub(super) respect_execution_phases: bool,
    pub(super) options: Options,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            constraints: Vec::new(),
            quality: Quality::default(),
            respect_execution_phases: true,
            options: Options::default(),
        }
    }
}

impl Request {
    /// Adds constraints, each a pair `(before, after)`, that hold for this call only.
    pub fn with_constraints(mut self, pairs: impl IntoIterator<Item = (OpId, OpId)>) -> Self {
        self.constraints.extend(pairs);
        self
    }

    /// Sets how good the order has to be. The default is [`Quality::Optimal`].
    pub fn with_quality(self, quality: Quality) -> Self {
        Self { quality, ..self }
    }

    /// Sets whether execution phases are a hard rule, as by default, or only the first priority.
    pub fn with_execution_phases_respected(mut self, respected: bool) -> Self {
        self.respect_execution_phases = respected;
        self
    }

    /// Sets the objective, tie-breaker, limits and other options of the search.
    pub fn with_options(self, options: Options) -> Self {
        Self { options, ..self }
    }
}
