use dtype_bridge::{Converter, Float8_143, Format, Log2Scale, Overflow, Rounding};

use crate::reference::{OVERFLOW_MODES, Reference, converter};

const TRIALS: usize = 100_000;

fn seeded(converter: Converter, seed: u64) -> Converter {
    converter.with_rounding(Rounding::Stochastic { seed })
}

fn some_scales() -> [Log2Scale; 3] {
    [-5, 0, 3].map(|exponent| Log2Scale::new(exponent).unwrap())
}

/// Checks that `value` only ever becomes `near` or `far`, and that the mean is within five
/// standard errors of it.
fn check_unbiased<F: Format>(converter: Converter, value: f32, near: f64, far: f64) {
    let (codes, _) = converter.encode_to_vec::<F>(&vec![value; TRIALS]);
    let decoded = converter.decode_to_vec::<F>(&codes);
    let count = |target| {
        decoded
            .iter()
            .filter(|&&value| f64::from(value) == target)
            .count()
    };
    assert_eq!(
        count(near) + count(far),
        TRIALS,
        "{value:e} in {}",
        F::DATA_TYPE
    );
    let chance = (f64::from(value) - near) / (far - near);
    let standard_error = (chance * (1.0 - chance) / TRIALS as f64).sqrt();
    let share = count(far) as f64 / TRIALS as f64;
    assert!(
        (share - chance).abs() <= 5.0 * standard_error,
        "{value:e} in {}: {share}, not {chance}",
        F::DATA_TYPE
    );
}

#[test]
fn the_mean_is_the_exact_value() {
    fn check<F: Format>() {
        let mut seed = 0;
        for scale in some_scales() {
            let magnitudes = Reference::new::<F>(scale).magnitudes;
            // Zero, a subnormal, and both sides of a change of exponent.
            for code in [0, 2, magnitudes.len() / 2 - 1, magnitudes.len() / 2] {
                for (fraction, sign) in [(0.01, 1.0), (0.3, -1.0), (0.5, 1.0), (0.97, -1.0)] {
                    let (near, far) = (sign * magnitudes[code], sign * magnitudes[code + 1]);
                    let converter = seeded(converter(scale, Overflow::Nan), seed);
                    check_unbiased::<F>(
                        converter,
                        (near + fraction * (far - near)) as f32,
                        near,
                        far,
                    );
                    seed += 1;
                }
            }
        }
    }
    for_each_format!(check);
}

#[test]
fn exact_and_special_values_encode_as_with_nearest_even() {
    fn check<F: Format>() {
        for scale in some_scales() {
            let exact = Reference::new::<F>(scale)
                .magnitudes
                .into_iter()
                .map(|value| value as f32);
            let values: Vec<_> = exact
                .chain([f32::INFINITY, f32::NAN])
                .flat_map(|value| [value, -value])
                .collect();
            for overflow in OVERFLOW_MODES {
                let encode = |converter: Converter| {
                    let (codes, overflowed) = converter.encode_to_vec::<F>(&values);
                    (
                        codes.into_iter().map(Into::into).collect::<Vec<u32>>(),
                        overflowed,
                    )
                };
                let nearest = converter(scale, overflow);
                assert!(
                    encode(seeded(nearest, 9)) == encode(nearest),
                    "{} with {nearest:?}",
                    F::DATA_TYPE
                );
            }
        }
    }
    for_each_format!(check);
}

#[test]
fn a_seed_repeats_and_other_seeds_are_independent() {
    let halfway = vec![1.0625; TRIALS];
    let encode = |seed| {
        seeded(Converter::default(), seed)
            .encode_to_vec::<Float8_143>(&halfway)
            .0
    };
    let (first, second) = (encode(1), encode(2));
    assert_eq!(first, encode(1));
    for lag in 0..3 {
        for (left, right) in [(&first, &second), (&second, &first)] {
            let agreeing = left
                .iter()
                .zip(&right[lag..])
                .filter(|(left, right)| left == right);
            assert!(agreeing.count().abs_diff(TRIALS / 2) < TRIALS / 100);
        }
    }
}
