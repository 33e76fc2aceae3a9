//! Statuses, variable-length results and new handles, as `Result`s.

use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::library;
use super::sys::{self, Functions, ipukit_status};
use crate::{HardwareError, LoadError, VendorErrorKind};

/// Enough for most results in one call.
const FIRST_CAPACITY: usize = 256;
/// A result can grow between calls, as the list of devices does, but not for ever.
const MAX_ATTEMPTS: usize = 4;

/// The loaded library. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Shim(Arc<Functions>);

/// Why a call gave no result.
enum Failure {
    /// The shim holds the reason.
    Reported,
    Faulty(&'static str),
}

impl Shim {
    pub(crate) fn load(path: &Path) -> Result<Self, LoadError> {
        library::load(path).map(|functions| Self(Arc::new(functions)))
    }

    pub(crate) fn sdk_version(&self) -> Result<String, HardwareError> {
        // SAFETY: `list` passes a buffer of the stated capacity.
        let version = self.list("read the SDK's version", |text, capacity, length| unsafe {
            self.0.ipukit_sdk_version(text, capacity, length)
        });
        version.map(to_text)
    }

    /// The ids of the devices that have `ipus` IPUs, or of all.
    pub(crate) fn device_ids(&self, ipus: Option<u32>) -> Result<Vec<u32>, HardwareError> {
        // SAFETY: `list` passes a buffer of the stated capacity.
        self.list("list the devices", |ids, capacity, length| unsafe {
            self.0
                .ipukit_enumerate(ipus.unwrap_or(0), ids, capacity, length)
        })
    }

    pub(super) fn raw(&self) -> &Functions {
        &self.0
    }

    /// Call this straight after the function that gave `status`, on the same thread.
    pub(super) fn check(
        &self,
        action: &'static str,
        status: ipukit_status,
    ) -> Result<(), HardwareError> {
        check_status(status).map_err(|failure| self.explain(action, failure))
    }

    /// Calls a function that ends in `(buffer, capacity, length)`.
    pub(super) fn list<T: Copy + Default>(
        &self,
        action: &'static str,
        call: impl FnMut(*mut T, usize, &mut usize) -> ipukit_status,
    ) -> Result<Vec<T>, HardwareError> {
        fetch(call).map_err(|failure| self.explain(action, failure))
    }

    /// Calls a function that makes a handle. The caller must free it.
    pub(super) fn handle<T>(
        &self,
        action: &'static str,
        call: impl FnOnce(&mut *mut T) -> ipukit_status,
    ) -> Result<NonNull<T>, HardwareError> {
        let mut handle = ptr::null_mut();
        self.check(action, call(&mut handle))?;
        NonNull::new(handle).ok_or(HardwareError::FaultyShim {
            action,
            problem: "it gave a null handle",
        })
    }

    fn explain(&self, action: &'static str, failure: Failure) -> HardwareError {
        if let Failure::Faulty(problem) = failure {
            return HardwareError::FaultyShim { action, problem };
        }
        let mut kind = sys::IPUKIT_ERROR_OTHER;
        // SAFETY: `fetch` passes a buffer of the stated capacity, and `kind` outlives the call.
        let message = fetch(|message, capacity, length| unsafe {
            self.0
                .ipukit_last_error(&mut kind, message, capacity, length)
        });
        let message = message.unwrap_or_else(|_| b"its message could not be read".into());
        HardwareError::Vendor {
            action,
            kind: kind_of(kind),
            message: to_text(message),
        }
    }
}

pub(super) fn to_text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).trim_end().to_owned()
}

fn check_status(status: ipukit_status) -> Result<(), Failure> {
    match status {
        sys::IPUKIT_OK => Ok(()),
        sys::IPUKIT_FAILED => Err(Failure::Reported),
        _ => Err(Failure::Faulty(
            "it gave a status that the call does not have",
        )),
    }
}

fn fetch<T: Copy + Default>(
    mut call: impl FnMut(*mut T, usize, &mut usize) -> ipukit_status,
) -> Result<Vec<T>, Failure> {
    let mut buffer = Vec::new();
    let mut length = FIRST_CAPACITY;
    for _ in 0..MAX_ATTEMPTS {
        buffer.clear();
        let reserved = buffer.try_reserve_exact(length);
        reserved.map_err(|_| Failure::Faulty("it asked for a buffer larger than memory"))?;
        buffer.resize(length, T::default());
        let status = call(buffer.as_mut_ptr(), buffer.len(), &mut length);
        if status == sys::IPUKIT_BUFFER_TOO_SMALL {
            continue;
        }
        check_status(status)?;
        if length > buffer.len() {
            return Err(Failure::Faulty("it claimed more than the buffer holds"));
        }
        buffer.truncate(length);
        return Ok(buffer);
    }
    Err(Failure::Faulty("no buffer was large enough for it"))
}

fn kind_of(code: sys::ipukit_error_kind) -> VendorErrorKind {
    match code {
        sys::IPUKIT_ERROR_INVALID_ARGUMENT => VendorErrorKind::InvalidArgument,
        sys::IPUKIT_ERROR_HOST_MEMORY => VendorErrorKind::HostMemory,
        sys::IPUKIT_ERROR_TILE_MEMORY => VendorErrorKind::TileMemory,
        sys::IPUKIT_ERROR_POPART => VendorErrorKind::Popart,
        sys::IPUKIT_ERROR_POPLAR => VendorErrorKind::Poplar,
        sys::IPUKIT_ERROR_APPLICATION => VendorErrorKind::Application,
        sys::IPUKIT_ERROR_RECOVERABLE => VendorErrorKind::Recoverable,
        sys::IPUKIT_ERROR_UNRECOVERABLE => VendorErrorKind::Unrecoverable,
        _ => VendorErrorKind::Other,
    }
}
