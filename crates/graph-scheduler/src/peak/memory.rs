//! The bytes that each node needs, exact at every step within a chain of links.

use crate::cost::Scale;
use crate::dag::Dag;
use crate::graph::Graph;
use crate::lists::Lists;
use crate::skeleton::Skeleton;
use crate::weight::BYTES_LEVEL;

/// The bytes level of a graph, in the integers of a [`Scale`].
pub(super) struct Memory<'a> {
    pub(super) skeleton: &'a Skeleton,
    /// The size of each alloc. Negative ones count as 0 here, and in `rebate`.
    pub(super) sizes: Vec<i64>,
    /// The allocs of each node that have a size.
    pub(super) uses: Lists<Use>,
    /// The nodes that use each alloc.
    pub(super) users: Lists<u32>,
    /// The most that negative sizes can take off any step.
    rebate: i64,
    scale: Scale,
}

/// The first and the last step of a node that use an alloc.
#[derive(Clone, Copy, Default)]
pub(super) struct Use {
    pub(super) alloc: u32,
    pub(super) first: u32,
    pub(super) last: u32,
}

impl<'a> Memory<'a> {
    pub(super) fn new(graph: &Graph, skeleton: &'a Skeleton) -> Self {
        let scale = Scale::within(graph, BYTES_LEVEL..BYTES_LEVEL + 1, (1_u64 << 60) as f64);
        let mut sizes: Vec<i64> = graph
            .weights
            .iter()
            .map(|weight| scale.apply::<1>(weight).0[0])
            .collect();
        let rebate = sizes.iter().map(|&size| (-size).max(0)).sum();
        sizes.iter_mut().for_each(|size| *size = 0.max(*size));

        let sized_uses = graph
            .uses
            .iter()
            .filter(|(_, alloc)| sizes[alloc.index()] > 0);
        let by_node = sized_uses.map(|(op, alloc)| {
            let place = skeleton.places[op.index()];
            (place.node, (alloc.0, place.offset))
        });
        let by_node = Lists::from_pairs(skeleton.dag.len(), by_node);
        let mut uses = Lists::with_capacity(by_node.len(), by_node.items().len());
        let mut sorted = Vec::new();
        for node in skeleton.dag.nodes() {
            sorted.clear();
            sorted.extend_from_slice(&by_node[node]);
            sorted.sort_unstable();
            for steps in sorted.chunk_by(|a, b| a.0 == b.0) {
                uses.push(Use {
                    alloc: steps[0].0,
                    first: steps[0].1,
                    last: steps[steps.len() - 1].1,
                });
            }
            uses.close();
        }
        let users = Lists::from_pairs(
            sizes.len(),
            uses.pairs().map(|(node, used)| (used.alloc, node)),
        );
        Self {
            skeleton,
            sizes,
            uses,
            users,
            rebate,
            scale,
        }
    }

    pub(super) fn dag(&self) -> &'a Dag {
        &self.skeleton.dag
    }

    /// If so, this model overstates the peak, and reaching its bound proves nothing.
    pub(super) fn has_negative_sizes(&self) -> bool {
        self.rebate > 0
    }

    /// Turns a lower bound in this model into one on the graph's peak, in bytes.
    pub(super) fn bound_in_bytes(&self, bound: i64) -> u64 {
        self.scale.undo(bound - self.rebate)
    }

    /// The first and the last position at which each alloc is used; `None` for one without size.
    pub(super) fn spans(&self, order: &[u32]) -> Vec<Option<(u32, u32)>> {
        let mut spans = vec![None; self.sizes.len()];
        for (position, &node) in (0..).zip(order) {
            for used in &self.uses[node] {
                spans[used.alloc as usize]
                    .get_or_insert((position, position))
                    .1 = position;
            }
        }
        spans
    }

    /// The most live bytes during each node of the order.
    pub(super) fn heights(&self, order: &[u32]) -> Vec<i64> {
        let mut run = Run::new(self, &self.sizes);
        order.iter().map(|&node| run.step(node)).collect()
    }

    pub(super) fn peak(&self, order: &[u32]) -> i64 {
        self.heights(order).into_iter().max().unwrap_or(0)
    }
}

/// A set of nodes that have run, and the bytes that are live after them.
pub(super) struct Run<'a> {
    memory: &'a Memory<'a>,
    sizes: &'a [i64],
    /// How many users of each alloc have run.
    pub(super) done: Vec<u32>,
    pub(super) live: i64,
    /// Whether time runs backwards.
    pub(super) reversed: bool,
    /// The bytes that become live at each step of the latest chain.
    growth: Vec<i64>,
}

/// What running a node would do.
#[derive(Clone, Copy)]
pub(super) struct Effect {
    /// The most bytes live during the node.
    pub(super) height: i64,
    /// The bytes live after it.
    pub(super) live: i64,
}

impl<'a> Run<'a> {
    pub(super) fn new(memory: &'a Memory<'a>, sizes: &'a [i64]) -> Self {
        let done = vec![0; sizes.len()];
        Self {
            memory,
            sizes,
            done,
            live: 0,
            reversed: false,
            growth: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn effect(&mut self, node: u32) -> Effect {
        let length = self.memory.skeleton.length(node) as usize;
        if length > 1 {
            return self.effect_of_chain(node, length);
        }
        let (mut opened, mut freed) = (0, 0);
        for used in &self.memory.uses[node] {
            let (opens, frees) = self.opened_and_freed(used.alloc);
            opened += opens;
            freed += frees;
        }
        let height = self.live + opened;
        Effect {
            height,
            live: height - freed,
        }
    }

    fn effect_of_chain(&mut self, node: u32, length: usize) -> Effect {
        self.growth.clear();
        self.growth.resize(length + 1, 0);
        for used in &self.memory.uses[node] {
            let (opens, frees) = self.opened_and_freed(used.alloc);
            let (first, end) = (used.first as usize, used.last as usize + 1);
            let (first, end) = if self.reversed {
                (length - end, length - first)
            } else {
                (first, end)
            };
            self.growth[first] += opens;
            self.growth[end] -= frees;
        }
        let mut effect = Effect {
            height: self.live,
            live: self.live,
        };
        for growth in &self.growth {
            effect.live += growth;
            effect.height = effect.height.max(effect.live);
        }
        effect
    }

    /// The bytes that the alloc's next user would open, and those it would free.
    #[inline]
    fn opened_and_freed(&self, alloc: u32) -> (i64, i64) {
        let (size, done) = (
            self.sizes[alloc as usize],
            self.done[alloc as usize] as usize,
        );
        let is_last = done + 1 == self.memory.users[alloc].len();
        (size * i64::from(done == 0), size * i64::from(is_last))
    }

    /// Runs a node and returns its height.
    #[inline]
    pub(super) fn step(&mut self, node: u32) -> i64 {
        let effect = self.effect(node);
        self.live = effect.live;
        self.memory.uses[node]
            .iter()
            .for_each(|used| self.done[used.alloc as usize] += 1);
        effect.height
    }

    /// Takes back a node that has run.
    #[inline]
    pub(super) fn undo(&mut self, node: u32) {
        for used in &self.memory.uses[node] {
            self.done[used.alloc as usize] -= 1;
            let (opens, frees) = self.opened_and_freed(used.alloc);
            self.live -= opens - frees;
        }
    }

    /// The work of one [`effect`](Self::effect), [`step`](Self::step) or [`undo`](Self::undo).
    #[inline]
    pub(super) fn work(&self, node: u32) -> usize {
        3 + 2 * self.memory.uses[node].len() + self.memory.skeleton.length(node) as usize
    }
}
