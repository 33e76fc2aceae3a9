//! Listing, verifying and pruning.

use std::fs;

use profile_cache::{Damage, Entry, EntryInfo};

use crate::support::{Sandbox, entry, expect_miss, key};

fn labels(entries: &[EntryInfo]) -> Vec<&str> {
    entries.iter().map(|entry| entry.label.as_str()).collect()
}

/// Stores entries `a` to `d` in that order, and gives the size that each has.
fn fill(sandbox: &Sandbox) -> u64 {
    let paths = ["a", "b", "c", "d"].map(|name| sandbox.put(name));
    fs::metadata(&paths[0]).unwrap().len()
}

fn flip_last_byte(sandbox: &Sandbox, name: &str) {
    let path = sandbox.entry_path(&key(name));
    let mut bytes = fs::read(&path).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_listing_describes_each_entry_most_recent_first() {
    let sandbox = Sandbox::new();
    let path = sandbox.put("a");
    let bare = Entry::new("code").with_label("b");
    sandbox.cache.put(&key("b"), &bare).unwrap();
    let listed = sandbox.cache.list().unwrap();
    assert_eq!(labels(&listed), ["b", "a"]);
    assert_eq!(
        [listed[0].has_profile, listed[1].has_profile],
        [false, true]
    );
    assert_eq!(listed[1].key, key("a").to_string());
    assert_eq!(listed[1].size_bytes, fs::metadata(path).unwrap().len());
}

#[test]
fn pruning_evicts_the_least_recently_used_and_no_more() {
    let sandbox = Sandbox::new();
    let size = fill(&sandbox);
    sandbox.cache.get(&key("a")).unwrap();
    // Looking at the cache is not using it.
    sandbox.cache.verify().unwrap();
    assert!(sandbox.cache.prune(4 * size).unwrap().removed.is_empty());
    let pruned = sandbox.cache.prune(3 * size - 1).unwrap();
    assert_eq!(labels(&pruned.removed), ["b", "c"]);
    assert_eq!(labels(&pruned.kept), ["a", "d"]);
    assert_eq!(pruned.freed_bytes, 2 * size);
    assert_eq!(labels(&sandbox.cache.list().unwrap()), ["a", "d"]);
}

#[test]
fn pruning_drops_a_truncated_entry_before_any_sound_one() {
    let sandbox = Sandbox::new();
    let size = fill(&sandbox);
    fs::write(sandbox.entry_path(&key("d")), "torn").unwrap();
    let pruned = sandbox.cache.prune(3 * size).unwrap();
    assert_eq!(labels(&pruned.kept), ["c", "b", "a"]);
}

#[test]
fn verifying_finds_what_listing_cannot_and_removal_takes_only_that() {
    let sandbox = Sandbox::new();
    fill(&sandbox);
    flip_last_byte(&sandbox, "b");
    let damaged = |entries: Vec<EntryInfo>| -> Vec<_> {
        entries.into_iter().filter_map(|it| it.damage).collect()
    };
    assert!(damaged(sandbox.cache.list().unwrap()).is_empty());
    let found = damaged(sandbox.cache.verify().unwrap());
    assert!(matches!(found[..], [Damage::Altered { .. }]));
    let pruned = sandbox.cache.remove_damaged().unwrap();
    assert_eq!(labels(&pruned.removed), ["b"]);
    assert_eq!(labels(&pruned.kept), ["d", "c", "a"]);
}

#[test]
fn pruning_deletes_only_what_the_cache_made() {
    let sandbox = Sandbox::new();
    let digits = key("other").to_string();
    let mut foreign = vec![
        "12345.popef".to_owned(),
        format!("{digits}.entry"),
        format!("ipukit-v2/{digits}.entry"),
        "ipukit-v1/notes.entry".to_owned(),
        "ipukit-v1/notes.tmp".to_owned(),
        format!("ipukit-v1/{digits}.entry.bak"),
        format!("ipukit-v1/{digits}.entry/inner"),
        format!("ipukit-v1/{}.lock", digits.to_uppercase()),
    ];
    for name in &foreign {
        sandbox.write(&format!("cache/{name}"), "mine");
    }
    fill(&sandbox);
    sandbox.write(&format!("cache/ipukit-v1/{}.lock", key("dead")), "");
    sandbox.write(
        &format!("cache/ipukit-v1/{}.entry.x1Y2z3.tmp", key("dead")),
        "half",
    );
    assert_eq!(sandbox.cache.prune(0).unwrap().removed.len(), 4);
    foreign.sort();
    assert_eq!(sandbox.files_in("cache"), foreign);
}

#[test]
fn pruning_spares_a_key_that_is_being_written() {
    let sandbox = Sandbox::new();
    let reservation = expect_miss(&sandbox.cache, &key("a"));
    fs::write(sandbox.entry_path(&key("a")), "torn").unwrap();
    sandbox.write(
        &format!("cache/ipukit-v1/{}.entry.x1Y2z3.tmp", key("a")),
        "half",
    );
    let before = sandbox.files_in("cache");
    assert_eq!(sandbox.cache.prune(0).unwrap().freed_bytes, 0);
    assert_eq!(sandbox.files_in("cache"), before);

    reservation.store(&entry("a"));
    assert_eq!(sandbox.cache.prune(u64::MAX).unwrap().freed_bytes, 4);
    assert_eq!(sandbox.cache.get(&key("a")), Some(entry("a")));
}
