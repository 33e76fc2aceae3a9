use dtype_bridge::{Converter, Float8_143, Float8_152, Log2Scale};

#[test]
fn scales_outside_the_range_are_refused() {
    assert_eq!(Log2Scale::new(-32), Ok(Log2Scale::MIN));
    assert_eq!("31".parse(), Ok(Log2Scale::MAX));
    for text in ["-33", "32", "1.5", "", "99999999999"] {
        let message = text.parse::<Log2Scale>().unwrap_err().to_string();
        assert!(message.contains("-32 to 31"), "{message}");
    }
}

#[test]
fn decoding_multiplies_by_the_scale() {
    let converter = Converter::default().with_scale(Log2Scale::new(3).unwrap());
    let one = 0x40;
    assert_eq!(converter.decode_to_vec::<Float8_143>(&[one]), [8.0]);
    assert_eq!(
        converter.encode_to_vec::<Float8_143>(&[8.0]),
        (vec![one], 0)
    );
}

#[test]
fn the_best_scale_is_the_smallest_that_holds_every_finite_value() {
    let cases: &[(&[f32], i32)] = &[
        (&[240.0], 0),
        (&[1.0, -240.1], 1),
        (&[120.0], -1),
        (&[1.0, f32::NAN, f32::NEG_INFINITY], -7),
        (&[1e-30], -32),
        (&[1e30], 31),
        (&[0.0, f32::NAN], 0),
        (&[], 0),
    ];
    for &(values, expected) in cases {
        assert_eq!(
            Log2Scale::best_for::<Float8_143>(values).get(),
            expected,
            "{values:?}"
        );
    }
    assert_eq!(Log2Scale::best_for::<Float8_152>(&[7.0]).get(), -13);
}
