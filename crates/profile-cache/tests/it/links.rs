//! No symbolic link leads a read, a write or a removal outside its folder.
#![cfg(unix)]

use std::fs;

use profile_cache::{Cache, CacheError, Profile};

use crate::support::{Sandbox, cacher_in, entry, expect_miss, key};

/// A sandbox whose folder `outside` must stay as it is.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("outside/debug.cbor", "precious");
    sandbox.write("outside/profile.pop", "precious");
    sandbox
}

fn link(sandbox: &Sandbox, name: &str, target: &str) {
    fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(sandbox.path(target), sandbox.path(name)).unwrap();
}

#[track_caller]
fn assert_outside_untouched(sandbox: &Sandbox) {
    assert_eq!(sandbox.files_in("outside"), ["debug.cbor", "profile.pop"]);
    assert_eq!(sandbox.read("outside/debug.cbor"), "precious");
    assert_eq!(sandbox.read("outside/profile.pop"), "precious");
}

#[test]
fn collecting_follows_no_link() {
    let sandbox = sandbox();
    link(&sandbox, "reports/profile.pop", "outside/profile.pop");
    link(&sandbox, "reports/folder", "outside");
    link(&sandbox, "reports/loop", "reports");
    link(&sandbox, "reports/z/debug.cbor", "outside/debug.cbor");
    sandbox.write("reports/z/profile.pop", "ours");
    let profile = Profile::collect(sandbox.path("reports")).unwrap();
    assert_eq!(profile.profile_pop(), "ours");
    assert_eq!(profile.debug_cbor(), None);
}

#[test]
fn restoring_replaces_linked_files_instead_of_writing_through_them() {
    let sandbox = sandbox();
    link(&sandbox, "reports/profile.pop", "outside/profile.pop");
    link(&sandbox, "reports/debug.cbor", "outside/debug.cbor");
    sandbox.cacher("").restore(&entry("a")).unwrap();
    assert_eq!(sandbox.read("reports/profile.pop"), "profile of a");
    assert_outside_untouched(&sandbox);
}

#[test]
fn a_linked_subfolder_or_engine_folder_is_refused() {
    let sandbox = sandbox();
    sandbox.write("source/linked/profile.pop", "ours");
    let nested = Profile::collect(sandbox.path("source")).unwrap();
    link(&sandbox, "reports/linked", "outside");
    let cacher = sandbox.cacher("linked");
    let outcomes = [
        nested.restore(sandbox.path("reports")),
        cacher.restore(&entry("a")),
        cacher.collect().map(drop),
    ];
    for outcome in outcomes {
        assert!(matches!(outcome, Err(CacheError::Symlink { .. })));
    }
    assert_outside_untouched(&sandbox);
}

#[test]
fn the_folders_that_the_user_names_may_be_links() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("disk")).unwrap();
    link(&sandbox, "chosen", "disk");
    let cache = Cache::new(sandbox.path("chosen"));
    cache.put(&key("a"), &entry("a")).unwrap();
    let cacher = cacher_in(&sandbox.path("chosen"), "");
    cacher.restore(&cache.get(&key("a")).unwrap()).unwrap();
    assert_eq!(sandbox.read("disk/profile.pop"), "profile of a");
}

#[test]
fn links_named_like_cache_files_are_never_followed() {
    let sandbox = sandbox();
    let name = |extension| format!("cache/ipukit-v1/{}.{extension}", key("a"));
    link(&sandbox, &name("entry"), "outside/profile.pop");
    link(&sandbox, &name("entry.x1Y2z3.tmp"), "outside/debug.cbor");
    link(&sandbox, &name("lock"), "outside/created-through-the-link");
    assert!(sandbox.cache.prune(0).unwrap().removed.is_empty());
    expect_miss(&sandbox.cache, &key("a")).store(&entry("a"));
    assert_eq!(sandbox.cache.get(&key("a")), Some(entry("a")));
    assert_outside_untouched(&sandbox);
}

#[test]
fn a_linked_format_folder_is_refused() {
    let sandbox = sandbox();
    link(&sandbox, "cache/ipukit-v1", "outside");
    expect_miss(&sandbox.cache, &key("a")).store(&entry("a"));
    let outcome = sandbox.cache.prune(0);
    assert!(matches!(outcome, Err(CacheError::Symlink { .. })));
    assert_outside_untouched(&sandbox);
}
