//! Inputs and outputs on disk: an .npz file, or an .npy file where there is only one tensor.

use std::path::Path;

use anyhow::{Result, bail};
use ipukit::executable::Port;
use ipukit::tensor::{NamedTensors, numpy};

/// `names` lists the tensors wanted. It is called only for an .npy file, which holds no name.
pub(crate) fn read(
    path: &Path,
    names: impl FnOnce() -> Result<Vec<String>>,
) -> Result<NamedTensors> {
    if !is_npy(path) {
        return Ok(numpy::read_npz(path)?);
    }
    match &names()?[..] {
        [name] => Ok([(name.clone(), numpy::read_npy(path)?)].into()),
        names => bail!("{path:?} holds one array, but {names:?} are needed; use an .npz file"),
    }
}

pub(crate) fn write(path: &Path, tensors: &NamedTensors) -> Result<()> {
    match tensors.values().collect::<Vec<_>>()[..] {
        _ if !is_npy(path) => Ok(numpy::write_npz(path, tensors)?),
        [tensor] => Ok(numpy::write_npy(path, tensor)?),
        _ => bail!(
            "{path:?} can hold only one of the {} outputs; use an .npz file",
            tensors.len()
        ),
    }
}

pub(crate) fn names_of(ports: &[Port]) -> Vec<String> {
    ports.iter().map(|port| port.name.clone()).collect()
}

fn is_npy(path: &Path) -> bool {
    path.extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("npy"))
}
