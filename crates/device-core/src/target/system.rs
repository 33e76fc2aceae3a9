//! Targets for whole systems, and for hardware that describes itself.

use super::{Target, TargetError};

impl Target {
    /// `ipus` IPUs, or else all, of a named system, in any letter case.
    ///
    /// A system is `IPU-POD<n>` or `BOW-POD<n>`, where `n` is a power of two. One of the
    /// [`Target::PRESET_NAMES`] stands for any number of that chip, and for one by default.
    pub fn from_system(system: &str, ipus: Option<u32>) -> Result<Self, TargetError> {
        if let Ok(chip) = Self::preset(system) {
            return chip.with_ipus(ipus.unwrap_or(1));
        }
        let (chip, size) =
            parse_pod(&system.to_ascii_uppercase()).ok_or_else(|| TargetError::UnknownSystem {
                name: system.into(),
            })?;
        let ipus = ipus.unwrap_or(size);
        if ipus > size {
            return Err(TargetError::OutOfRange {
                figure: "ipus",
                value: ipus.into(),
                max: size.into(),
            });
        }
        chip.with_ipus(ipus)
    }

    /// The published chip of this architecture whose clock is nearest to `clock_hz`.
    ///
    /// Hardware does not report every figure of a target; this supplies the rest.
    pub fn nearest_preset(architecture: &str, clock_hz: u64) -> Option<Self> {
        Self::PRESET_NAMES
            .iter()
            .filter_map(|name| Self::preset(name).ok())
            .filter(|chip| chip.architecture() == architecture)
            .min_by_key(|chip| chip.clock_hz().abs_diff(clock_hz))
    }
}

fn parse_pod(name: &str) -> Option<(Target, u32)> {
    let (family, size) = name.split_once("-POD")?;
    let chip = match family {
        "IPU" => Target::ipu2(),
        "BOW" => Target::bow(),
        _ => return None,
    };
    let size: u32 = size.parse().ok()?;
    size.is_power_of_two().then_some((chip, size))
}
