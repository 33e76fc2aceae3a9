//! The largest value of a named dimension that still fits.

use device_core::Target;
use ipu_executable::Verdict;
use onnx_graph::{ImportError, Model};

use crate::{CompileError, CompileOptions, Compiled, IpuCount, Shapes, compile};

/// The search stops here, so that it ends on a target with no memory limit.
const LARGEST_TRIED: usize = 1 << 30;

/// Every value up to this is tried as a start, for models that need a multiple of a patch size.
const SMALL_VALUES: usize = 64;

/// The result of [`max_dim`].
#[derive(Debug)]
#[non_exhaustive]
pub struct MaxDim {
    /// The largest value found to fit, or `None` if the smallest valid one does not.
    pub value: Option<usize>,
    /// The plan at that value, or else at the smallest valid one.
    pub compiled: Compiled,
    /// What is wrong with larger values.
    pub limit: DimLimit,
}

/// What keeps a dimension from growing.
#[derive(Debug)]
#[non_exhaustive]
pub enum DimLimit {
    /// The model no longer fits.
    Memory,
    /// The model is invalid at that size, as when a position table is too short.
    Model(Box<ImportError>),
    /// Nothing, up to 2^30, where the search stops.
    Search,
}

/// Finds the largest value of the dimension `name` that fits, by doubling and then bisecting.
///
/// That takes memory to grow with the dimension. Values at which the model is invalid are
/// skipped; if it is invalid at all small ones, give a valid one in `shapes` to start from. With
/// [`IpuCount::Auto`], the IPUs are those that the smallest valid value needs.
///
/// # Errors
///
/// As for [`compile`], if the model is invalid at every small value.
pub fn max_dim(
    model: &Model,
    shapes: &Shapes,
    name: &str,
    chip: &Target,
    options: &CompileOptions,
) -> Result<MaxDim, CompileError> {
    let shapes = shapes.normalized(model);
    let compile_at = |value: usize, options: &CompileOptions| {
        let _span = tracing::info_span!("try size", value).entered();
        compile(model, &shapes.clone().with_dim(name, value), chip, options)
    };
    let fits = |compiled: &Compiled| compiled.plan().analysis.verdict == Verdict::Fits;

    let powers = (7..=12).map(|power| 1 << power);
    let starts = (1..=SMALL_VALUES)
        .chain(shapes.dims.get(name).copied())
        .chain(powers);
    let (mut value, mut compiled) = first_valid(starts, |value| compile_at(value, options))?;
    if !fits(&compiled) {
        return Ok(MaxDim {
            value: None,
            compiled,
            limit: DimLimit::Memory,
        });
    }
    let options = options.with_ipus(IpuCount::Exactly(compiled.plan().target.ipus()));
    // Valid values tend to recur with a period no longer than the smallest of them.
    let period = value.min(SMALL_VALUES);
    let (mut too_large, mut limit) = (LARGEST_TRIED + 1, DimLimit::Search);
    while value + 1 < too_large {
        let next = (2 * value).min(value.midpoint(too_large));
        let nearby = next..too_large.min(next + period);
        match first_valid(nearby, |value| compile_at(value, &options)) {
            Ok((larger, plan)) if fits(&plan) => (value, compiled) = (larger, plan),
            Ok(_) | Err(CompileError::TooLarge) => (too_large, limit) = (next, DimLimit::Memory),
            // A valid value further up has shown that it is memory that sets the limit.
            Err(CompileError::Import(_)) if matches!(limit, DimLimit::Memory) => too_large = next,
            Err(CompileError::Import(error)) => {
                (too_large, limit) = (next, DimLimit::Model(Box::new(error)));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(MaxDim {
        value: Some(value),
        compiled,
        limit,
    })
}

/// The first of `values`, which is not empty, at which every node is valid. If there is none,
/// the error is that of the first value.
fn first_valid(
    values: impl Iterator<Item = usize>,
    compile_at: impl Fn(usize) -> Result<Compiled, CompileError>,
) -> Result<(usize, Compiled), CompileError> {
    let mut first_error = None;
    for value in values {
        match compile_at(value) {
            Err(error @ CompileError::Import(ImportError::InvalidNode { .. })) => {
                first_error.get_or_insert(error);
            }
            result => return Ok((value, result?)),
        }
    }
    Err(first_error.expect("a value was tried"))
}
