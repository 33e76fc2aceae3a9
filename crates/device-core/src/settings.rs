//! Settings for the devices that are created rather than acquired.

use std::fmt::Display;
use std::str::FromStr;

use crate::environment::parse_switch;
use crate::{DeviceType, RequestError, SyncPattern, Target};

const IPUS: &str = "numIPUs";
const TILES: &str = "tilesPerIPU";
const VERSION: &str = "ipuVersion";
const COMPILE_IPU_CODE: &str = "compileIPUCode";
const SYNC_PATTERN: &str = "syncPattern";
const GATEWAY_MODE: &str = "gatewayMode";

/// Describes a cpu, ipu-model, sim or offline device for
/// [`DeviceManager::create`](crate::DeviceManager::create).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceSettings {
    /// The kind of device.
    pub device_type: DeviceType,
    /// The chip and the IPU count.
    pub target: Target,
    /// How the IPUs of an offline device will synchronise.
    pub sync_pattern: SyncPattern,
    /// Whether an offline device stands for IPUs behind a gateway. Only the vendor's compiler
    /// acts on it.
    pub gateway_mode: bool,
}

impl DeviceSettings {
    /// A device of any type but [`DeviceType::Ipu`].
    pub fn new(device_type: DeviceType, target: Target) -> Self {
        Self {
            device_type,
            target,
            sync_pattern: SyncPattern::default(),
            gateway_mode: false,
        }
    }

    /// The host, with no memory limit.
    pub fn cpu() -> Self {
        Self::new(DeviceType::Cpu, Target::cpu())
    }

    /// A software model of the target.
    pub fn ipu_model(target: Target) -> Self {
        Self::new(DeviceType::IpuModel, target)
    }

    /// A software model of the target that checks every memory read.
    pub fn sim(target: Target) -> Self {
        Self::new(DeviceType::Sim, target)
    }

    /// A device that only compiles for the target.
    pub fn offline(target: Target) -> Self {
        Self::new(DeviceType::OfflineIpu, target)
    }

    /// Reads PopART's string options. Keys and values may have any letter case.
    ///
    /// | Type | Keys |
    /// |---|---|
    /// | cpu | none |
    /// | ipu-model | `numIPUs`, `tilesPerIPU`, `ipuVersion`, `compileIPUCode` (no effect) |
    /// | sim | `numIPUs`, `tilesPerIPU`, `ipuVersion` |
    /// | offline-ipu | `numIPUs`, `tilesPerIPU`, `ipuVersion`, `syncPattern`, `gatewayMode` |
    ///
    /// The default is one full `ipu2` chip. `ipuVersion` goes to [`Target::resolve`].
    pub fn from_options(
        device_type: DeviceType,
        options: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, RequestError> {
        let known: &[&str] = match device_type {
            DeviceType::Ipu => return Err(RequestError::NotCreatable { device_type }),
            DeviceType::Cpu => &[],
            DeviceType::IpuModel => &[IPUS, TILES, VERSION, COMPILE_IPU_CODE],
            DeviceType::Sim => &[IPUS, TILES, VERSION],
            DeviceType::OfflineIpu => &[IPUS, TILES, VERSION, SYNC_PATTERN, GATEWAY_MODE],
        };
        let options = Options::new(device_type, known, options)?;
        if device_type == DeviceType::Cpu {
            return Ok(Self::cpu());
        }
        // The model has no IPU code to compile, but a bad value is still a mistake to report.
        options.parse(COMPILE_IPU_CODE, parse_switch)?;
        Ok(Self {
            device_type,
            target: options.target()?,
            sync_pattern: options
                .parse(SYNC_PATTERN, SyncPattern::from_str)?
                .unwrap_or_default(),
            gateway_mode: options
                .parse(GATEWAY_MODE, parse_switch)?
                .unwrap_or_default(),
        })
    }
}

/// String options whose keys are known and in their usual spelling.
struct Options(Vec<(&'static str, String)>);

impl Options {
    fn new(
        device_type: DeviceType,
        known: &'static [&'static str],
        options: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, RequestError> {
        let mut pairs = Vec::new();
        for (key, value) in options {
            let key = key.as_ref();
            let Some(&key) = known.iter().find(|known| known.eq_ignore_ascii_case(key)) else {
                let key = key.into();
                return Err(RequestError::UnknownOption {
                    device_type,
                    key,
                    known,
                });
            };
            pairs.push((key, value.as_ref().to_owned()));
        }
        Ok(Self(pairs))
    }

    /// Parses the last value given for `name`.
    fn parse<T, E: Display>(
        &self,
        name: &'static str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, RequestError> {
        let Some((_, value)) = self.0.iter().rfind(|(key, _)| *key == name) else {
            return Ok(None);
        };
        parse(value.trim())
            .map(Some)
            .map_err(|problem| RequestError::InvalidValue {
                name,
                value: value.clone(),
                problem: problem.to_string(),
            })
    }

    fn target(&self) -> Result<Target, RequestError> {
        let mut target = self.parse(VERSION, Target::resolve)?.unwrap_or_default();
        for (name, resize) in [
            (IPUS, Target::with_ipus as fn(&Target, u32) -> _),
            (TILES, Target::with_tiles),
        ] {
            let resized = self.parse(name, |text| {
                let count = text.parse().map_err(|_| "use a whole number above 0")?;
                resize(&target, count).map_err(|error| error.to_string())
            })?;
            target = resized.unwrap_or(target);
        }
        Ok(target)
    }
}
