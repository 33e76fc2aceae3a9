//! `ipukit cache list`, `verify` and `prune`.

use std::fs;

use ipukit::cache::{Cache, Entry, Key};
use serde_json::Value;

use crate::sandbox::{Printed, Sandbox};

/// A sandbox whose folder `cache` holds an entry of over 1000 bytes for each label, oldest first.
fn cache_of(labels: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    let cache = Cache::new(sandbox.path("cache"));
    for &label in labels {
        let key = Key::builder().field("label", label).finish();
        let entry = Entry::new(vec![0; 1000]).with_label(label);
        cache.put(&key, &entry).unwrap();
    }
    sandbox
}

fn cache_json(sandbox: &Sandbox, action: &str, exit_code: i32) -> Value {
    let arguments = format!("cache {action} --cache-dir cache --json");
    sandbox.run(&arguments, exit_code).json()
}

fn labels(entries: &Value) -> Vec<&str> {
    let entries = entries.as_array().unwrap().iter();
    entries.map(|it| it["label"].as_str().unwrap()).collect()
}

#[test]
fn list_shows_the_most_recent_first_and_keeps_labels_inert() {
    let sandbox = cache_of(&["old", "new\n\x1b[2J"]);
    let listing = cache_json(&sandbox, "list", 0);
    assert_eq!(labels(&listing["entries"]), ["new\n\x1b[2J", "old"]);
    let text = sandbox.run("cache --cache-dir cache list", 0);
    text.assert_stdout_has(&["new \\u{1b}[2J", "2 entries"]);
}

#[test]
fn verify_fails_on_an_altered_entry_until_prune_removes_it() {
    let sandbox = cache_of(&["sound", "altered"]);
    let listing = cache_json(&sandbox, "verify", 0);
    let path = listing["entries"][0]["path"].as_str().unwrap();
    let mut bytes = sandbox.read(path);
    *bytes.last_mut().unwrap() = 1;
    sandbox.write(path, bytes);

    assert_eq!(cache_json(&sandbox, "verify", 1)["damaged"], 1);
    let text = sandbox.run("cache verify --cache-dir cache", 1);
    text.assert_stdout_has(&["does not match its checksum"]);
    text.assert_stderr_has(&["cache prune"]);
    let pruned = cache_json(&sandbox, "prune", 0);
    assert_eq!(labels(&pruned["removed"]), ["altered"]);
    let after = cache_json(&sandbox, "verify", 0);
    assert_eq!(labels(&after["entries"]), ["sound"]);
}

#[test]
fn prune_keeps_the_newest_entries_that_fit_and_all_other_files() {
    let sandbox = cache_of(&["a", "b", "c"]);
    sandbox.write("cache/123.popef", "PopART's");
    let pruned = cache_json(&sandbox, "prune --max-size 3KiB", 0);
    assert_eq!(labels(&pruned["entries"]), ["c", "b"]);
    let emptied = cache_json(&sandbox, "prune --max-size 0", 0);
    assert_eq!(emptied["freed_bytes"], pruned["total_bytes"]);
    assert_eq!(sandbox.read("cache/123.popef"), b"PopART's");
}

#[test]
fn a_read_only_folder_is_listed_but_never_pruned() {
    let sandbox = cache_of(&["shared"]);
    let run = |arguments, exit_code| {
        let mut command = sandbox.command(arguments);
        Printed::of(
            command.env("IPUKIT_READ_ONLY_CACHE_DIRS", "cache"),
            exit_code,
        )
    };
    run("cache prune --max-size 0", 2);
    run("cache prune --max-size 0 --cache-dir own", 0);
    assert_eq!(
        run("cache list --json", 0).json()["entries"][0]["read_only"],
        true
    );
}

#[test]
fn a_missing_folder_is_an_empty_cache_but_naming_none_is_a_usage_error() {
    let sandbox = Sandbox::new();
    for action in ["list", "verify", "prune"] {
        assert!(labels(&cache_json(&sandbox, action, 0)["entries"]).is_empty());
        let unnamed = sandbox.run(&format!("cache {action}"), 2);
        unnamed.assert_stderr_has(&["--cache-dir"]);
    }
    assert!(!fs::exists(sandbox.path("cache")).unwrap());
    sandbox.run("cache prune --cache-dir cache --max-size lots", 2);
}
