//! Tests of the manager and its devices, on a provider that lives in memory.

mod access_log;
mod acquiring;
#[cfg(feature = "conformance")]
mod conformance;
mod fake;
mod settings;
mod targets;

use std::ffi::OsString;

/// A lookup for the `from_variables` constructors.
fn variables(pairs: &[(&str, &str)]) -> impl Fn(&str) -> Option<OsString> {
    move |name| {
        pairs
            .iter()
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value.into())
    }
}
