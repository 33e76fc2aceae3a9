use device_core::{DeviceError, DeviceType, RunOutput, Target};
use ipu_executable::{Action, ExecutableError, Plan};
use ipu_model_provider::{EngineError, MemoryFault};

use crate::sample::{
    A, CYCLES_PER_STEP, X, expected, inputs, load, one_stage, one_tile, two_stages,
};

const INPUT: [f32; 4] = [1.0, 2.0, 3.0, 4.0];

fn run(device_type: DeviceType, plan: Plan) -> Result<RunOutput, DeviceError> {
    load(device_type, plan.target.clone(), plan)?.run(&inputs(INPUT))
}

fn is_right_on_the_model(plan: &Plan) -> bool {
    run(DeviceType::IpuModel, plan.clone()).unwrap().outputs == expected(INPUT)
}

#[track_caller]
fn engine_error(result: Result<RunOutput, DeviceError>) -> EngineError {
    match result {
        Err(DeviceError::Provider(error)) => *error.downcast().unwrap(),
        other => panic!("{other:?}"),
    }
}

/// The IPU, the reader, the tensor and the fault that stop the plan on sim.
#[track_caller]
fn assert_sim_stops(plan: Plan, expected: (usize, &str, &str, MemoryFault)) {
    match engine_error(run(DeviceType::Sim, plan)) {
        EngineError::BadRead {
            ipu,
            reader,
            tensor,
            fault,
        } => {
            assert_eq!((ipu, reader.as_str(), tensor.as_str(), fault), expected);
        }
        other => panic!("{other:?}"),
    }
}

fn overwritten_by(tensor: &str) -> MemoryFault {
    MemoryFault::Overwritten { by: tensor.into() }
}

#[test]
fn each_run_computes_from_its_own_inputs() {
    for device_type in [DeviceType::IpuModel, DeviceType::Sim] {
        for plan in [one_stage(one_tile(1)), two_stages(one_tile(2))] {
            let mut engine = load(device_type, plan.target.clone(), plan).unwrap();
            let cases = [INPUT, [-7.0, 0.25, 8.0, 1e6], INPUT];
            let outputs = cases.map(|x| engine.run(&inputs(x)).unwrap().outputs);
            assert_eq!(outputs, cases.map(expected));
        }
    }
}

#[test]
fn cycles_come_from_the_plan_except_on_cpu() {
    let mut plan = two_stages(one_tile(2));
    plan.stages[1].link_cycles = 5;
    let cycles = run(DeviceType::IpuModel, plan).unwrap().estimated_cycles;
    assert_eq!(cycles, Some(4 * CYCLES_PER_STEP + 5));
    assert_eq!(
        run(DeviceType::Cpu, one_stage(Target::cpu()))
            .unwrap()
            .estimated_cycles,
        None
    );
}

#[test]
fn overlapping_live_buffers_give_a_wrong_answer_and_stop_sim() {
    // At grain 3, b covers only the second half of a.
    for offset_grains in [2, 3] {
        let mut plan = one_stage(one_tile(1));
        plan.stages[0].buffers[2].offset_grains = offset_grains;
        assert!(!is_right_on_the_model(&plan));
        assert_sim_stops(plan, (0, r#"step "scale" (Mul)"#, "a", overwritten_by("b")));
    }
}

#[test]
fn a_wrong_order_gives_a_wrong_answer_and_stops_sim() {
    let mut plan = one_stage(one_tile(1));
    plan.stages[0].steps.swap(1, 2);
    assert!(!is_right_on_the_model(&plan));
    assert_sim_stops(
        plan,
        (0, r#"step "scale" (Mul)"#, "b", MemoryFault::Unwritten),
    );
}

#[test]
fn a_missing_copy_between_ipus_gives_a_wrong_answer_and_stops_sim() {
    let mut plan = two_stages(one_tile(2));
    plan.stages[1].receives = vec![X];
    assert!(!is_right_on_the_model(&plan));
    assert_sim_stops(
        plan,
        (1, r#"step "scale" (Mul)"#, "a", MemoryFault::Unwritten),
    );
}

#[test]
fn overwriting_what_a_later_ipu_needs_gives_a_wrong_answer_and_stops_sim() {
    let mut plan = two_stages(one_tile(2));
    let first = &mut plan.stages[0];
    first.buffers.truncate(1);
    first.buffers[0].tensors = vec![X, A];
    first.arena_grains = 2;
    assert!(!is_right_on_the_model(&plan));
    assert_sim_stops(
        plan,
        (0, "the copy to the next IPU", "x", overwritten_by("a")),
    );
}

#[test]
fn sim_stops_at_a_dead_tensor_whose_bytes_happen_to_survive() {
    for (steps, reader, tensor) in [
        (0..2, r#"step "scale" (Mul)"#, "a"),
        (0..3, "the copy to the host", "c"),
    ] {
        let mut plan = one_stage(one_tile(1));
        plan.stages[0].buffers[1].steps = steps;
        assert!(is_right_on_the_model(&plan));
        assert_sim_stops(plan, (0, reader, tensor, MemoryFault::Dead));
    }
}

#[test]
fn sim_stops_an_unplanned_write_over_the_steps_own_input() {
    let mut plan = one_stage(one_tile(1));
    plan.stages[0].buffers[2].offset_grains = 0;
    assert_sim_stops(plan, (0, r#"step "shift" (Add)"#, "x", overwritten_by("b")));
}

#[test]
fn tile_memory_is_enforced_on_load() {
    let small = Target::from_json(r#"{"tiles_per_ipu": 1, "bytes_per_tile": 56}"#).unwrap();
    let result = load(
        DeviceType::IpuModel,
        small.with_ipus(2).unwrap(),
        two_stages(one_tile(2)),
    );
    assert!(
        matches!(
            result,
            Err(DeviceError::OutOfMemory {
                ipu: 1,
                needed_bytes: 64,
                available_bytes: 56
            })
        ),
        "{result:?}"
    );
    let exact = Target::from_json(r#"{"tiles_per_ipu": 1, "bytes_per_tile": 64}"#).unwrap();
    assert!(is_right_on_the_model(&one_stage(exact)));
}

#[test]
fn another_target_or_ipu_count_is_refused() {
    let refusal = |target| match load(DeviceType::IpuModel, target, one_stage(one_tile(1))) {
        Err(DeviceError::InvalidImage(error)) => *error.downcast::<ExecutableError>().unwrap(),
        other => panic!("{other:?}"),
    };
    assert!(matches!(
        refusal(one_tile(2)),
        ExecutableError::WrongIpuCount { .. }
    ));
    for target in [Target::ipu2(), Target::bow().with_tiles(1).unwrap()] {
        assert!(matches!(
            refusal(target),
            ExecutableError::WrongTarget { .. }
        ));
    }
}

#[test]
fn every_unsupported_step_is_listed_at_load() {
    let mut plan = two_stages(one_tile(2));
    for stage in &mut plan.stages {
        stage.steps[0].action = Action::Unsupported("no kernel".into());
    }
    let EngineError::Unsupported { steps } = engine_error(run(DeviceType::IpuModel, plan)) else {
        panic!("the plan was accepted or refused for something else");
    };
    assert_eq!(
        steps,
        [
            r#"step "negate" (Neg): no kernel"#,
            r#"step "shift" (Add): no kernel"#
        ]
    );
}

#[test]
fn a_damaged_kernel_names_its_step() {
    let mut plan = one_stage(one_tile(1));
    plan.stages[0].steps[1].action = Action::Kernel(vec![0xff; 9].into());
    let error = engine_error(run(DeviceType::IpuModel, plan));
    assert!(
        matches!(&error, EngineError::Kernel { step, .. } if step.contains("shift")),
        "{error}"
    );
}
