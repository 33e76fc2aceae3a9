//! What counts as a pass.

use ipukit::tensor::Tensor;

/// The suite's own tolerance.
const RELATIVE: f64 = 1e-3;
const ABSOLUTE: f64 = 1e-7;
/// How far past that tolerance an answer is wrong rather than imprecise.
const MARGIN: f64 = 1e-4;

/// Ordered from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Pass,
    NearMiss,
    Random,
    Refused,
    Wrong,
    Failed,
    Panicked,
    Hung,
}

impl Verdict {
    pub(super) const ALL: [Self; 8] = [
        Self::Pass,
        Self::NearMiss,
        Self::Random,
        Self::Refused,
        Self::Wrong,
        Self::Failed,
        Self::Panicked,
        Self::Hung,
    ];

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Pass => "passed",
            Self::NearMiss => "within 1e-4 of the tolerance",
            Self::Random => "random, so only its type is checked",
            Self::Refused => "refused by op name",
            Self::Wrong => "wrong",
            Self::Failed => "failed without naming an op",
            Self::Panicked => "panicked",
            Self::Hung => "hung",
        }
    }

    pub(super) fn is_fault(self) -> bool {
        self >= Self::Wrong
    }
}

pub(super) fn judge(expected: &Tensor, actual: &Tensor, is_random: bool) -> (Verdict, String) {
    let (wanted, got) = (expected.tensor_type(), actual.tensor_type());
    if wanted != got {
        return (Verdict::Wrong, format!("({got} for {wanted})"));
    }
    if is_random {
        return (Verdict::Random, String::new());
    }
    if expected.bytes() == actual.bytes() {
        return (Verdict::Pass, String::new());
    }
    if !wanted.data_type().is_float() {
        return (Verdict::Wrong, "(integers differ)".into());
    }
    let pairs = expected.to_f64s().into_iter().zip(actual.to_f64s());
    match pairs.map(|(e, a)| excess(e, a)).fold(0.0, f64::max) {
        0.0 => (Verdict::Pass, String::new()),
        excess if excess <= MARGIN => (Verdict::NearMiss, format!("(by {excess:.1e})")),
        excess => (Verdict::Wrong, format!("(by {excess:.1e})")),
    }
}

/// How far a value lies outside the tolerance. Never NaN.
fn excess(expected: f64, actual: f64) -> f64 {
    if expected.is_finite() && actual.is_finite() {
        (actual - expected).abs() - (ABSOLUTE + RELATIVE * expected.abs())
    } else if expected == actual || (expected.is_nan() && actual.is_nan()) {
        0.0
    } else {
        f64::INFINITY
    }
}
