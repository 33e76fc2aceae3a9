//! Seeded mutation fuzzing for the tests of this workspace.
//!
//! [`fuzz`] runs a fixed number of cases, so `cargo test` stays quick and repeatable. Set
//! `IPUKIT_FUZZ_SECONDS` to run for that long instead, and `IPUKIT_FUZZ_SEED` to explore other
//! cases.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use fastrand::Rng;

/// A case that takes longer than this counts as a hang.
const CASE_TIME_LIMIT: Duration = Duration::from_secs(60);

/// Values at which parsers of text and of binary lengths tend to go wrong.
const EDGE_TOKENS: &[&[u8]] = &[
    b"0",
    b"-1",
    b"0.5",
    b"1e308",
    b"4294967296",
    b"9223372036854775807",
    b"18446744073709551615",
    b"\"",
    b"\n",
    &[0x00; 8],
    &[0xff; 8],
    &[0xff, 0xff, 0xff, 0x7f],
    &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01],
];

/// Calls `target` on `quick_cases` mutations of `samples`.
///
/// # Panics
///
/// When `target` panics or is very slow. The input is saved to the temporary folder first.
pub fn fuzz(samples: &[impl AsRef<[u8]>], quick_cases: usize, mut target: impl FnMut(&[u8])) {
    let seed = number_from_env("IPUKIT_FUZZ_SEED").unwrap_or(0);
    let duration = number_from_env("IPUKIT_FUZZ_SECONDS").map(Duration::from_secs);
    let mut rng = Rng::with_seed(seed);
    let start = Instant::now();
    let mut cases = 0;
    while duration.map_or(cases < quick_cases, |limit| start.elapsed() < limit) {
        let mut input = samples[rng.usize(..samples.len())].as_ref().to_vec();
        // Mostly single changes: they get past the early checks of a parser most often.
        let changes = if rng.bool() { 1 } else { rng.usize(2..=6) };
        for _ in 0..changes {
            mutate(&mut input, &mut rng);
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let case_start = Instant::now();
            target(&input);
            assert!(case_start.elapsed() < CASE_TIME_LIMIT, "the case hangs");
        }));
        if let Err(panic) = outcome {
            let path = std::env::temp_dir().join(format!("ipukit-fuzz-{seed}-{cases}.bin"));
            std::fs::write(&path, &input).expect("the temporary folder is writable");
            eprintln!("the failing input is in {}", path.display());
            resume_unwind(panic);
        }
        cases += 1;
    }
    eprintln!("fuzzed {cases} cases in {:.0?}", start.elapsed());
}

fn number_from_env(name: &str) -> Option<u64> {
    let number = std::env::var(name).ok()?.parse();
    Some(number.unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

fn mutate(input: &mut Vec<u8>, rng: &mut Rng) {
    if input.is_empty() {
        input.push(rng.u8(..));
        return;
    }
    let at = rng.usize(..input.len());
    let span = at..input.len().min(at + rng.usize(1..=32));
    let token = EDGE_TOKENS[rng.usize(..EDGE_TOKENS.len())];
    match rng.u8(..12) {
        0 | 1 => input[at] ^= 1 << rng.u8(..8),
        2 => input[at] = rng.u8(..),
        3 => input[at] = input[at].wrapping_add(1),
        4 => input[at] = input[at].wrapping_sub(1),
        5 => input[at] = input[rng.usize(..input.len())],
        6 => input.truncate(at),
        7 => drop(input.drain(span)),
        8 => {
            let copy = input[span].to_vec();
            let to = rng.usize(..input.len());
            input.splice(to..to, copy);
        }
        9 => drop(input.splice(at..at, token.iter().copied())),
        _ => {
            for (byte, new) in input[at..].iter_mut().zip(token) {
                *byte = *new;
            }
        }
    }
}
