//! What the cache holds for one key.

use bytes::Bytes;

use crate::Profile;

/// Labels are for listings, and a bound on them keeps every manifest small.
const MAX_LABEL_BYTES: usize = 256;

/// An executable and, if one was made, the profile of that very executable. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    executable: Bytes,
    profile: Option<Profile>,
    label: String,
}

impl Entry {
    /// An entry with no profile and no label.
    pub fn new(executable: impl Into<Bytes>) -> Self {
        Self {
            executable: executable.into(),
            profile: None,
            label: String::new(),
        }
    }

    /// Sets or clears the profile.
    #[must_use]
    pub fn with_profile(mut self, profile: impl Into<Option<Profile>>) -> Self {
        self.profile = profile.into();
        self
    }

    /// Sets a description for people who list the cache. It is cut to 256 bytes.
    #[must_use]
    pub fn with_label(mut self, label: impl Into<String>) -> Self {
        self.label = label.into();
        let end = self.label.floor_char_boundary(MAX_LABEL_BYTES);
        self.label.truncate(end);
        self
    }

    /// The executable's bytes.
    pub fn executable(&self) -> &Bytes {
        &self.executable
    }

    /// The executable's profile, if it was stored with one.
    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_ref()
    }

    /// The description given when the entry was made.
    pub fn label(&self) -> &str {
        &self.label
    }
}
