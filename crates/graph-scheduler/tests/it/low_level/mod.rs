//! Tests of the low-level graph, its formats and its search.

mod case;
mod checker;
mod control;
mod cycles;
mod exhaustive;
mod families;
mod formats;

use graph_scheduler::{BYTES_LEVEL, Graph, Objective, OpId, Options, Schedule, Weight};

fn for_peak() -> Options {
    Options::default().with_objective(Objective::Peak)
}

fn byte_steps(schedule: &Schedule) -> i128 {
    schedule.sum_liveness()[BYTES_LEVEL].to_integer().unwrap()
}

/// A graph of ops named "a", "b" and so on, with no rules.
fn lettered<const N: usize>() -> (Graph, [OpId; N]) {
    let mut graph = Graph::new();
    let ops = std::array::from_fn(|index| graph.add_op(char::from(b'a' + index as u8)));
    (graph, ops)
}

/// Adds a tensor that `producer` writes and `readers` read.
fn add_tensor(graph: &mut Graph, bytes: u64, producer: OpId, readers: &[OpId]) {
    let tensor = graph.add_alloc(Weight::bytes(bytes));
    graph.add_use(producer, tensor);
    for &reader in readers {
        graph.add_constraint(producer, reader);
        graph.add_use(reader, tensor);
    }
}

/// Ops that each write a tensor for two of the next `width` ops.
fn random_graph(ops: usize, width: usize) -> Graph {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut graph = Graph::new();
    let ops: Vec<OpId> = (0..ops)
        .map(|index| graph.add_op(index.to_string()))
        .collect();
    for (index, &op) in ops.iter().enumerate() {
        let readers = [(); 2].map(|()| ops.get(index + 1 + rng.u32(..width as u32) as usize));
        let readers: Vec<OpId> = readers.into_iter().flatten().copied().collect();
        add_tensor(&mut graph, rng.u64(1..1000), op, &readers);
    }
    graph
}
