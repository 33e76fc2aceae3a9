//! The suite must pass a sound provider and catch each kind of unsound one.

use device_core::DeviceQuery;
use device_core::conformance::{self, Outcome, Report, Sample, Subject};

use crate::fake::{Defect, Fake, IMAGE, inputs};

fn check(provider: Fake) -> Report {
    let subject = Subject::Acquired(DeviceQuery::default().with_ipus(1));
    conformance::run(
        &provider.manager(),
        &subject,
        &Sample::new(IMAGE, inputs(), inputs()),
    )
}

#[test]
fn a_sound_provider_passes_all_but_the_offline_check() {
    let report = check(Fake::default());
    let not_passed = report
        .checks()
        .iter()
        .filter(|(_, outcome)| *outcome != Outcome::Passed);
    assert!(report.passed(), "{report}");
    assert_eq!(not_passed.count(), 1, "{report}");
}

#[test]
fn each_defect_fails_its_check() {
    for (defect, expected) in [
        (Defect::Unavailable, "the device is the one asked for"),
        (Defect::SharesIpus, "a held device is busy until dropped"),
        (
            Defect::KeepsHalfAGroup,
            "a group attaches whole or not at all",
        ),
        (Defect::NeverReleases, "it detaches and attaches again"),
        (Defect::LoadsAnything, "a damaged image is refused"),
        (
            Defect::WrongAnswers,
            "it computes the sample, again and again",
        ),
    ] {
        let report = check(Fake::with(defect));
        let (_, outcome) = report
            .checks()
            .iter()
            .find(|(name, _)| *name == expected)
            .unwrap();
        assert!(
            matches!(outcome, Outcome::Failed(_)),
            "{defect:?}:\n{report}"
        );
        assert!(!report.passed());
    }
}
