//! Storing and finding entries within one process.

use std::fs;

use profile_cache::{Cache, CacheError, Entry, Lookup, Profile};

use crate::support::{Sandbox, entry, expect_miss, key, warnings_of};

#[test]
fn entries_of_every_form_come_back_as_stored() {
    let sandbox = Sandbox::new();
    let cache = &sandbox.cache;
    let large: Vec<u8> = (0..3_000_001u32).map(|n| (n % 251) as u8).collect();
    let entries = [
        entry("complete"),
        Entry::new(""),
        Entry::new("code").with_profile(Profile::new("", None)),
        Entry::new(large).with_label("é".repeat(1000)),
    ];
    for stored in entries {
        cache.put(&key("a"), &stored).unwrap();
        assert!(cache.get(&key("a")) == Some(stored));
        assert_eq!(cache.get(&key("b")), None);
    }
}

#[test]
fn reading_creates_nothing() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.cache.get(&key("a")), None);
    assert!(sandbox.cache.list().unwrap().is_empty());
    assert!(sandbox.cache.prune(0).unwrap().removed.is_empty());
    assert!(!sandbox.path("cache").exists());
}

#[test]
fn a_reservation_dropped_without_a_result_frees_the_key() {
    let sandbox = Sandbox::new();
    drop(expect_miss(&sandbox.cache, &key("a")));
    assert!(sandbox.files_in("cache").is_empty());
    expect_miss(&sandbox.cache, &key("a")).store(&entry("a"));
    let only_the_entry = [format!("ipukit-v1/{}.entry", key("a"))];
    assert_eq!(sandbox.files_in("cache"), only_the_entry);
}

#[test]
fn holding_one_key_does_not_block_another() {
    let sandbox = Sandbox::new();
    let _held = expect_miss(&sandbox.cache, &key("a"));
    sandbox.put("b");
    assert_eq!(sandbox.cache.get(&key("b")), Some(entry("b")));
}

#[test]
fn a_hit_without_a_wanted_profile_is_replaced_by_one_with_it() {
    let sandbox = Sandbox::new();
    let (cache, cacher) = (&sandbox.cache, sandbox.cacher(""));
    let look = || cache.lookup(&key("a"), |it| cacher.is_satisfied_by(&it).then_some(it));
    cache.put(&key("a"), &Entry::new("code")).unwrap();
    let Lookup::Miss(reservation) = look() else {
        panic!("an entry without a profile was accepted");
    };
    reservation.store(&entry("a"));
    assert!(matches!(look(), Lookup::Hit(found) if found == entry("a")));
}

#[test]
fn read_only_folders_are_searched_last_and_never_changed() {
    let (shared, own) = (Sandbox::new(), Sandbox::new());
    let shared_file = shared.put("shared");
    shared.cache.put(&key("both"), &entry("theirs")).unwrap();
    let modified = || fs::metadata(&shared_file).unwrap().modified().unwrap();
    let before = (shared.files_in("cache"), modified());

    let cache = own.cache.clone().with_read_only(shared.path("cache"));
    assert_eq!(cache.get(&key("shared")), Some(entry("shared")));
    cache.put(&key("both"), &entry("ours")).unwrap();
    assert_eq!(cache.get(&key("both")), Some(entry("ours")));
    let read_only: Vec<_> = (cache.list().unwrap().iter().map(|it| it.read_only)).collect();
    assert_eq!(read_only, [false, true, true]);

    assert_eq!(cache.prune(0).unwrap().removed.len(), 1);
    assert_eq!(cache.get(&key("both")), Some(entry("theirs")));
    assert_eq!((shared.files_in("cache"), modified()), before);
}

#[test]
fn a_damaged_entry_does_not_hide_a_sound_one_behind_it() {
    let (shared, own) = (Sandbox::new(), Sandbox::new());
    shared.put("a");
    fs::write(own.put("a"), "damaged").unwrap();
    let cache = own.cache.clone().with_read_only(shared.path("cache"));
    assert_eq!(cache.get(&key("a")), Some(entry("a")));
}

#[test]
fn a_cache_with_no_writable_folder_stores_nothing_and_does_not_warn() {
    let sandbox = Sandbox::new();
    let cache = Cache::read_only(sandbox.path("shared"));
    let warnings = warnings_of(|| expect_miss(&cache, &key("a")).store(&entry("a")));
    assert_eq!(warnings, "");
    assert!(matches!(cache.prune(0), Err(CacheError::ReadOnly)));
    assert!(!sandbox.path("shared").exists());
}

#[test]
fn an_unwritable_cache_warns_and_misses() {
    let sandbox = Sandbox::new();
    // Below a file, since permissions do not stop root.
    let cache = Cache::new(sandbox.write("file", "").join("cache"));
    let warnings = warnings_of(|| expect_miss(&cache, &key("a")).store(&entry("a")));
    assert!(warnings.contains("not cached: cannot create"), "{warnings}");
    let error = cache.put(&key("a"), &entry("a")).unwrap_err();
    assert!(matches!(error, CacheError::Io { .. }));
}

#[cfg(unix)]
#[test]
fn entries_get_the_permissions_of_any_other_new_file() {
    let sandbox = Sandbox::new();
    let permissions = |path| fs::metadata(path).unwrap().permissions();
    let plain = sandbox.write("plain", "");
    assert_eq!(permissions(sandbox.put("a")), permissions(plain));
}
