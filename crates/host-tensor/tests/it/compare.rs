use host_tensor::{DataType, Element, Tensor, TensorError, compare};

use crate::vector;

fn error<E: Element, A: Element>(expected: &[E], actual: &[A]) -> f64 {
    compare(&vector(expected), &vector(actual))
        .unwrap()
        .relative_error
}

#[test]
fn the_error_is_relative_to_the_largest_expected_value() {
    let comparison = compare(
        &vector(&[-8.0_f32, 0.0, 1.0]),
        &vector(&[-8.0_f64, 0.5, 2.0]),
    )
    .unwrap();
    assert_eq!(comparison.relative_error, 0.125);
    let worst = comparison.worst.unwrap();
    assert_eq!((worst.index, worst.expected, worst.actual), (2, 1.0, 2.0));
    assert_eq!(error(&[0.0], &[0.25]), 0.25);
    assert_eq!(error::<f32, f32>(&[], &[]), 0.0);
}

#[test]
fn nans_and_infinities_match_only_themselves() {
    let (nan, infinity) = (f64::NAN, f64::INFINITY);
    assert_eq!(error(&[nan, infinity, 2.0], &[nan, infinity, 3.0]), 0.5);
    for (expected, actual) in [
        (nan, 1.0),
        (1.0, nan),
        (infinity, -infinity),
        (infinity, 1.0),
    ] {
        assert_eq!(error(&[expected], &[actual]), infinity);
    }
}

#[test]
fn integers_must_match_exactly() {
    assert_eq!(error(&[i64::MAX], &[i64::MAX - 1]), f64::INFINITY);
    assert_eq!(error(&[7_i64], &[7_u8]), 0.0);
}

#[test]
fn stored_bit_patterns_match_their_type() {
    let stored = vector(&[0x3f80_u16]);
    let actual = stored.reinterpret(DataType::Bfloat16).unwrap();
    assert_eq!(compare(&stored, &actual).unwrap().worst, None);
}

#[test]
fn shapes_must_be_equal() {
    let column = Tensor::from_slice([2, 1], &[1_u8, 2]).unwrap();
    assert!(matches!(
        compare(&column, &vector(&[1_u8, 2])),
        Err(TensorError::NotComparable { .. })
    ));
}
