//! The largest value of a named dimension that still fits.

use device_core::Target;
use ipu_executable::Verdict;
use onnx_graph::{ImportError, Model};

use crate::{CompileError, CompileOptions, Compiled, IpuCount, Shapes, compile};

/// The search stops here, so that it ends on a target with no memory limit.
const LARGEST_TRIED: usize = 1 << 30;

/// A model that is invalid at every power of two up to this is reported as invalid.
const LARGEST_START: usize = 1 << 12;

/// The result of [`max_dim`].
#[derive(Debug)]
#[non_exhaustive]
pub struct MaxDim {
    /// The largest value found to fit, or `None` if the smallest valid one does not.
    pub value: Option<usize>,
    /// The plan at that value, or else at the smallest valid one.
    pub compiled: Compiled,
    /// What is wrong with the next value.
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
/// That takes memory to grow with the dimension. A value for it in `shapes` is ignored. With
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

    let (mut value, mut compiled) = smallest_valid(|value| compile_at(value, options))?;
    if !fits(&compiled) {
        return Ok(MaxDim {
            value: None,
            compiled,
            limit: DimLimit::Memory,
        });
    }
    let options = options.with_ipus(IpuCount::Exactly(compiled.plan().target.ipus()));
    let (mut too_large, mut limit) = (LARGEST_TRIED + 1, DimLimit::Search);
    while value + 1 < too_large {
        let next = (2 * value).min(value.midpoint(too_large));
        match compile_at(next, &options) {
            Ok(larger) if fits(&larger) => (value, compiled) = (next, larger),
            Ok(_) | Err(CompileError::TooLarge) => (too_large, limit) = (next, DimLimit::Memory),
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

/// Tries powers of two, because an image may have to be larger than a model's filters.
fn smallest_valid(
    compile_at: impl Fn(usize) -> Result<Compiled, CompileError>,
) -> Result<(usize, Compiled), CompileError> {
    let mut value = 1;
    loop {
        match compile_at(value) {
            Err(CompileError::Import(ImportError::InvalidNode { .. })) if value < LARGEST_START => {
                value *= 2;
            }
            result => return Ok((value, result?)),
        }
    }
}
