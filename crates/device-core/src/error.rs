//! Why a device could not be had or used.

use std::error::Error;
use std::io;
use std::path::PathBuf;

use crate::{Contention, DeviceQuery, DeviceType, InputError, Target, TargetError};

/// Why a device could not be had or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// No such device exists, so waiting would not help.
    #[error("no IPU hardware {}: {}", lack_of(wanted), reasons.join("; "))]
    NoHardware {
        /// What was asked for.
        wanted: DeviceQuery,
        /// What each provider has instead, or why it is unavailable.
        reasons: Vec<String>,
    },
    /// Such devices exist, but all are in use.
    #[error("{0}")]
    Busy(Contention),
    /// No machine could meet the request.
    #[error(transparent)]
    BadRequest(#[from] RequestError),
    /// A provider cannot work on this machine, for want of a library, say.
    ///
    /// The manager goes on to its other providers, and reports the reason in
    /// [`DeviceError::NoHardware`].
    #[error("{reason}")]
    Unavailable {
        /// The cause and its fix.
        reason: String,
    },
    /// No provider of the manager makes this type of device.
    #[error("no registered provider makes {device_type} devices; add the model provider")]
    NoProvider {
        /// What was asked for.
        device_type: DeviceType,
    },
    /// An offline device was asked to attach or to load a program.
    #[error("an offline device only compiles; acquire hardware or an IPU model to run the result")]
    Offline,
    /// The device was detached after the engine was loaded.
    #[error("the device was detached after this program was loaded; load the program again")]
    Detached,
    /// The image is damaged, or was built for another target.
    #[error("the device refuses the executable")]
    InvalidImage(#[source] Box<dyn Error + Send + Sync>),
    /// The program needs more tile memory than the device has.
    #[error(
        "IPU {ipu} needs {needed_bytes} bytes on each tile but has {available_bytes}; \
         compile for more IPUs or smaller inputs"
    )]
    OutOfMemory {
        /// The position of the IPU in the device.
        ipu: u32,
        /// What the program needs on each tile.
        needed_bytes: u64,
        /// What each tile has.
        available_bytes: u64,
    },
    /// The inputs are not those that the program takes.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The access log could not be opened.
    #[error("cannot append to the device access log {path:?}")]
    AccessLog {
        /// The log file.
        path: PathBuf,
        /// The operating system's reason.
        source: io::Error,
    },
    /// A failure that only one provider has. Downcast it to that provider's error type.
    #[error(transparent)]
    Provider(Box<dyn Error + Send + Sync>),
}

impl DeviceError {
    /// Wraps a provider's own error.
    pub fn provider(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Provider(error.into())
    }

    /// Wraps the reason for refusing an image.
    pub fn invalid_image(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::InvalidImage(error.into())
    }

    /// Whether the request was sound but this machine has no device to give, now or ever.
    pub fn is_no_device(&self) -> bool {
        matches!(
            self,
            Self::NoHardware { .. }
                | Self::Busy(_)
                | Self::Unavailable { .. }
                | Self::NoProvider { .. }
        )
    }
}

impl From<TargetError> for DeviceError {
    fn from(error: TargetError) -> Self {
        Self::BadRequest(error.into())
    }
}

/// A request for any device at all is not worth repeating.
fn lack_of(wanted: &DeviceQuery) -> String {
    if *wanted == DeviceQuery::default() {
        "is available".into()
    } else {
        format!("matches the request for {wanted}")
    }
}

/// What is wrong with a request or a setting.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// Devices have 1, 2, 4, ... IPUs.
    #[error(
        "a device cannot have {ipus} IPUs; ask for a power of two from 1 to {}",
        Target::MAX_IPUS
    )]
    IpuCount {
        /// The count asked for.
        ipus: u32,
    },
    /// Acquiring means attaching, sooner or later.
    #[error("a device that never connects cannot be acquired; create an offline device instead")]
    NeverConnects,
    /// Devices of this type are acquired, not created.
    #[error("{device_type} devices cannot be created from settings; acquire one instead")]
    NotCreatable {
        /// The type asked for.
        device_type: DeviceType,
    },
    /// Two settings exclude each other.
    #[error("{first} cannot be combined with {second}; leave one of them out")]
    Conflict {
        /// One setting, in words.
        first: String,
        /// The other.
        second: String,
    },
    /// A word is not one of the known spellings.
    #[error("unknown {what} {name:?}; use one of {}", known.join(", "))]
    UnknownName {
        /// What the word should have named.
        what: &'static str,
        /// The word as given.
        name: String,
        /// The valid spellings.
        known: &'static [&'static str],
    },
    /// This type of device does not take the option.
    #[error(
        "{device_type} devices have no option {key:?}; they take {}",
        if known.is_empty() { "none".into() } else { known.join(", ") }
    )]
    UnknownOption {
        /// The type of device.
        device_type: DeviceType,
        /// The key as given.
        key: String,
        /// The keys that it takes.
        known: &'static [&'static str],
    },
    /// A device option or an environment variable has an unusable value.
    #[error("{name} is set to {value:?}: {problem}")]
    InvalidValue {
        /// The option or variable.
        name: &'static str,
        /// Its value.
        value: String,
        /// What is wrong with it.
        problem: String,
    },
    /// The target is unknown or impossible.
    #[error(transparent)]
    Target(#[from] TargetError),
}
