//! Sizes as people write them.

/// Unit prefixes in rising order; each is 1000 or 1024 times the one before.
const PREFIXES: &str = "kmgtpe";

/// Why a text is not a size.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SizeError {
    /// The text is not a number with an optional unit.
    #[error("expected a size such as 4096, 512MiB or 1.5GB, with no thousands separators")]
    Malformed,
    /// The number is below zero.
    #[error("a size cannot be negative")]
    Negative,
    /// The unit is not one of those known.
    #[error(
        "unknown unit; use B, KiB, MiB, GiB or TiB (powers of 1024) or kB, MB, GB or TB (powers of 1000)"
    )]
    UnknownUnit,
    /// The unit is a bare prefix, which some tools read as a power of 1000 and others of 1024.
    #[error(
        "the unit {prefix} is ambiguous; write {prefix}iB for powers of 1024 or {prefix}B for powers of 1000"
    )]
    AmbiguousUnit {
        /// The prefix, in upper case.
        prefix: char,
    },
    /// The number has a decimal point but counts single bytes.
    #[error("a number of bytes must be whole and have no thousands separators")]
    Fractional,
    /// The size does not fit 64 bits.
    #[error("a size must be below 16 EiB")]
    TooLarge,
}

/// Reads a number of bytes with an optional unit, in any letter case.
///
/// `KiB`, `MiB`, `GiB`... are powers of 1024 and `kB`, `MB`, `GB`... powers of 1000. A fraction
/// of a unit is rounded down to whole bytes.
///
/// ```
/// # use memory_planner::parse_size;
/// assert_eq!(parse_size("512MiB"), Ok(512 << 20));
/// assert_eq!(parse_size("1.5 kb"), Ok(1500));
/// ```
///
/// # Errors
///
/// When the text is not a size, or could mean two different ones (`1M`, `1,024`, `1.024`).
pub fn parse_size(text: &str) -> Result<u64, SizeError> {
    let text = text.trim();
    if text.starts_with('-') {
        return Err(SizeError::Negative);
    }
    let number = text.trim_end_matches(char::is_alphabetic);
    let (whole, fraction) = split_decimal(number.trim_end()).ok_or(SizeError::Malformed)?;
    let unit = unit_bytes(&text[number.len()..])?;
    if unit == 1 && !is_harmless_fraction(fraction) {
        return Err(SizeError::Fractional);
    }
    // Horner's rule from the last digit: exact for any number of digits, and never above `unit`.
    let fraction_bytes = (fraction.bytes().rev()).fold(0, |bytes, digit| {
        (bytes + u64::from(digit - b'0') * unit) / 10
    });
    (whole.parse::<u64>().ok())
        .and_then(|whole| whole.checked_mul(unit)?.checked_add(fraction_bytes))
        .ok_or(SizeError::TooLarge)
}

/// The digits before and after an optional decimal point.
fn split_decimal(number: &str) -> Option<(&str, &str)> {
    let number = number.strip_prefix('+').unwrap_or(number);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let all_digits = (whole.bytes().chain(fraction.bytes())).all(|byte| byte.is_ascii_digit());
    (all_digits && !whole.is_empty()).then_some((whole, fraction))
}

/// Data frames write whole numbers as `12.0`, but `12.000` is twelve thousand in much of Europe.
pub(crate) fn is_harmless_fraction(digits: &str) -> bool {
    digits.len() != 3 && digits.bytes().all(|digit| digit == b'0')
}

fn unit_bytes(unit: &str) -> Result<u64, SizeError> {
    let unit = unit.to_ascii_lowercase();
    if matches!(unit.as_str(), "" | "b" | "byte" | "bytes") {
        return Ok(1);
    }
    let (prefix, power) = (PREFIXES.chars().zip(1..))
        .find(|&(prefix, _)| unit.starts_with(prefix))
        .ok_or(SizeError::UnknownUnit)?;
    match &unit[1..] {
        "ib" | "i" => Ok(1024_u64.pow(power)),
        "b" => Ok(1000_u64.pow(power)),
        "" => Err(SizeError::AmbiguousUnit {
            prefix: prefix.to_ascii_uppercase(),
        }),
        _ => Err(SizeError::UnknownUnit),
    }
}
