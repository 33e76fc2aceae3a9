//! Checks on preparing, loading and running the sample.

use bytes::Bytes;
use host_tensor::{NamedTensors, compare};

use super::{Check, Checked, Outcome, Suite};
use crate::{ConnectionType, Device, DeviceError, Engine, EngineOptions};

pub(super) const CHECKS: &[Check] = &[
    ("it prepares without attaching", prepares_unattached),
    ("it computes the sample, again and again", runs_repeatedly),
    (
        "an on-demand device attaches at first use",
        attaches_at_first_use,
    ),
    ("a damaged image is refused", refuses_damaged_images),
    ("wrong inputs are refused", refuses_wrong_inputs),
    ("an engine outlives its handle", engine_outlives_handle),
    ("a detach stops its engines", detach_stops_engines),
];

impl Suite<'_> {
    fn prepare(&self, device: &Device) -> Result<Bytes, DeviceError> {
        device.prepare(self.sample.image.clone(), &EngineOptions::new(), |_, _| {})
    }

    fn load(&self, device: &mut Device) -> Result<Engine, DeviceError> {
        device.load(self.prepare(device)?)
    }

    fn run_and_compare(&self, engine: &mut Engine) -> Checked {
        let outputs = engine.run(&self.sample.inputs)?.outputs;
        let expected = &self.sample.expected;
        ensure!(
            outputs.keys().eq(expected.keys()),
            "its outputs are {:?}",
            outputs.keys()
        );
        for ((name, expected), actual) in expected.iter().zip(outputs.values()) {
            let actual_type = actual.tensor_type();
            ensure!(
                actual_type == expected.tensor_type(),
                "output {name:?} is {actual_type}"
            );
            let error =
                compare(expected, actual).map_or(f64::INFINITY, |found| found.relative_error);
            ensure!(
                error <= self.sample.tolerance,
                "output {name:?} has an error of {error}"
            );
        }
        Ok(())
    }
}

fn prepares_unattached(suite: &Suite) -> Checked {
    let mut device = suite.device()?;
    device.detach()?;
    let mut reports = Vec::new();
    let image = device.prepare(
        suite.sample.image.clone(),
        &EngineOptions::new(),
        |done, total| {
            reports.push((done, total));
        },
    )?;
    ensure!(!image.is_empty(), "the prepared image is empty");
    ensure!(
        reports.iter().all(|(done, total)| done <= total),
        "its progress was {reports:?}"
    );
    Ok(())
}

fn runs_repeatedly(suite: &Suite) -> Checked {
    let mut device = suite.attached_device()?;
    let mut engine = suite.load(&mut device)?;
    (0..3).try_for_each(|_| suite.run_and_compare(&mut engine))
}

fn attaches_at_first_use(suite: &Suite) -> Checked {
    let (_, request) = suite.contended_device()?;
    let mut device = suite
        .manager
        .acquire(&request.with_connection(ConnectionType::OnDemand))?;
    let image = suite.prepare(&device)?;
    ensure!(!device.is_attached(), "it attached before it was used");
    let mut engine = device.load(image)?;
    ensure!(
        device.is_attached(),
        "it loaded a program without attaching"
    );
    suite.run_and_compare(&mut engine)
}

fn refuses_damaged_images(suite: &Suite) -> Checked {
    let mut device = suite.attached_device()?;
    let image = suite.prepare(&device)?;
    let damaged = [
        ("an empty image", Bytes::new()),
        ("half an image", image.slice(..image.len() / 2)),
        ("text", Bytes::from_static(b"this is not an executable")),
    ];
    for (what, damaged) in damaged {
        ensure!(device.load(damaged).is_err(), "it loaded {what}");
    }
    suite.run_and_compare(&mut device.load(image)?)
}

fn refuses_wrong_inputs(suite: &Suite) -> Checked {
    let mut device = suite.attached_device()?;
    let mut engine = suite.load(&mut device)?;
    let inputs = &suite.sample.inputs;
    let renamed = inputs
        .iter()
        .map(|(name, tensor)| (format!("{name}?"), tensor.clone()));
    for wrong in [NamedTensors::new(), renamed.collect()] {
        let result = engine.run(&wrong);
        ensure!(
            matches!(result, Err(DeviceError::Input(_))),
            "{:?} gave {result:?}",
            wrong.keys()
        );
    }
    suite.run_and_compare(&mut engine)
}

fn engine_outlives_handle(suite: &Suite) -> Checked {
    let mut engine = suite.load(&mut suite.attached_device()?)?;
    suite.run_and_compare(&mut engine)
}

fn detach_stops_engines(suite: &Suite) -> Checked {
    let mut device = suite.attached_device()?;
    let image = suite.prepare(&device)?;
    let mut stale = device.load(image.clone())?;
    device.detach()?;
    let mut fresh = device.load(image)?;
    let result = stale.run(&suite.sample.inputs);
    ensure!(
        matches!(result, Err(DeviceError::Detached)),
        "the old engine gave {result:?}"
    );
    drop(stale);
    suite.run_and_compare(&mut fresh)
}
