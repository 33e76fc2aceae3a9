use device_core::Target;
use ipu_executable::{Action, Cycles, Step, Verdict};

use super::{Sketch, all_orders, random_dataflow};
use crate::IpuCount;
use crate::dataflow::Dataflow;
use crate::liveness::Liveness;
use crate::planning::{Layout, Planner};
use crate::staging::{Staging, most_used_grains};

/// With one tile, a grain is 8 bytes.
fn chip() -> Target {
    Target::ipu2().with_tiles(1).unwrap()
}

fn equal_steps(dataflow: &Dataflow) -> Vec<Step> {
    let mut step = Step::new("step", "Op", Action::View);
    step.cycles = Cycles::new(10_000, 0, 0);
    vec![step; dataflow.steps.len()]
}

fn plan(dataflow: &Dataflow, usable_grains: u64, ipus: IpuCount) -> Layout {
    let planner = Planner {
        dataflow,
        steps: &equal_steps(dataflow),
        chip: &chip(),
        usable_grains,
    };
    planner.plan(ipus).unwrap()
}

/// Layers with a weight of 10 grains each, and activations of one grain.
fn layers(count: usize) -> Dataflow {
    let mut sketch = Sketch::default();
    let mut x = sketch.input(8);
    for _ in 0..count {
        let weight = sketch.tensor(80, None);
        x = sketch.step(&[x], 8);
        sketch.reading(weight);
    }
    sketch.returning(&[x])
}

#[test]
fn one_grain_decides_the_verdict() {
    let verdict = |grains| {
        plan(&layers(3), grains, IpuCount::Exactly(1))
            .analysis
            .verdict
    };
    assert_eq!(verdict(32), Verdict::Fits);
    assert_eq!(verdict(31), Verdict::CannotFit);
}

#[test]
fn a_miss_without_a_proof_is_not_called_proven() {
    // The total would fit two IPUs, but one of them must take two whole weights.
    let layout = plan(&layers(3), 21, IpuCount::Exactly(2));
    assert_eq!(layout.analysis.verdict, Verdict::NoFitFound);
    assert_eq!(most_used_grains(&layout.stages), 22);
}

#[test]
fn auto_takes_the_fewest_ipus_as_a_power_of_two() {
    let ipus = |grains| plan(&layers(6), grains, IpuCount::Auto).ipus;
    assert_eq!([62, 61, 32, 31, 22, 21].map(ipus), [1, 2, 2, 4, 4, 8]);
}

#[test]
fn auto_stays_at_one_ipu_when_no_count_helps() {
    let layout = plan(&layers(6), 11, IpuCount::Auto);
    assert_eq!(
        (layout.ipus, layout.analysis.verdict),
        (1, Verdict::CannotFit)
    );
}

#[test]
fn a_tensor_passing_through_takes_room_and_link_time() {
    let mut sketch = Sketch::default();
    let skip = sketch.input(800);
    let mut x = sketch.step(&[skip], 8);
    x = sketch.step(&[x], 8);
    x = sketch.step(&[x], 8);
    x = sketch.step(&[x, skip], 8);
    let layout = plan(&sketch.returning(&[x]), 1000, IpuCount::Exactly(4));
    let middle = &layout.stages[1];
    assert!(middle.receives.contains(&skip));
    assert_eq!(middle.arena_grains, 102);
    assert_eq!(middle.link_cycles, 2 * crate::cost::link(&chip(), 808));
}

#[test]
fn cannot_fit_means_that_no_order_and_no_split_fits() {
    for seed in 0..60 {
        let dataflow = random_dataflow(seed, 5);
        let steps = equal_steps(&dataflow);
        for ipus in [1, 2, 4] {
            // With no room, a split minimises the memory of its fullest stage.
            let least_grains = |order| {
                let liveness = Liveness::of(&dataflow, order);
                let staging = Staging::new(&dataflow, &steps, &liveness, &chip(), 0);
                most_used_grains(&staging.stages(ipus as usize).unwrap())
            };
            let enough = all_orders(&dataflow).into_iter().map(least_grains).min();
            let layout = plan(&dataflow, enough.unwrap(), IpuCount::Exactly(ipus));
            assert_ne!(layout.analysis.verdict, Verdict::CannotFit, "seed {seed}");
        }
    }
}
