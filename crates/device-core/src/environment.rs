//! PopTorch's device variables, read once into a value.

use std::ffi::OsString;

use crate::{RequestError, Target};

const MODEL: &str = "POPTORCH_IPU_MODEL";
const SMALL_MODEL: &str = "POPTORCH_SMALL_IPU_MODEL";
const MODEL_VERSION: &str = "POPTORCH_IPU_MODEL_VERSION";
const WAIT: &str = "POPTORCH_WAIT_FOR_IPU";

/// How much of a chip the IPU model has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelSize {
    /// Every tile.
    Full,
    /// [`ModelSize::SMALL_TILES`] tiles.
    Small,
}

impl ModelSize {
    /// Tiles on each IPU of the small model.
    pub const SMALL_TILES: u32 = 4;
}

/// What PopTorch's environment variables ask for. The default is what none being set means.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceEnvironment {
    model: Option<ModelSize>,
    model_version: Option<String>,
    wait: bool,
}

impl DeviceEnvironment {
    /// Reads the variables of this process.
    ///
    /// A switch is on when `true` or a whole number other than zero, and off when `false`, zero,
    /// empty or unset. Anything else is an error that names the variable.
    pub fn from_env() -> Result<Self, RequestError> {
        Self::from_variables(|name| std::env::var_os(name))
    }

    /// Like [`DeviceEnvironment::from_env`], with `lookup` in place of the environment.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Self, RequestError> {
        let text = |name| {
            lookup(name)
                .unwrap_or_default()
                .to_string_lossy()
                .trim()
                .to_owned()
        };
        let switch = |name| {
            let value = text(name);
            parse_switch(&value).map_err(|problem| RequestError::InvalidValue {
                name,
                value,
                problem: problem.into(),
            })
        };
        let model = match (switch(MODEL)?, switch(SMALL_MODEL)?) {
            (true, _) => Some(ModelSize::Full),
            (false, true) => Some(ModelSize::Small),
            (false, false) => None,
        };
        Ok(Self {
            model,
            model_version: Some(text(MODEL_VERSION)).filter(|version| !version.is_empty()),
            wait: switch(WAIT)?,
        })
    }

    /// The model asked for by `POPTORCH_IPU_MODEL` or, failing that, `POPTORCH_SMALL_IPU_MODEL`.
    pub fn model(&self) -> Option<ModelSize> {
        self.model
    }

    /// The full chip named by `POPTORCH_IPU_MODEL_VERSION`, or else `ipu2`.
    pub fn model_chip(&self) -> Result<Target, RequestError> {
        let Some(version) = &self.model_version else {
            return Ok(Target::default());
        };
        Target::resolve(version).map_err(|problem| RequestError::InvalidValue {
            name: MODEL_VERSION,
            value: version.clone(),
            problem: problem.to_string(),
        })
    }

    /// Whether `POPTORCH_WAIT_FOR_IPU` asks to wait, without limit, for busy IPUs.
    pub fn waits(&self) -> bool {
        self.wait
    }
}

pub(crate) fn parse_switch(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "true" => Ok(true),
        "false" | "" => Ok(false),
        other => match other.parse::<i64>() {
            Ok(number) => Ok(number != 0),
            Err(_) => Err("use 1, 0, true or false"),
        },
    }
}
