//! Named arrays: a zip archive with a member `NAME.npy` for each.

use std::io::{Read, Seek, SeekFrom, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::header::{NPY_MAGIC, ZIP_MAGIC};
use super::{NumpyError, npy, read_at_most, write_npy_to};
use crate::NamedTensors;

/// Any archive may expand to this, since masks and zeros compress a thousandfold.
const ALWAYS_ALLOWED_BYTES: u64 = 1 << 30;
/// Beyond that, it may expand by this factor.
const MAX_EXPANSION: u64 = 100;
/// A zip header holds the length of a member's name in 16 bits.
const MAX_NAME_BYTES: usize = 65_000;
/// Members of about this size or more need the 64-bit extension.
const LARGE_MEMBER_BYTES: usize = 1 << 31;

/// Reads the contents of an `.npz` file.
pub fn read_npz_from(mut reader: impl Read + Seek) -> Result<NamedTensors, NumpyError> {
    read_start(&mut reader)?;
    let archive_bytes = reader.seek(SeekFrom::End(0))?;
    let mut archive = ZipArchive::new(reader).map_err(from_zip)?;
    if archive.has_duplicate_names() {
        return Err(NumpyError::DuplicateName);
    }
    check_expansion(&archive, archive_bytes)?;

    let mut tensors = NamedTensors::new();
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(from_zip)?;
        let path = member.name().map_err(from_zip)?.into_owned();
        // Desktop zip tools add folders, and on macOS a folder of metadata.
        if member.is_dir() || path.starts_with("__MACOSX/") {
            continue;
        }
        let name = path.strip_suffix(".npy").unwrap_or(&path);
        let member_bytes = member.size();
        let tensor = npy::read(member, Some(member_bytes)).map_err(in_array(name))?;
        if tensors.insert(name.to_owned(), tensor).is_some() {
            return Err(NumpyError::DuplicateName);
        }
    }
    Ok(tensors)
}

/// Writes the contents of an `.npz` file. Equal tensors give equal bytes.
pub fn write_npz_to(writer: impl Write, tensors: &NamedTensors) -> Result<(), NumpyError> {
    let mut archive = ZipWriter::new_stream(writer);
    for (name, tensor) in tensors {
        if name.len() >= MAX_NAME_BYTES || name.contains('\0') {
            return Err(in_array(name)(NumpyError::UnstorableName));
        }
        let options = SimpleFileOptions::DEFAULT
            .compression_method(CompressionMethod::Stored)
            .large_file(tensor.bytes().len() >= LARGE_MEMBER_BYTES);
        archive
            .start_file(format!("{name}.npy"), options)
            .map_err(from_zip)?;
        write_npy_to(&mut archive, tensor).map_err(in_array(name))?;
    }
    archive.finish().map_err(from_zip)?;
    Ok(())
}

/// The whole of an archive that arrives through a pipe: its index is at the end.
pub(super) fn buffer_stream(mut stream: impl Read) -> Result<Vec<u8>, NumpyError> {
    let mut bytes = read_start(&mut stream)?;
    stream.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The first few bytes, if they are an archive's.
fn read_start(reader: impl Read) -> Result<Vec<u8>, NumpyError> {
    let mut start = Vec::new();
    read_at_most(reader, NPY_MAGIC.len(), &mut start)?;
    if start.starts_with(ZIP_MAGIC) {
        Ok(start)
    } else if start == NPY_MAGIC {
        Err(NumpyError::NpyForNpz)
    } else {
        Err(NumpyError::BadArchive(
            "it does not start as a zip file does".into(),
        ))
    }
}

/// Trusts the sizes in the index, as no member is read past its stated size.
fn check_expansion(
    archive: &ZipArchive<impl Read + Seek>,
    archive_bytes: u64,
) -> Result<(), NumpyError> {
    let limit_bytes = archive_bytes
        .saturating_mul(MAX_EXPANSION)
        .max(ALWAYS_ALLOWED_BYTES);
    let mut expanded_bytes = 0_u64;
    for index in 0..archive.len() {
        let member = archive.by_index_data(index).map_err(from_zip)?;
        expanded_bytes = expanded_bytes.saturating_add(member.size());
    }
    if expanded_bytes > limit_bytes {
        return Err(NumpyError::ExpandsTooMuch {
            expanded_bytes,
            limit_bytes,
        });
    }
    Ok(())
}

fn from_zip(error: ZipError) -> NumpyError {
    match error {
        ZipError::Io(error) => NumpyError::Io(error),
        other => NumpyError::BadArchive(other.to_string()),
    }
}

fn in_array(name: &str) -> impl FnOnce(NumpyError) -> NumpyError {
    move |cause| NumpyError::InArray {
        name: name.to_owned(),
        cause: Box::new(cause),
    }
}
