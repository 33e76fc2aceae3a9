use dtype_bridge::{narrow_f64, narrow_i64, narrow_u64};

#[test]
fn integers_narrow_up_to_the_limits() {
    assert_eq!(
        narrow_i64(&[-1 << 31, 0, (1 << 31) - 1]).unwrap(),
        [i32::MIN, 0, i32::MAX]
    );
    assert_eq!(narrow_u64(&[0, (1 << 32) - 1]).unwrap(), [0, u32::MAX]);
}

#[test]
fn the_first_misfit_is_reported() {
    let error = narrow_i64(&[0, 1 << 31, i64::MIN]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "element 1 is 2147483648, which does not fit int32"
    );
    assert_eq!(narrow_i64(&[(-1 << 31) - 1]).unwrap_err().index, 0);
    assert_eq!(narrow_u64(&[1, 2, 1 << 32]).unwrap_err().index, 2);
    let error = narrow_f64(&[f64::INFINITY, -1e39]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "element 1 is -1e39, which does not fit float32"
    );
}

#[test]
fn floats_round_and_keep_special_values() {
    let narrow = narrow_f64(&[0.1, 1e-60, f64::NEG_INFINITY, f32::MAX.into(), f64::NAN]).unwrap();
    assert_eq!(narrow[..4], [0.1, 0.0, f32::NEG_INFINITY, f32::MAX]);
    assert!(narrow[4].is_nan());
}
