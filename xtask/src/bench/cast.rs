//! Float conversion against a plain copy of the same `f32` buffer, on one thread.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use dtype_bridge::{
    Bfloat16, Converter, Float8_143, Float8_152, Float16, Format, InstructionSet, Log2Scale,
};

/// The least share of the copy's elements per second that each conversion should reach.
const TARGET: f64 = 0.9;

#[derive(Args)]
pub(crate) struct Cast {
    /// Elements in each buffer
    #[arg(long, default_value_t = 1 << 24)]
    elements: usize,
    /// Timings of each case; the fastest counts
    #[arg(long, default_value_t = 15)]
    repeats: usize,
    /// Share of the values that overflow or are NaN, which takes the kernels' slower branch
    #[arg(long, default_value_t = 0.0, value_name = "FRACTION")]
    out_of_range: f32,
}

/// The fastest times of one conversion and of the copies made between its runs.
struct Timing {
    conversion: Duration,
    copy: Duration,
}

struct Row {
    name: String,
    /// One for each available instruction set, the default first.
    timings: Vec<Timing>,
}

impl Cast {
    pub(crate) fn run(&self) -> Result<()> {
        ensure!(
            self.elements > 0 && self.repeats > 0,
            "--elements and --repeats must be at least 1"
        );
        let values = self.sample_values();
        let rows = [
            self.measure::<Float16>(&values)?,
            self.measure::<Bfloat16>(&values)?,
            self.measure::<Float8_143>(&values)?,
            self.measure::<Float8_152>(&values)?,
        ];
        self.print(rows.as_flattened());
        Ok(())
    }

    /// Magnitudes over 24 binades, so that FP8 and float16 see subnormals and zeros too.
    fn sample_values(&self) -> Vec<f32> {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut next = || {
            if rng.f32() < self.out_of_range {
                [f32::MAX, f32::NEG_INFINITY, f32::NAN][rng.usize(..3)]
            } else {
                (2.0 * rng.f32() - 1.0) * 2_f32.powi(rng.i32(-20..4))
            }
        };
        (0..self.elements).map(|_| next()).collect()
    }

    fn measure<F: Format>(&self, values: &[f32]) -> Result<[Row; 2]> {
        let row = |name| Row {
            name,
            timings: Vec::new(),
        };
        let mut encoding = row(format!("float32 -> {}", F::DATA_TYPE));
        let mut decoding = row(format!("{} -> float32", F::DATA_TYPE));
        let mut codes = vec![F::Code::default(); values.len()];
        let (mut decoded, mut copy) = (values.to_vec(), values.to_vec());
        for instructions in InstructionSet::available() {
            let converter = Converter::default()
                .with_scale(Log2Scale::new(-2)?)
                .with_instructions(instructions);
            encoding
                .timings
                .push(self.time_beside_copy(values, &mut copy, || {
                    black_box(converter.encode::<F>(values, black_box(&mut codes))?);
                    Ok(())
                })?);
            decoding
                .timings
                .push(self.time_beside_copy(values, &mut copy, || {
                    Ok(converter.decode::<F>(&codes, black_box(&mut decoded))?)
                })?);
        }
        Ok([encoding, decoding])
    }

    /// Alternates the two, so that they share the machine's conditions and neither finds its data
    /// left in the cache by its own last run.
    fn time_beside_copy(
        &self,
        values: &[f32],
        copy: &mut [f32],
        mut convert: impl FnMut() -> Result<()>,
    ) -> Result<Timing> {
        let mut best = Timing {
            conversion: Duration::MAX,
            copy: Duration::MAX,
        };
        for _ in 0..self.repeats {
            let start = Instant::now();
            black_box(&mut *copy).copy_from_slice(values);
            best.copy = best.copy.min(start.elapsed());
            let start = Instant::now();
            convert()?;
            best.conversion = best.conversion.min(start.elapsed());
        }
        Ok(best)
    }

    fn print(&self, rows: &[Row]) {
        println!(
            "{} elements, one thread, fastest of {}.",
            self.elements, self.repeats
        );
        println!(
            "Each path shows billions of elements a second, and that as a share of the copy's.\n"
        );
        print!("{:<24}{:>6}", "conversion", "copy");
        InstructionSet::available().for_each(|instructions| print!("{instructions:>16}"));
        println!("  target for {}", InstructionSet::default());
        let rate = |time: Duration| self.elements as f64 / time.as_secs_f64() / 1e9;
        let ratio = |timing: &Timing| timing.copy.div_duration_f64(timing.conversion);
        for Row { name, timings } in rows {
            print!("{name:<24}{:>6.2}", rate(timings[0].copy));
            for timing in timings {
                print!("{:>9.2}{:>6.2}x", rate(timing.conversion), ratio(timing));
            }
            let verdict = if ratio(&timings[0]) >= TARGET {
                "met"
            } else {
                "MISSED"
            };
            println!("  {TARGET}x {verdict}");
        }
    }
}
