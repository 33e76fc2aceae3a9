use device_core::conformance::{self, Outcome, Sample, Subject};
use device_core::{DeviceManager, DeviceQuery, DeviceSettings, Target};
use ipu_executable::Plan;
use ipu_model_provider::{ModelProvider, Pod};

use crate::sample::{self, one_stage, one_tile, two_stages};

/// Counting the passes keeps a check from being skipped unnoticed.
#[track_caller]
fn assert_conforms(subject: Subject, plan: Plan, expected_passes: usize) {
    let folder = tempfile::tempdir().unwrap();
    let manager = DeviceManager::new()
        .with_provider(ModelProvider::new())
        .with_provider(Pod::new(4).unwrap().with_folder(folder.path()));
    let x = [1.0, -2.0, 3.0, 0.5];
    let sample = Sample::new(sample::image(plan), sample::inputs(x), sample::expected(x));

    let report = conformance::run(&manager, &subject, &sample);
    let passes = report
        .checks()
        .iter()
        .filter(|(_, outcome)| *outcome == Outcome::Passed);
    assert!(report.passed(), "{report}");
    assert_eq!(passes.count(), expected_passes, "{report}");
}

#[test]
fn cpu_conforms() {
    assert_conforms(
        Subject::Created(DeviceSettings::cpu()),
        one_stage(Target::cpu()),
        9,
    );
}

#[test]
fn ipu_model_conforms() {
    let settings = DeviceSettings::ipu_model(one_tile(1));
    assert_conforms(Subject::Created(settings), one_stage(one_tile(1)), 9);
}

#[test]
fn sim_conforms() {
    let settings = DeviceSettings::sim(one_tile(2));
    assert_conforms(Subject::Created(settings), two_stages(one_tile(2)), 9);
}

#[test]
fn offline_conforms() {
    let settings = DeviceSettings::offline(one_tile(1));
    assert_conforms(Subject::Created(settings), one_stage(one_tile(1)), 5);
}

#[test]
fn the_pod_conforms() {
    for (ipus, plan) in [(1, one_stage(one_tile(1))), (2, two_stages(one_tile(2)))] {
        let query = DeviceQuery::default().with_ipus(ipus).with_tiles(1);
        assert_conforms(Subject::Acquired(query), plan, 17);
    }
}
