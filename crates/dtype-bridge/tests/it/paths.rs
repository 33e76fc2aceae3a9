//! The vector paths against the portable one, wherever a slice starts and ends.

use std::ops::Range;

use dtype_bridge::{Converter, Format, InstructionSet, Log2Scale, Overflow};
use fastrand::Rng;

use crate::reference::converter;

/// Ordinary numbers, with special ones in one stretch so that both branches of a kernel are taken.
fn sample_values(count: usize) -> Vec<f32> {
    let mut rng = Rng::with_seed(1);
    let special = [f32::NAN, f32::INFINITY, f32::MIN, 1e6, -0.0, 1e-40];
    let next = |position| match rng.usize(..100) {
        index if index < special.len() && (150..1000).contains(&position) => special[index],
        _ => (rng.f32() - 0.5) * 10_f32.powi(rng.i32(-6..2)),
    };
    (0..count).map(next).collect()
}

/// Converts `values` to and from `window` of larger buffers, and returns the buffers whole so that
/// a stray write shows.
fn round_trip<F: Format>(
    converter: Converter,
    values: &[f32],
    window: Range<usize>,
) -> (Vec<u32>, Vec<u32>, usize) {
    let mut codes = vec![F::Code::default(); window.end + 64];
    let mut decoded = vec![-1.0_f32; window.end + 64];
    let overflowed = converter
        .encode::<F>(values, &mut codes[window.clone()])
        .unwrap();
    converter
        .decode::<F>(&codes[window.clone()], &mut decoded[window])
        .unwrap();
    let codes = codes.into_iter().map(Into::into).collect();
    (
        codes,
        decoded.into_iter().map(f32::to_bits).collect(),
        overflowed,
    )
}

#[track_caller]
fn check_paths_agree<F: Format>(values: &[f32], offset: usize) {
    let converter = converter(Log2Scale::new(-1).unwrap(), Overflow::Saturate);
    let run = |set| {
        round_trip::<F>(
            converter.with_instructions(set),
            values,
            offset..offset + values.len(),
        )
    };
    let expected = run(InstructionSet::PORTABLE);
    for instructions in InstructionSet::available().filter(|&set| set != InstructionSet::PORTABLE) {
        assert!(
            run(instructions) == expected,
            "{instructions} differs on {} {} values at offset {offset}",
            values.len(),
            F::DATA_TYPE
        );
    }
}

#[test]
fn paths_agree_at_every_length_and_alignment() {
    fn check<F: Format>() {
        let values = sample_values(512);
        for length in 0..=260 {
            for offset in 0..64 {
                // The source moves with the length too, so that the two alignments vary apart.
                check_paths_agree::<F>(&values[(offset + length) % 17..][..length], offset);
            }
        }
    }
    for_each_format!(check);
}

#[test]
fn paths_agree_on_outputs_that_bypass_the_cache() {
    fn check<F: Format>() {
        let count = (8 << 20) / size_of::<F::Code>() + 77;
        let values: Vec<_> = sample_values(10_007)
            .into_iter()
            .cycle()
            .take(count)
            .collect();
        check_paths_agree::<F>(&values, 3);
    }
    for_each_format!(check);
}

#[test]
fn the_widest_available_path_is_the_default() {
    let mut expected = Vec::new();
    #[cfg(target_arch = "x86_64")]
    {
        expected.extend(is_x86_feature_detected!("avx512bw").then_some("AVX-512"));
        expected.extend(is_x86_feature_detected!("avx2").then_some("AVX2"));
    }
    expected.extend(["portable"]);
    let names: Vec<_> = InstructionSet::available()
        .map(|set| set.to_string())
        .collect();
    assert_eq!(names, expected);
    assert_eq!(InstructionSet::default().to_string(), expected[0]);
    println!("paths tested: {names:?}");
}
