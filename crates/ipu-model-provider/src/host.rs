//! The provider of devices that are created on request and shared with nobody.

use device_core::provider::{Backend, Provider};
use device_core::{DeviceError, DeviceInfo, DeviceQuery, DeviceSettings, DeviceType, PayloadKind};

use crate::backend::SoftwareDevice;
use crate::engine::MemoryChecks;

/// Creates cpu, ipu-model, sim and offline devices.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ModelProvider;

impl ModelProvider {
    /// The provider has no settings of its own: each device brings them.
    pub fn new() -> Self {
        Self
    }
}

impl Provider for ModelProvider {
    fn name(&self) -> &str {
        "model"
    }

    fn enumerate(&self, _: &DeviceQuery) -> Result<Vec<Box<dyn Backend>>, DeviceError> {
        Ok(Vec::new())
    }

    fn create(&self, settings: &DeviceSettings) -> Result<Option<Box<dyn Backend>>, DeviceError> {
        let checks = match settings.device_type {
            DeviceType::Cpu | DeviceType::IpuModel | DeviceType::OfflineIpu => MemoryChecks::Off,
            DeviceType::Sim => MemoryChecks::Shadow,
            _ => return Ok(None),
        };
        let mut info = DeviceInfo::new(
            settings.device_type,
            settings.target.clone(),
            PayloadKind::Model,
        );
        info.sync_pattern = settings.sync_pattern;
        Ok(Some(Box::new(SoftwareDevice {
            info,
            checks,
            locks: None,
        })))
    }
}
