//! The checks that every provider passes.
//!
//! This crate cannot read an image, so the caller supplies a [`Sample`] compiled for the device
//! under test. Checks of exclusive access attach to several IPUs, so run the suite on an otherwise
//! idle machine.
//!
//! ```no_run
//! use device_core::conformance::{self, Sample, Subject};
//! # fn check(manager: device_core::DeviceManager, sample: Sample) {
//! let one_ipu = Subject::Acquired(device_core::DeviceQuery::default().with_ipus(1));
//! let report = conformance::run(&manager, &one_ipu, &sample);
//! assert!(report.passed(), "{report}");
//! # }
//! ```

/// Fails the check, with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err(Outcome::Failed(format!($($message)+))),
        }
    };
}

mod access;
mod running;

use std::error::Error;
use std::fmt;

use bytes::Bytes;
use host_tensor::NamedTensors;

use crate::{
    Device, DeviceError, DeviceManager, DeviceQuery, DeviceRequest, DeviceSettings, DeviceType,
};

/// How to get the device under test.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Subject {
    /// Acquire one that matches.
    Acquired(DeviceQuery),
    /// Create one.
    Created(DeviceSettings),
}

/// A program for the device under test, and what it must compute.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sample {
    /// The image, not yet prepared.
    pub image: Bytes,
    /// What to run it on. There is at least one input.
    pub inputs: NamedTensors,
    /// What it must give.
    pub expected: NamedTensors,
    /// The error allowed in an output, relative to its largest expected value.
    pub tolerance: f64,
}

impl Sample {
    /// A sample with a tolerance of 1e-4.
    pub fn new(image: Bytes, inputs: NamedTensors, expected: NamedTensors) -> Self {
        Self {
            image,
            inputs,
            expected,
            tolerance: 1e-4,
        }
    }
}

/// How one check ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The provider did what it must.
    Passed,
    /// The check does not apply, for this reason.
    Skipped(&'static str),
    /// The provider did this instead.
    Failed(String),
}

impl From<DeviceError> for Outcome {
    fn from(error: DeviceError) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        let causes: Vec<_> = causes.map(ToString::to_string).collect();
        Self::Failed(causes.join(": "))
    }
}

/// The outcome of every check. It prints as one line for each.
#[derive(Clone, Debug)]
pub struct Report(Vec<(&'static str, Outcome)>);

impl Report {
    /// Each check's name and outcome.
    pub fn checks(&self) -> &[(&'static str, Outcome)] {
        &self.0
    }

    /// Whether no check failed.
    pub fn passed(&self) -> bool {
        !self
            .0
            .iter()
            .any(|(_, outcome)| matches!(outcome, Outcome::Failed(_)))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, outcome)| match outcome {
            Outcome::Passed => writeln!(f, "passed   {name}"),
            Outcome::Skipped(reason) => writeln!(f, "skipped  {name}: {reason}"),
            Outcome::Failed(problem) => writeln!(f, "FAILED   {name}: {problem}"),
        })
    }
}

/// Runs every check on the subject.
pub fn run(manager: &DeviceManager, subject: &Subject, sample: &Sample) -> Report {
    let suite = Suite {
        manager,
        subject,
        sample,
    };
    let checks = access::CHECKS.iter().chain(running::CHECKS);
    let outcomes =
        checks.map(|(name, check)| (*name, check(&suite).err().unwrap_or(Outcome::Passed)));
    Report(outcomes.collect())
}

/// A check ends early, through `Err`, when it fails or does not apply.
type Checked<T = ()> = Result<T, Outcome>;
type Check = (&'static str, fn(&Suite) -> Checked);

struct Suite<'a> {
    manager: &'a DeviceManager,
    subject: &'a Subject,
    sample: &'a Sample,
}

impl Suite<'_> {
    fn device(&self) -> Result<Device, DeviceError> {
        match self.subject {
            Subject::Acquired(query) => self.manager.acquire(&DeviceRequest::matching(*query)),
            Subject::Created(settings) => self.manager.create(settings),
        }
    }

    fn attached_device(&self) -> Checked<Device> {
        let device = self.device()?;
        if device.device_type() == DeviceType::OfflineIpu {
            return Err(Outcome::Skipped("an offline device never attaches"));
        }
        Ok(device)
    }

    /// An attached device that others can contend for, and a request for that very device.
    fn contended_device(&self) -> Checked<(Device, DeviceRequest)> {
        let Subject::Acquired(query) = self.subject else {
            return Err(Outcome::Skipped("a created device is not shared"));
        };
        let device = self.device()?;
        let request = DeviceRequest::matching(query.with_id(device.id()));
        Ok((device, request))
    }
}
