//! The entry point: where the shim is, and which devices it has.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use device_core::provider::{Backend, Provider};
use device_core::{DeviceError, DeviceQuery, DeviceSettings, DeviceType};

use crate::LoadError;
use crate::backend::HardwareDevice;
use crate::ffi::Shim;

const SHIM_VARIABLE: &str = "IPUKIT_SHIM";
const SHIM_FILE_NAME: &str = "libipukit_shim.so";

/// Real IPUs, and offline devices that compile for them, through the shim.
///
/// The shim is loaded at first use. It is native code that runs in this process, so name only a
/// library that you trust.
#[derive(Clone, Default)]
pub struct HardwareProvider {
    path: Option<PathBuf>,
    shim: OnceLock<Result<Shim, LoadError>>,
}

impl HardwareProvider {
    /// Looks for `libipukit_shim.so` on the loader's path.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses this library and no other. A bare name that is no file here goes to the loader.
    pub fn with_shim(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        // The loader would not look in the working directory.
        Self {
            path: Some(path.canonicalize().unwrap_or(path)),
            ..Self::default()
        }
    }

    /// Uses the library in `IPUKIT_SHIM` if that is set, and else the loader's path.
    pub fn from_env() -> Self {
        Self::from_variables(|name| std::env::var_os(name))
    }

    /// Like [`from_env`](Self::from_env), with `variable` in place of the environment.
    pub fn from_variables(variable: impl Fn(&str) -> Option<OsString>) -> Self {
        variable(SHIM_VARIABLE)
            .filter(|path| !path.is_empty())
            .map_or_else(Self::new, Self::with_shim)
    }

    /// Loads the shim now. A manager shows the same failure only as a reason for having no hardware.
    pub fn load(&self) -> Result<(), LoadError> {
        self.loaded().map(drop)
    }

    fn loaded(&self) -> Result<&Shim, LoadError> {
        let path = self.path.as_deref().unwrap_or(Path::new(SHIM_FILE_NAME));
        self.shim
            .get_or_init(|| Shim::load(path))
            .as_ref()
            .map_err(Clone::clone)
    }

    fn available(&self) -> Result<&Shim, DeviceError> {
        self.loaded().map_err(|error| DeviceError::Unavailable {
            reason: error.to_string(),
        })
    }
}

impl Provider for HardwareProvider {
    fn name(&self) -> &str {
        "hardware"
    }

    fn enumerate(&self, query: &DeviceQuery) -> Result<Vec<Box<dyn Backend>>, DeviceError> {
        let shim = self.available()?;
        let _span = tracing::info_span!("list hardware").entered();
        let mut ids = shim.device_ids(query.ipus)?;
        ids.retain(|&id| query.id.is_none_or(|wanted| wanted.0 == id));
        ids.into_iter()
            .map(|id| Ok(Box::new(HardwareDevice::open(shim, id, query)?) as _))
            .collect()
    }

    fn create(&self, settings: &DeviceSettings) -> Result<Option<Box<dyn Backend>>, DeviceError> {
        if settings.device_type != DeviceType::OfflineIpu {
            return Ok(None);
        }
        Ok(Some(Box::new(HardwareDevice::offline(
            self.available()?,
            settings,
        )?)))
    }
}

impl fmt::Debug for HardwareProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HardwareProvider")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}
