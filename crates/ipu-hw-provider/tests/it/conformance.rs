//! The suite that every provider passes.

use device_core::conformance::{self, Outcome, Report, Subject};
use device_core::{DeviceManager, DeviceQuery, DeviceSettings, Target};
use ipu_hw_provider::HardwareProvider;

use crate::double::Double;
use crate::sample::sample;

fn run_on_first_device(manager: &DeviceManager, ipus: u32) -> Report {
    let query = DeviceQuery::default().with_ipus(ipus);
    let devices = manager
        .find(&query)
        .unwrap_or_else(|error| panic!("{error}"));
    let sample = sample(devices[0].target());
    conformance::run(manager, &Subject::Acquired(query), &sample)
}

#[test]
fn the_double_conforms() {
    let double = Double::new();
    for ipus in [1, 2] {
        let report = run_on_first_device(&double.manager(), ipus);
        let not_passed = report
            .checks()
            .iter()
            .filter(|(_, outcome)| *outcome != Outcome::Passed);
        let names: Vec<_> = not_passed.map(|(name, _)| *name).collect();
        assert_eq!(names, ["an offline device refuses to attach"], "{report}");
        assert!(report.passed(), "{report}");
    }
}

#[test]
fn an_offline_device_of_the_double_conforms() {
    let double = Double::new();
    let subject = Subject::Created(DeviceSettings::offline(Target::bow()));
    let report = conformance::run(&double.manager(), &subject, &sample(&Target::bow()));
    assert!(report.passed(), "{report}");
}

#[test]
#[ignore = "needs IPUs, and the shim in IPUKIT_SHIM"]
fn hardware_conforms() {
    let manager = DeviceManager::new().with_provider(HardwareProvider::from_env());
    let report = run_on_first_device(&manager, 1);
    println!("{report}");
    assert!(report.passed());
}
