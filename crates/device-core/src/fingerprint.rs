//! Digests that name a target or a device in cache keys.

use std::fmt;

/// A digest that is the same in every process, on every machine and in every release.
///
/// It prints as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint(blake3::Hash);

impl Fingerprint {
    /// `context` keeps digests of different things apart. The numbers have a fixed width and, for
    /// one context, a fixed count, so two different inputs never feed the same bytes to the hash.
    pub(crate) fn new(context: &str, numbers: &[u64], text: &str) -> Self {
        let mut hasher = blake3::Hasher::new_derive_key(context);
        for number in numbers {
            hasher.update(&number.to_le_bytes());
        }
        hasher.update(text.as_bytes());
        Self(hasher.finalize())
    }

    /// The digest itself.
    pub fn as_bytes(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_hex())
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fingerprint({self})")
    }
}
