//! The lock that gives one process at a time the right to write or remove a key's files.
//!
//! It is the operating system's advisory lock on a file, so it ends with its holder, however that
//! ends. The holder removes the file on release, so whoever gets the lock checks that the file is
//! still the one at that path, and otherwise starts again.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Waits shorter than this are not worth a warning.
const QUIET_WAIT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(crate) struct KeyLock {
    file: File,
    path: PathBuf,
}

impl KeyLock {
    /// Waits for the lock without limit: a vendor compilation can take more than an hour.
    pub(crate) fn acquire(path: &Path) -> io::Result<Self> {
        let _span = tracing::info_span!("cache lock").entered();
        let start = Instant::now();
        while start.elapsed() < QUIET_WAIT {
            if let Some(lock) = Self::try_acquire(path)? {
                return Ok(lock);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        tracing::warn!(
            "waiting for another process that compiles the same entry and holds {path:?}"
        );
        loop {
            let file = open(path)?;
            file.lock()?;
            if let Some(lock) = Self::if_current(file, path)? {
                return Ok(lock);
            }
        }
    }

    /// Takes the lock unless someone holds it.
    pub(crate) fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        loop {
            let file = open(path)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error),
            }
            if let Some(lock) = Self::if_current(file, path)? {
                return Ok(Some(lock));
            }
        }
    }

    fn if_current(file: File, path: &Path) -> io::Result<Option<Self>> {
        Ok(is_file_at(&file, path)?.then(|| Self {
            file,
            path: path.to_owned(),
        }))
    }
}

impl Drop for KeyLock {
    fn drop(&mut self) {
        // A file that stays behind is harmless: the next holder uses it.
        if cfg!(unix) {
            let _ = fs::remove_file(&self.path);
        }
        // Closing would not be enough while a forked child still shares the descriptor.
        let _ = self.file.unlock();
    }
}

/// Opens or creates the lock file without following a link.
fn open(path: &Path) -> io::Result<File> {
    loop {
        match File::create_new(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return created,
        }
        match open_existing(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            opened => return opened,
        }
    }
}

fn open_existing(path: &Path) -> io::Result<File> {
    if !fs::symlink_metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // NFS locks need write access, but locally another user's file can be locked without it.
    let writable = File::options().write(true).open(path);
    writable.or_else(|_| File::open(path))
}

#[cfg(unix)]
fn is_file_at(file: &File, path: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;
    let identity = |metadata: io::Result<fs::Metadata>| metadata.map(|it| (it.dev(), it.ino()));
    match identity(fs::symlink_metadata(path)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        at_path => Ok(at_path? == identity(file.metadata())?),
    }
}

/// Lock files are removed only on Unix.
#[cfg(not(unix))]
fn is_file_at(_: &File, _: &Path) -> io::Result<bool> {
    Ok(true)
}
