//! Finding and loading the shim.

use std::error::Error;
use std::path::Path;

use libloading::Library;

use super::sys::{Functions, IPUKIT_ABI_VERSION};
use crate::LoadError;

/// A `path` with no folder is looked for on the loader's path.
pub(super) fn load(path: &Path) -> Result<Functions, LoadError> {
    let _span = tracing::info_span!("load shim").entered();
    let missing_symbol = |error| LoadError::MissingSymbol {
        path: path.to_owned(),
        reason: reason(&error),
    };
    let library = open(path)?;
    // The version comes first, since another version may well have other functions.
    // SAFETY: every version of the header declares this function in this way.
    let found = unsafe {
        let version = library.get::<unsafe extern "C" fn() -> u32>("ipukit_abi_version");
        version.map_err(missing_symbol)?()
    };
    if found != IPUKIT_ABI_VERSION {
        return Err(LoadError::VersionMismatch {
            path: path.to_owned(),
            found,
            expected: IPUKIT_ABI_VERSION,
        });
    }
    // SAFETY: the versions match, so the functions have the types of the bindings.
    unsafe { Functions::from_library(library) }.map_err(missing_symbol)
}

/// The library then stays loaded for good: the SDK is not known to survive being unloaded.
fn open(path: &Path) -> Result<Library, LoadError> {
    let explain = |error| {
        let reason = reason(&error);
        if is_absent(path, &reason) {
            LoadError::LibraryNotFound {
                path: path.to_owned(),
            }
        } else {
            LoadError::Unloadable {
                path: path.to_owned(),
                reason,
            }
        }
    };
    std::mem::forget(open_binding_now(path).map_err(explain)?);
    open_binding_now(path).map_err(explain)
}

/// With lazy binding, a symbol that this SDK lacks would end the process in the middle of a run.
#[cfg(unix)]
fn open_binding_now(path: &Path) -> Result<Library, libloading::Error> {
    use libloading::os::unix;
    // SAFETY: loading runs the library's initialisers. Naming it as the shim is what trusts it.
    unsafe { unix::Library::open(Some(path), unix::RTLD_NOW | unix::RTLD_LOCAL) }.map(Library::from)
}

#[cfg(not(unix))]
fn open_binding_now(path: &Path) -> Result<Library, libloading::Error> {
    // SAFETY: loading runs the library's initialisers. Naming it as the shim is what trusts it.
    unsafe { Library::new(path) }
}

/// Tells a missing shim from a missing library that the shim needs.
fn is_absent(path: &Path, reason: &str) -> bool {
    if path.parent() != Some(Path::new("")) {
        return !path.exists();
    }
    // After a search only the message tells, and glibc's starts with the file that is at fault.
    // The SDK runs on no other C library.
    let name = path.display();
    reason.starts_with(&format!("{name}:")) || !cfg!(target_env = "gnu")
}

/// The loader's own words, which `libloading` keeps in the source.
fn reason(error: &libloading::Error) -> String {
    error.source().unwrap_or(error).to_string()
}
