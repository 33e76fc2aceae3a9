//! Each rule of a valid plan, broken once.

use device_core::Target;
use ipu_executable::{ExecutableError, Plan, Port, TensorId, TensorKind};

use crate::support::{BIAS, HIDDEN, HIDDEN_VIEW, INPUT, OUTPUT, SCALE, build, floats, plan};

const NO_SUCH: TensorId = TensorId(7);

#[track_caller]
fn refused(expected: &str, damage: impl FnOnce(&mut Plan)) {
    let mut plan = plan();
    damage(&mut plan);
    match build(&plan) {
        Err(ExecutableError::Invalid { reason }) => assert!(reason.contains(expected), "{reason}"),
        other => panic!("{other:?}"),
    }
}

#[test]
fn every_id_is_in_range() {
    let reason = "names tensor 7";
    refused(reason, |it| {
        it.tensors[3].kind = TensorKind::View { base: NO_SUCH }
    });
    refused(reason, |it| it.inputs[0].tensor = NO_SUCH);
    refused(reason, |it| it.outputs[0].tensor = NO_SUCH);
    refused(reason, |it| it.stages[1].receives[0] = NO_SUCH);
    refused(reason, |it| it.stages[1].weights[0] = NO_SUCH);
    refused(reason, |it| it.stages[1].buffers[0].tensors[0] = NO_SUCH);
    refused(reason, |it| it.stages[1].steps[0].inputs[0] = NO_SUCH);
    refused(reason, |it| it.stages[1].steps[0].outputs[0] = NO_SUCH);
}

#[test]
fn a_view_has_a_real_base_of_its_own_size() {
    for base in [HIDDEN_VIEW, SCALE] {
        refused("cannot be a view", |it| {
            it.tensors[3].kind = TensorKind::View { base }
        });
    }
}

#[test]
fn inputs_are_distinct_activations_that_the_first_stage_receives() {
    refused("not an activation", |it| it.inputs[0].tensor = SCALE);
    refused("twice", |it| it.inputs.push(Port::new("x", HIDDEN)));
    refused("twice", |it| it.inputs.push(Port::new("again", INPUT)));
    refused("receives 0", |it| it.stages[0].receives.clear());
    refused("not sent", |it| it.stages[0].receives[0] = HIDDEN);
}

#[test]
fn tensors_pass_only_between_buffers_of_neighbouring_stages() {
    refused("not sent", |it| it.stages[1].receives.push(OUTPUT));
    refused("without a buffer", |it| it.stages[1].receives.push(INPUT));
    refused("twice", |it| it.stages[1].receives.push(HIDDEN));
    refused("no buffer in the last", |it| it.outputs[0].tensor = INPUT);
}

#[test]
fn steps_use_only_what_their_ipu_holds() {
    for elsewhere in [INPUT, SCALE] {
        refused("not on this IPU", |it| {
            it.stages[1].steps[0].inputs[0] = elsewhere
        });
    }
    for output in [BIAS, HIDDEN_VIEW] {
        refused("cannot produce", |it| {
            it.stages[1].steps[0].outputs[0] = output
        });
    }
    refused("cannot produce", |it| it.stages[0].steps[1].inputs.clear());
    refused("cannot produce", |it| {
        it.stages[0].steps[1].inputs[0] = INPUT
    });
}

#[test]
fn buffers_hold_their_tensors_within_the_arena_and_the_steps() {
    refused("no tensor", |it| it.stages[0].buffers[0].tensors.clear());
    refused("second time", |it| {
        it.stages[0].buffers[0].tensors.push(HIDDEN)
    });
    refused("not an activation", |it| {
        it.stages[0].buffers[0].tensors[0] = BIAS
    });
    refused("of 39 bytes", |it| it.stages[0].buffers[0].size_bytes = 39);
    refused("1 grains for 40", |it| {
        it.stages[0].buffers[0].size_grains = 1
    });
    for offset in [3, u64::MAX] {
        refused("beyond the arena", |it| {
            it.stages[0].buffers[0].offset_grains = offset
        });
    }
    for steps in [1..1, 0..3] {
        refused("live during", |it| it.stages[0].buffers[0].steps = steps);
    }
}

#[test]
fn weight_totals_are_true() {
    refused("not a weight", |it| it.stages[0].weights[0] = INPUT);
    refused("twice", |it| it.stages[0].weights.push(SCALE));
    refused("take 20 bytes", |it| it.stages[0].weight_bytes = 0);
    refused("in 1 grains", |it| it.stages[0].weight_grains = 0);
}

#[test]
fn stages_fit_the_target() {
    refused("0 stages", |it| it.stages.clear());
    refused("3 stages", |it| it.stages.push(Default::default()));
    refused("counts on", |it| it.usable_grains = u64::MAX);
    refused("do not fit", |it| it.usable_grains = 4);
}

#[test]
fn unlimited_memory_does_not_allow_an_arena_larger_than_its_buffers() {
    refused("all buffers take 4", |it| {
        it.target = Target::cpu().with_tiles(4).unwrap().with_ipus(2).unwrap();
        it.usable_grains = u64::MAX;
        it.stages[0].arena_grains = 1 << 40;
    });
}

#[test]
fn figures_cannot_overflow_a_sum() {
    refused("tensors take", |it| {
        it.tensors[0].tensor_type = floats(&[1 << 30, 1 << 30])
    });
    refused("cycles", |it| it.stages[0].steps[0].cycles.sync = u64::MAX);
    refused("live bytes", |it| it.stages[0].steps[0].live_bytes = 81);
    refused("its peak", |it| it.stages[0].peak_grains = 5);
    refused("analysis", |it| it.analysis.peak_lower_bound = u64::MAX);
}

#[test]
fn overlapping_buffers_are_left_to_the_sim_device() {
    let mut plan = plan();
    plan.stages[0].buffers[1].offset_grains = 0;
    assert_eq!(build(&plan).unwrap().plan(), &plan);
}
