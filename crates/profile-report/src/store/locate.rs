//! Finds the profile in a folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::PROFILE_FILE;
use crate::ReadFault;

/// Enough for a report folder, an engine's subfolder and one more. A wrong path ends soon.
const MAX_DEPTH: usize = 3;

/// The only profile at the shallowest level that has any. Links to folders are not followed.
pub(super) fn find_profile(folder: &Path) -> Result<PathBuf, ReadFault> {
    let mut level = list(folder)?;
    for _ in 0..MAX_DEPTH {
        let mut found: Vec<&PathBuf> = level.iter().filter(|path| is_profile(path)).collect();
        // Poplar leaves `profile_<random>.pop` when it is stopped early; a finished one wins.
        if found.iter().any(|path| path.ends_with(PROFILE_FILE)) {
            found.retain(|path| path.ends_with(PROFILE_FILE));
        }
        found.sort();
        match found[..] {
            [] => {}
            [only] => return Ok(only.clone()),
            [first, second, ..] => {
                let (first, second) = (first.clone(), second.clone());
                return Err(ReadFault::Ambiguous { first, second });
            }
        }
        // Files and unreadable folders list as nothing.
        let folders = level.iter().filter(|path| !path.is_symlink());
        level = folders.flat_map(|path| list(path)).flatten().collect();
    }
    Err(ReadFault::NotFound)
}

fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?;
    entries.map(|entry| Ok(entry?.path())).collect()
}

fn is_profile(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "pop") && path.is_file()
}
