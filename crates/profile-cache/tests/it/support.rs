//! Helpers shared by the tests.

use std::fs;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use profile_cache::{
    Cache, EngineOptions, Entry, Key, Lookup, Profile, ProfileCacher, Reservation,
};
use tempfile::TempDir;

/// A cache in a temporary folder, with room beside it for other files.
pub(crate) struct Sandbox {
    folder: TempDir,
    pub(crate) cache: Cache,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().join("cache"));
        Self { folder, cache }
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Writes a file and the folders above it.
    pub(crate) fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Every file and link below a folder, relative to it, in name order.
    pub(crate) fn files_in(&self, relative: &str) -> Vec<String> {
        let mut found = Vec::new();
        for child in fs::read_dir(self.path(relative)).into_iter().flatten() {
            let child = child.unwrap();
            let name = child.file_name().into_string().unwrap();
            if child.file_type().unwrap().is_dir() {
                let below = self.files_in(&format!("{relative}/{name}"));
                found.extend(below.iter().map(|file| format!("{name}/{file}")));
            } else {
                found.push(name);
            }
        }
        found.sort();
        found
    }

    pub(crate) fn entry_path(&self, key: &Key) -> PathBuf {
        self.path(&format!("cache/ipukit-v1/{key}.entry"))
    }

    /// Stores [`entry`] under [`key`], and gives the file.
    pub(crate) fn put(&self, name: &str) -> PathBuf {
        self.cache.put(&key(name), &entry(name)).unwrap();
        self.entry_path(&key(name))
    }

    /// A cacher that wants a profile in `reports/<engine_name>`.
    pub(crate) fn cacher(&self, engine_name: &str) -> ProfileCacher {
        cacher_in(&self.path("reports"), engine_name)
    }
}

pub(crate) fn cacher_in(directory: &Path, engine_name: &str) -> ProfileCacher {
    let options = EngineOptions::from_iter([
        ("autoReport.all", "true"),
        ("autoReport.directory", directory.to_str().unwrap()),
    ]);
    ProfileCacher::new(&options, engine_name).unwrap()
}

pub(crate) fn key(name: &str) -> Key {
    Key::builder().field("name", name).finish()
}

/// An entry with every part, each of which depends on `name`.
pub(crate) fn entry(name: &str) -> Entry {
    let debug = format!("debug of {name}");
    let profile = Profile::new(format!("profile of {name}"), Some(debug.into()));
    Entry::new(format!("executable of {name}"))
        .with_profile(profile)
        .with_label(name)
}

#[track_caller]
pub(crate) fn expect_miss(cache: &Cache, key: &Key) -> Reservation {
    match cache.lookup(key, Some) {
        Lookup::Hit(entry) => panic!("unexpected hit: {entry:?}"),
        Lookup::Miss(reservation) => reservation,
    }
}

/// The warnings that this thread logs during `action`.
pub(crate) fn warnings_of(action: impl FnOnce()) -> String {
    let log = Arc::new(tempfile::tempfile().unwrap());
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(log.clone())
        .finish();
    // While only one subscriber exists, `tracing` lets whichever thread first reaches a log
    // statement decide for all threads whether it is enabled. A second one turns that off.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    tracing::subscriber::with_default(subscriber, action);
    let mut text = String::new();
    (&*log).rewind().unwrap();
    (&*log).read_to_string(&mut text).unwrap();
    text
}
