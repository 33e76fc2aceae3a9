//! Where the data of a constant lives, and how it is read.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::mem::take;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use host_tensor::TensorType;

use crate::ops::{self, OpError};
use crate::proto::{self, TensorProto};
use crate::{Kernel, LoadError, WeightError};

/// The source of a constant's bytes. Nothing is read or computed until [`Constant::data`].
#[derive(Clone, Debug)]
pub(crate) enum Constant {
    Inline(Bytes),
    External {
        path: PathBuf,
        offset: u64,
    },
    /// The only output of the kernel with this spec, which reads no run-time input.
    Generated(Bytes),
    /// Stored in, or folded from, a file that cannot be read.
    Unavailable(WeightError),
}

impl Constant {
    /// Describes a tensor of the file, after [`pack_typed_data`].
    pub(crate) fn stored(
        tensor: &TensorProto,
        folder: Option<&ExternalFolder>,
    ) -> Result<(TensorType, Self), OpError> {
        let tensor_type = ops::onnx_tensor_type(tensor.data_type, &tensor.dims)?;
        let check_length = |length: u64| {
            let needed = tensor_type.byte_len();
            ops::ensure!(
                length == needed as u64,
                "{tensor_type} takes {needed} bytes but {length} are stored"
            );
            Ok(())
        };
        if tensor.data_location != proto::EXTERNAL {
            check_length(tensor.raw_data.len() as u64)?;
            return Ok((tensor_type, Self::Inline(tensor.raw_data.clone())));
        }
        let number = |key: &str| {
            let parsed = tensor.external(key).map(str::parse::<u64>).transpose();
            parsed.map_err(|_| ops::invalid!("its external {key} is not a whole number"))
        };
        // Writers use a length of zero, like none, for "as much as the tensor takes".
        if let Some(length @ 1..) = number("length")? {
            check_length(length)?;
        }
        let constant = match folder {
            Some(folder) => Self::External {
                path: folder.resolve(tensor.external("location").unwrap_or_default()),
                offset: number("offset")?.unwrap_or(0),
            },
            None => Self::Unavailable(WeightError::NoFolder {
                tensor: tensor.name.clone(),
            }),
        };
        Ok((tensor_type, constant))
    }

    pub(crate) fn data(&self, name: &str, tensor_type: &TensorType) -> Result<Bytes, WeightError> {
        match self {
            Self::Inline(bytes) => Ok(bytes.clone()),
            Self::External { path, offset } => read_range(path, *offset, tensor_type.byte_len())
                .map_err(|source| WeightError::External {
                    tensor: name.to_owned(),
                    path: path.clone(),
                    source: Arc::new(source),
                }),
            Self::Generated(spec) => Kernel::new(spec, &[], std::slice::from_ref(tensor_type))
                .and_then(|kernel| Ok(kernel.run(&[])?.remove(0)))
                .map_err(|source| WeightError::Folded {
                    tensor: name.to_owned(),
                    source,
                }),
            Self::Unavailable(error) => Err(error.clone()),
        }
    }
}

fn read_range(path: &Path, offset: u64, length: usize) -> io::Result<Bytes> {
    // Checked before opening, because opening a named pipe blocks.
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let end = offset.saturating_add(length as u64);
    let too_short = || {
        let message = format!("it has {} bytes but needs {end}", metadata.len());
        io::Error::new(io::ErrorKind::UnexpectedEof, message)
    };
    if metadata.len() < end {
        return Err(too_short());
    }
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length)?;
    if file.take(length as u64).read_to_end(&mut bytes)? < length {
        return Err(too_short());
    }
    Ok(bytes.into())
}

/// Where a model's external data is looked for.
#[derive(Debug)]
pub(crate) struct ExternalFolder {
    /// The folder in the path as given. In a model hub's cache the model and its data are links
    /// side by side here, while their targets have other names.
    beside_path: PathBuf,
    /// The folder of the file itself, for a link to the model alone.
    beside_target: Option<PathBuf>,
}

impl ExternalFolder {
    pub(crate) fn of_model(path: &Path) -> Self {
        let parent = |path: &Path| path.parent().map(Path::to_owned);
        Self {
            beside_path: parent(path).unwrap_or_default(),
            beside_target: path.canonicalize().ok().as_deref().and_then(parent),
        }
    }

    /// The path of a location that passed [`checked_location`].
    pub(crate) fn resolve(&self, location: &str) -> PathBuf {
        let path = self.beside_path.join(location);
        let fallback = self.beside_target.as_ref().map(|dir| dir.join(location));
        fallback
            .filter(|fallback| !path.exists() && fallback.exists())
            .unwrap_or(path)
    }
}

/// The location of an external tensor, if it names a file under the model's folder.
pub(crate) fn checked_location(tensor: &TensorProto) -> Result<&str, LoadError> {
    let location = tensor.external("location").unwrap_or_default();
    let mut parts = Path::new(location).components();
    let stays_inside = parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if location.is_empty() || !stays_inside {
        return Err(LoadError::UnsafeLocation {
            tensor: tensor.name.clone(),
            location: location.to_owned(),
        });
    }
    Ok(location)
}

/// Moves elements from the typed fields, which older exporters use, into `raw_data`.
pub(crate) fn pack_typed_data(tensor: &mut TensorProto) {
    let Ok(data_type) = ops::element_type(tensor.data_type) else {
        return;
    };
    if !tensor.raw_data.is_empty() {
        return;
    }
    // Narrow types sit in the low bits of the wider integer fields.
    let width = ops::width(data_type);
    let int32s = take(&mut tensor.int32_data).into_iter().map(i64::from);
    let uint64s = take(&mut tensor.uint64_data).into_iter();
    let integers = int32s
        .chain(take(&mut tensor.int64_data))
        .chain(uint64s.map(u64::cast_signed));
    let mut raw = Vec::new();
    raw.extend(integers.flat_map(|value| value.to_le_bytes().into_iter().take(width)));
    raw.extend(
        take(&mut tensor.float_data)
            .iter()
            .flat_map(|v| v.to_le_bytes()),
    );
    raw.extend(
        take(&mut tensor.double_data)
            .iter()
            .flat_map(|v| v.to_le_bytes()),
    );
    tensor.raw_data = raw.into();
}
