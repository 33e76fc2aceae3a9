//! `ipukit cast`.

use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use ipukit::dtype::{Converter, DataType, Log2Scale, Overflow, Rounding};
use ipukit::tensor::{Tensor, numpy};
use serde_json::json;

use crate::Context;
use crate::exit::Exit;

#[derive(Args)]
#[command(after_help = "\
NumPy has no 8-bit floats or bfloat16, so they are stored as uint8 and uint16. The file records
neither that type nor the scale: give both again to read it back.

Examples:
  ipukit cast weights.npy fp8.npy --to float8_143 --log2-scale -4
  ipukit cast fp8.npy back.npy --from float8_143 --log2-scale -4 --to float32
  ipukit cast weights.npy half.npy --to float16 --rounding stochastic --seed 1
  ipukit cast ids.npy ids32.npy --to int32")]
pub(crate) struct Arguments {
    /// The array to convert
    #[arg(value_name = "IN.npy")]
    input: PathBuf,

    /// Where to write the result
    #[arg(value_name = "OUT.npy")]
    output: PathBuf,

    /// The new type, by any of its names [default with --from: float32]
    #[arg(long, value_name = "TYPE", required_unless_present = "from")]
    to: Option<DataType>,

    /// The float type whose bit patterns the input holds [default: the file's own type]
    #[arg(long, value_name = "TYPE")]
    from: Option<DataType>,

    /// A code q of the narrower type stands for q * 2^S: -32 to 31, or `auto` for the smallest at
    /// which nothing overflows
    #[arg(long, value_name = "S", default_value = "0", allow_negative_numbers = true, value_parser = parse_scale)]
    log2_scale: ScaleFlag,

    /// What a value too large for an 8- or 16-bit float becomes
    #[arg(long, value_name = "MODE", default_value = "nan", ignore_case = true)]
    overflow: OverflowFlag,

    /// How to round to an 8- or 16-bit float
    #[arg(
        long,
        value_name = "MODE",
        default_value = "nearest",
        ignore_case = true
    )]
    rounding: RoundingFlag,

    /// The seed of stochastic rounding
    #[arg(long, value_name = "N", default_value_t = 0, requires = "rounding")]
    seed: u64,
}

#[derive(Clone, Copy)]
enum ScaleFlag {
    Auto,
    Fixed(Log2Scale),
}

#[derive(Clone, Copy, ValueEnum)]
enum OverflowFlag {
    Nan,
    Saturate,
    Infinity,
}

#[derive(Clone, Copy, ValueEnum)]
enum RoundingFlag {
    Nearest,
    Stochastic,
}

fn parse_scale(text: &str) -> Result<ScaleFlag> {
    if text.eq_ignore_ascii_case("auto") {
        return Ok(ScaleFlag::Auto);
    }
    Ok(ScaleFlag::Fixed(text.parse()?))
}

pub(crate) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    let input = arguments.read_input()?;
    let (from, to) = (input.data_type(), arguments.to.unwrap_or(DataType::Float32));
    check_kinds(from, to)?;
    let scale = arguments
        .scale(&input, to)
        .map_err(|error| Exit::Usage.because(error))?;
    let (output, overflowed) = convert(&input, to, &arguments.converter(scale))
        .with_context(|| format!("cannot cast {}", arguments.input.display()))?;
    context.write_with(&arguments.output, || {
        Ok(numpy::write_npy(&arguments.output, &output)?)
    })?;

    let elements = output.tensor_type().element_count();
    context.console.print_result(
        || {
            json!({
                "elements": elements,
                "overflowed": overflowed,
                "from": from.name(),
                "to": to.name(),
                "log2_scale": scale.get(),
            })
        },
        || {
            let scaled = is_narrow_float(from) || is_narrow_float(to);
            let scale = if scaled {
                format!(" at log2 scale {scale}")
            } else {
                String::new()
            };
            format!("cast {elements} elements from {from} to {to}{scale}; {overflowed} overflowed")
        },
    )?;
    if overflowed > 0 && matches!(arguments.overflow, OverflowFlag::Nan) {
        context
            .console
            .note("overflows became NaN; see --log2-scale auto and --overflow saturate");
    }
    Ok(Exit::Done)
}

impl Arguments {
    fn read_input(&self) -> Result<Tensor> {
        let stored = numpy::read_npy(&self.input)?;
        let found = stored.data_type();
        let Some(from) = self.from.filter(|&from| from != found) else {
            return Ok(stored);
        };
        let holds_bit_patterns = is_narrow_float(from) && found.is_integer();
        stored
            .reinterpret(from)
            .ok()
            .filter(|_| holds_bit_patterns)
            .ok_or_else(|| {
                anyhow!(
                    "{} holds {found}, not {from}; --from is for 8-bit floats stored as uint8 and \
                 16-bit floats stored as uint16",
                    self.input.display()
                )
            })
    }

    fn scale(&self, input: &Tensor, to: DataType) -> Result<Log2Scale> {
        match self.log2_scale {
            ScaleFlag::Auto => input.best_scale_for(to).context(
                "--log2-scale auto is for narrowing to an 8- or 16-bit float; to widen, give the \
                 scale that the input was written with",
            ),
            ScaleFlag::Fixed(scale) => {
                let applies = is_narrow_float(input.data_type()) || is_narrow_float(to);
                ensure!(
                    applies || scale.get() == 0,
                    "only 8- and 16-bit floats have a scale; leave out --log2-scale"
                );
                Ok(scale)
            }
        }
    }

    fn converter(&self, scale: Log2Scale) -> Converter {
        let overflow = match self.overflow {
            OverflowFlag::Nan => Overflow::Nan,
            OverflowFlag::Saturate => Overflow::Saturate,
            OverflowFlag::Infinity => Overflow::Infinity,
        };
        let rounding = match self.rounding {
            RoundingFlag::Nearest => Rounding::NearestEven,
            RoundingFlag::Stochastic => Rounding::Stochastic { seed: self.seed },
        };
        Converter::default()
            .with_scale(scale)
            .with_overflow(overflow)
            .with_rounding(rounding)
    }
}

/// Integers may well be the bit patterns of floats, so they are never taken for their values.
fn check_kinds(from: DataType, to: DataType) -> Result<()> {
    let hint = match from {
        _ if from.is_float() == to.is_float() => return Ok(()),
        DataType::Uint8 => "if these are 8-bit floats, add --from float8_143 or --from float8_152",
        DataType::Uint16 => "if these are 16-bit floats, add --from bfloat16 or --from float16",
        _ => "floats convert to floats, and integers to integers",
    };
    bail!("cannot cast {from} to {to}; {hint}")
}

/// The result, and how many elements overflowed.
fn convert(input: &Tensor, to: DataType, converter: &Converter) -> Result<(Tensor, usize)> {
    let _span = tracing::info_span!("cast").entered();
    if to.is_float() {
        let cast = input.cast_floats(to, converter)?;
        Ok((cast.tensor, cast.overflowed))
    } else {
        Ok((input.convert_to(to)?, 0))
    }
}

fn is_narrow_float(data_type: DataType) -> bool {
    data_type.is_float() && data_type.size_bytes() <= Some(2)
}
