//! Schedules annotated graphs, and remembers the results.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::cache::{Cache, Key};
use super::{AnnotatedGraph, Quality, Request, SchedulerError};
use crate::{Graph, GraphError, OpId, Options, StopReason, check, schedule};

const DEFAULT_CACHE_BYTES: usize = 64 << 20;

/// A valid order of an [`AnnotatedGraph`]. Clones share the order.
#[derive(Clone, Debug)]
pub struct AnnotatedSchedule {
    order: Arc<[OpId]>,
    peak_bytes: u64,
    peak_lower_bound: Option<u64>,
    source: Source,
}

/// Where an [`AnnotatedSchedule`] came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// This call searched, and ended for this reason.
    Search(StopReason),
    /// This call sorted the ops, as [`Quality::AnyValid`] asks.
    Sort,
    /// An earlier call searched the same graph with the same settings.
    Cache,
    /// The graph is finalized.
    Finalized,
}

impl AnnotatedSchedule {
    /// Every op once, in the order to run them.
    pub fn order(&self) -> &[OpId] {
        &self.order
    }

    /// The most bytes of tensors live at one step, without variables (exact).
    pub fn peak_bytes(&self) -> u64 {
        self.peak_bytes
    }

    /// A peak that no valid order can go below (proven). A search gives one if its options ask.
    pub fn peak_lower_bound(&self) -> Option<u64> {
        self.peak_lower_bound
    }

    /// Where the order came from.
    pub fn source(&self) -> Source {
        self.source
    }
}

/// Schedules any number of graphs, with a cache of results and a finalized order for each graph.
#[derive(Debug)]
pub struct Scheduler {
    cache: Cache,
    /// By graph name.
    finalized: HashMap<String, Arc<[OpId]>>,
    dump_dir: Option<PathBuf>,
}

impl Default for Scheduler {
    fn default() -> Self {
        Self::new()
    }
}

impl Scheduler {
    /// A scheduler that writes no dumps and caches up to 64 MiB of orders.
    pub fn new() -> Self {
        Self {
            cache: Cache::new(DEFAULT_CACHE_BYTES),
            finalized: HashMap::new(),
            dump_dir: None,
        }
    }

    /// Starts an empty cache of at most this size; 0 turns it off. An order takes 4 bytes an op.
    #[must_use]
    pub fn with_cache_bytes(mut self, capacity_bytes: usize) -> Self {
        self.cache = Cache::new(capacity_bytes);
        self
    }

    /// Makes each call that schedules, cached or not, first [`dump`](Graph::dump) its graph here.
    #[must_use]
    pub fn with_dump_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.dump_dir = Some(folder.into());
        self
    }

    /// Orders the graph's ops. A finalized graph gets its finalized order.
    ///
    /// # Errors
    ///
    /// If the graph is faulty, its rules form a cycle, they rule out its finalized order, or it
    /// cannot be dumped.
    pub fn get(
        &mut self,
        graph: &AnnotatedGraph,
        request: &Request,
    ) -> Result<AnnotatedSchedule, SchedulerError> {
        match self.finalized.get(graph.name()) {
            Some(order) => recheck(order, graph, request),
            None => self.schedule(graph, request),
        }
    }

    /// Orders the graph afresh, and fixes that order for later calls about the graph with this
    /// name. Other graphs are not affected.
    ///
    /// # Errors
    ///
    /// As [`get`](Self::get). An order that was finalized earlier then stays.
    pub fn finalize(
        &mut self,
        graph: &AnnotatedGraph,
        request: &Request,
    ) -> Result<AnnotatedSchedule, SchedulerError> {
        let schedule = self.schedule(graph, request)?;
        let order = Arc::clone(&schedule.order);
        self.finalized.insert(graph.name().to_owned(), order);
        Ok(schedule)
    }

    /// Whether a graph with this one's name has been finalized.
    pub fn is_finalized(&self, graph: &AnnotatedGraph) -> bool {
        self.finalized.contains_key(graph.name())
    }

    /// Whether [`get`](Self::get) would find an order. Takes linear time, and dumps nothing.
    pub fn is_schedulable(&self, graph: &AnnotatedGraph, request: &Request) -> bool {
        match self.finalized.get(graph.name()) {
            Some(order) => recheck(order, graph, request).is_ok(),
            None => (graph.lower_hard_rules(request))
                .is_ok_and(|lowered| lowered.check_schedulable().is_ok()),
        }
    }

    fn schedule(
        &mut self,
        graph: &AnnotatedGraph,
        request: &Request,
    ) -> Result<AnnotatedSchedule, SchedulerError> {
        let lowered = tracing::info_span!("annotate").in_scope(|| graph.lower(request))?;
        if let Some(folder) = &self.dump_dir {
            lowered.dump(folder)?;
        }
        Ok(match request.quality {
            Quality::Optimal => self.search(&lowered, &request.options)?,
            Quality::AnyValid => sort(&lowered)?,
        })
    }

    fn search(
        &mut self,
        graph: &Graph,
        options: &Options,
    ) -> Result<AnnotatedSchedule, GraphError> {
        let key = Key::new(graph, options);
        if let Some(cached) = self.cache.get(key) {
            let source = Source::Cache;
            return Ok(AnnotatedSchedule { source, ..cached });
        }
        let found = schedule(graph, options)?;
        let result = AnnotatedSchedule {
            order: found.order().into(),
            peak_bytes: found.peak_bytes(),
            peak_lower_bound: found.peak_lower_bound(),
            source: Source::Search(found.stop_reason()),
        };
        // Cancelling is not part of the key, so the next caller must get a full search.
        if found.stop_reason() != StopReason::Cancelled {
            self.cache.insert(key, result.clone());
        }
        Ok(result)
    }
}

fn sort(graph: &Graph) -> Result<AnnotatedSchedule, GraphError> {
    let order = graph.any_valid_order()?;
    let liveness = check(graph, &order).expect("`any_valid_order` gives a valid order");
    Ok(AnnotatedSchedule {
        order: order.into(),
        peak_bytes: liveness.peak_bytes(),
        peak_lower_bound: None,
        source: Source::Sort,
    })
}

/// The graph may have changed since it was finalized, and the request may bring new constraints.
fn recheck(
    order: &Arc<[OpId]>,
    graph: &AnnotatedGraph,
    request: &Request,
) -> Result<AnnotatedSchedule, SchedulerError> {
    let liveness = check(&graph.lower_hard_rules(request)?, order).map_err(|source| {
        let graph = graph.name().to_owned();
        SchedulerError::Finalized { graph, source }
    })?;
    Ok(AnnotatedSchedule {
        order: Arc::clone(order),
        peak_bytes: liveness.peak_bytes(),
        peak_lower_bound: None,
        source: Source::Finalized,
    })
}
