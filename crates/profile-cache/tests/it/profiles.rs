//! Collecting a profile from a report folder and restoring it.

use profile_cache::{CacheError, EngineOptions, Entry, Profile, ProfileCacher};

use crate::support::{Sandbox, entry, key};

/// Makes a report folder of these files, each holding its own path, and passes its profile
/// through a cache into another. Gives the files that arrive.
fn round_trip(files: &[&str]) -> Vec<String> {
    let sandbox = Sandbox::new();
    for file in files {
        sandbox.write(&format!("reports/engine/{file}"), file);
    }
    let stored = Entry::new("code").with_profile(sandbox.cacher("engine").collect().unwrap());
    sandbox.cache.put(&key("a"), &stored).unwrap();
    let found = sandbox.cache.get(&key("a")).unwrap();
    sandbox.cacher("other").restore(&found).unwrap();
    let restored = sandbox.files_in("reports/other");
    for file in &restored {
        assert_eq!(&sandbox.read(&format!("reports/other/{file}")), file);
    }
    restored
}

#[test]
fn the_layout_survives_at_any_depth() {
    let layouts: [&[&str]; 5] = [
        &["profile.pop"],
        &["debug.cbor", "profile.pop"],
        &["a/b/debug.cbor", "a/b/profile.pop"],
        &["debug.cbor", "z/profile.pop"],
        // Folder names that repeat those above the report folder.
        &["engine/debug.cbor", "reports/engine/reports/profile.pop"],
    ];
    for layout in layouts {
        assert_eq!(round_trip(layout), layout);
    }
}

#[test]
fn other_files_and_later_sibling_folders_change_nothing() {
    let files = ["a/notes.txt", "m/profile.pop", "z/archive.a", "z/z/x"];
    assert_eq!(round_trip(&files), ["m/profile.pop"]);
}

#[test]
fn the_shallowest_profile_wins_and_takes_no_other_profiles_debug_file() {
    let files = [
        "a/a/profile.pop",
        "b/profile.pop",
        "c/profile.pop",
        "c/debug.cbor",
    ];
    assert_eq!(round_trip(&files), ["b/profile.pop"]);
}

#[test]
fn a_missing_folder_or_profile_is_the_same_clear_error() {
    let sandbox = Sandbox::new();
    let collect = || sandbox.cacher("engine").collect();
    assert!(matches!(collect(), Err(CacheError::ProfileNotFound { .. })));
    sandbox.write("reports/engine/debug.cbor", "");
    sandbox.write("reports/another-engine/profile.pop", "");
    assert!(matches!(collect(), Err(CacheError::ProfileNotFound { .. })));
}

#[test]
fn restoring_removes_a_stale_debug_file_and_nothing_else() {
    let sandbox = Sandbox::new();
    for file in ["debug.cbor", "profile.pop", "notes.txt", "other/debug.cbor"] {
        sandbox.write(&format!("reports/{file}"), "old");
    }
    let profile = Profile::new("new", None);
    profile.restore(sandbox.path("reports")).unwrap();
    let expected = ["notes.txt", "other/debug.cbor", "profile.pop"];
    assert_eq!(sandbox.files_in("reports"), expected);
    assert_eq!(sandbox.read("reports/profile.pop"), "new");
}

#[test]
fn models_that_share_an_engine_name_keep_their_own_profiles() {
    let sandbox = Sandbox::new();
    sandbox.put("a");
    sandbox.put("b");
    for name in ["a", "b", "a"] {
        let found = sandbox.cache.get(&key(name)).unwrap();
        sandbox.cacher("inference").restore(&found).unwrap();
        let read = |file| sandbox.read(&format!("reports/inference/{file}"));
        assert_eq!(read("profile.pop"), format!("profile of {name}"));
        assert_eq!(read("debug.cbor"), format!("debug of {name}"));
    }
}

#[test]
fn nothing_is_read_or_written_when_no_profile_is_wanted() {
    let sandbox = Sandbox::new();
    let mut options = EngineOptions::from_iter([("autoReport.all", "false")]);
    options.set("autoReport.directory", sandbox.path("").to_str().unwrap());
    let cacher = ProfileCacher::new(&options, "engine").unwrap();
    assert!(cacher.is_satisfied_by(&Entry::new("code")));
    assert_eq!(cacher.collect().unwrap(), None);
    assert_eq!(cacher.create_report_dir().unwrap(), None);
    cacher.restore(&entry("a")).unwrap();
    assert!(!sandbox.path("engine").exists());
}

#[cfg(unix)]
#[test]
fn a_profile_past_the_limit_is_refused_without_being_read() {
    let sandbox = Sandbox::new();
    let sparse = std::fs::File::create(sandbox.write("reports/profile.pop", "")).unwrap();
    sparse.set_len(17 << 30).unwrap();
    let error = sandbox.cacher("").collect().unwrap_err();
    assert!(matches!(error, CacheError::ProfileTooLarge { .. }));
}
