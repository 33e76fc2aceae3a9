//! Runs a plan exactly as written.

use bytes::Bytes;
use device_core::provider::Program;
use device_core::{DeviceError, DeviceInfo};

/// Whether reads of activations are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemoryChecks {
    Off,
    Shadow,
}

pub(crate) fn load(
    _: Bytes,
    _: &DeviceInfo,
    _: MemoryChecks,
) -> Result<Box<dyn Program>, DeviceError> {
    Err(DeviceError::provider(
        "software devices cannot load programs yet",
    ))
}
