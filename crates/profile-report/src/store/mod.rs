//! Profiles on disk.

mod database;
mod debug_info;
mod decode;
mod encode;
mod locate;
mod tables;

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::program::Program;
use crate::{Profile, ProfileError};
use database::Database;

const PROFILE_FILE: &str = "profile.pop";
const DEBUG_FILE: &str = "debug.cbor";

pub(crate) fn read(path: &Path) -> Result<Profile, ProfileError> {
    let refuse = |path: &Path, fault| ProfileError::Read {
        path: path.into(),
        fault,
    };
    let file = if path.is_dir() {
        locate::find_profile(path).map_err(|fault| refuse(path, fault))?
    } else {
        path.into()
    };
    let profile = Database::open(&file).and_then(|mut db| decode::decode(&mut db));
    profile.map_err(|fault| refuse(&file, fault.0))
}

pub(crate) fn write(
    profile: &Profile,
    program: &Program,
    folder: &Path,
) -> Result<(), ProfileError> {
    let (profile_path, debug_path) = (folder.join(PROFILE_FILE), folder.join(DEBUG_FILE));
    let profile_bytes = encode::encode(profile, program).map_err(io::Error::other);
    let profile_bytes = profile_bytes.map_err(failed(&profile_path))?;
    let debug_bytes = debug_info::encode(program);

    // Both files are written before either is replaced, so a full disk loses neither old one.
    fs::create_dir_all(folder).map_err(failed(folder))?;
    let new_profile = temporary(folder, &profile_bytes).map_err(failed(&profile_path))?;
    let new_debug = temporary(folder, &debug_bytes).map_err(failed(&debug_path))?;
    remove_if_present(&debug_path).map_err(failed(&debug_path))?;
    for (file, path) in [(new_profile, &profile_path), (new_debug, &debug_path)] {
        file.persist(path)
            .map_err(|error| failed(path)(error.error))?;
    }
    Ok(())
}

fn failed(path: &Path) -> impl FnOnce(io::Error) -> ProfileError {
    move |cause| ProfileError::Write {
        path: path.into(),
        cause,
    }
}

/// Opens the file itself because tempfile's own are private to their owner, and reports are shared.
fn temporary(folder: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let create = |path: &Path| fs::File::create_new(path);
    let mut file = tempfile::Builder::new().make_in(folder, create)?;
    file.as_file_mut().write_all(bytes)?;
    Ok(file)
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
