//! A profile's files, and copying them out of and back into a report folder.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::CacheError;
use crate::files::{self, StagedFile};

pub(crate) const PROFILE_FILE: &str = "profile.pop";
pub(crate) const DEBUG_FILE: &str = "debug.cbor";

/// Profiles are held in memory. The largest published ones take about 1 GiB.
const MAX_PROFILE_BYTES: u64 = 16 << 30;

/// A `profile.pop` and its `debug.cbor`, if any, each with its place in the report folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub(crate) profile: ReportFile,
    pub(crate) debug: Option<ReportFile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ReportFile {
    pub(crate) path: ReportPath,
    pub(crate) content: Bytes,
}

impl Profile {
    /// A profile whose files belong at the top of the report folder.
    ///
    /// A compiler that has the bytes at hand should prefer this to [`collect`](Self::collect):
    /// another process that shares the report folder could replace the files before they are read.
    pub fn new(profile_pop: impl Into<Bytes>, debug_cbor: Option<Bytes>) -> Self {
        let at_top = |name: &str, content| ReportFile {
            path: ReportPath(name.to_owned()),
            content,
        };
        Self {
            profile: at_top(PROFILE_FILE, profile_pop.into()),
            debug: debug_cbor.map(|content| at_top(DEBUG_FILE, content)),
        }
    }

    /// Reads the profile at any depth of `report_dir`, following no link inside it.
    ///
    /// Of several `profile.pop` files, the shallowest wins, and then the first by name. Its
    /// `debug.cbor` is the one beside it, or else the first that is not beside another profile.
    pub fn collect(report_dir: impl AsRef<Path>) -> Result<Self, CacheError> {
        let root = report_dir.as_ref();
        let _span = tracing::info_span!("collect profile").entered();
        let holds = |folder: &Path, name| files::is_regular_file(&root.join(folder).join(name));
        let profile_folder = find_folder(root, |folder| holds(folder, PROFILE_FILE))?;
        let profile_folder = profile_folder.ok_or_else(|| CacheError::ProfileNotFound {
            report_dir: root.to_owned(),
        })?;
        let debug_folder = if holds(&profile_folder, DEBUG_FILE) {
            Some(profile_folder.clone())
        } else {
            find_folder(root, |it| holds(it, DEBUG_FILE) && !holds(it, PROFILE_FILE))?
        };
        let profile = profile_folder.join(PROFILE_FILE);
        let debug = debug_folder.map(|folder| folder.join(DEBUG_FILE));
        check_size(root, [&profile].into_iter().chain(&debug))?;
        Ok(Self {
            profile: ReportFile::read(root, &profile)?,
            debug: debug.map(|it| ReportFile::read(root, &it)).transpose()?,
        })
    }

    /// Recreates the files below `report_dir`, following no link inside it.
    ///
    /// Each file appears whole or not at all. A `debug.cbor` left beside the profile by an earlier
    /// run is removed first, so not even a crash leaves it with the wrong profile.
    pub fn restore(&self, report_dir: impl AsRef<Path>) -> Result<(), CacheError> {
        let root = report_dir.as_ref();
        let _span = tracing::info_span!("restore profile").entered();
        // Everything is written before anything is replaced, so a full disk changes nothing.
        let staged: Vec<_> =
            (self.files().map(|file| file.stage(root))).collect::<Result<_, _>>()?;
        let profile_path = root.join(self.profile.path.as_str());
        files::remove_if_present(&profile_path.with_file_name(DEBUG_FILE))?;
        staged.into_iter().try_for_each(StagedFile::commit)
    }

    /// The content of `profile.pop`.
    pub fn profile_pop(&self) -> &Bytes {
        &self.profile.content
    }

    /// The content of `debug.cbor`.
    pub fn debug_cbor(&self) -> Option<&Bytes> {
        self.debug.as_ref().map(|file| &file.content)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &ReportFile> {
        [&self.profile].into_iter().chain(&self.debug)
    }
}

impl ReportFile {
    fn read(root: &Path, relative: &Path) -> Result<Self, CacheError> {
        let path = ReportPath::of(relative).ok_or_else(|| CacheError::UnportablePath {
            path: relative.to_owned(),
        })?;
        let source = root.join(relative);
        let content = fs::read(&source).map_err(CacheError::io("read", &source))?;
        Ok(Self {
            path,
            content: content.into(),
        })
    }

    fn stage(&self, root: &Path) -> Result<StagedFile, CacheError> {
        let relative = Path::new(self.path.as_str());
        files::create_folder(root, relative.parent().unwrap_or(Path::new("")))?;
        StagedFile::write(root.join(relative), |file| file.write_all(&self.content))
    }
}

/// Plain names joined by `/`, so it cannot lead out of the folder it is joined to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ReportPath(String);

impl ReportPath {
    /// Accepts only a plain relative path that ends in `file_name`.
    pub(crate) fn parse(text: &str, file_name: &str) -> Option<Self> {
        let plain = |name: &str| !matches!(name, "" | "." | "..") && !name.contains(['\\', '\0']);
        let valid = text.split('/').all(plain)
            && text.rsplit('/').next() == Some(file_name)
            && files::stays_inside(Path::new(text));
        valid.then(|| Self(text.to_owned()))
    }

    fn of(relative: &Path) -> Option<Self> {
        let names: Vec<_> = (relative.iter().map(|name| name.to_str())).collect::<Option<_>>()?;
        Self::parse(&names.join("/"), names.last()?)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

/// The first folder that `matches`, relative to `root`, by depth and then by name.
fn find_folder(
    root: &Path,
    matches: impl Fn(&Path) -> bool,
) -> Result<Option<PathBuf>, CacheError> {
    let mut queue = VecDeque::from([PathBuf::new()]);
    while let Some(folder) = queue.pop_front() {
        if matches(&folder) {
            return Ok(Some(folder));
        }
        let path = root.join(&folder);
        let children = match files::sorted_children(&path) {
            // The default root is the working directory, where others' folders are common.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && path != root => {
                continue;
            }
            listing => listing.map_err(CacheError::io("list", &path))?,
        };
        // `file_type` does not follow links, so linked folders are left out.
        let folders = (children.iter()).filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
        queue.extend(folders.map(|child| folder.join(child.file_name())));
    }
    Ok(None)
}

fn check_size<'a>(
    root: &Path,
    relative_paths: impl Iterator<Item = &'a PathBuf>,
) -> Result<(), CacheError> {
    let mut size_bytes = 0u64;
    for path in relative_paths.map(|relative| root.join(relative)) {
        let size = fs_extra::dir::get_size(&path).map_err(io::Error::other);
        size_bytes = size_bytes.saturating_add(size.map_err(CacheError::io("measure", &path))?);
    }
    if size_bytes > MAX_PROFILE_BYTES {
        return Err(CacheError::ProfileTooLarge {
            report_dir: root.to_owned(),
            size_bytes,
            limit_bytes: MAX_PROFILE_BYTES,
        });
    }
    Ok(())
}
