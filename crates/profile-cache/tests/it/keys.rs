//! What does and does not change a key.

use std::collections::HashSet;

use profile_cache::{CacheError, EngineOptions, Key};

use crate::support::{Sandbox, entry, expect_miss, warnings_of};

fn key_of_file(path: impl AsRef<std::path::Path>) -> Key {
    Key::builder().file("model", path).unwrap().finish()
}

#[test]
fn names_values_order_and_boundaries_all_count() {
    let field_lists: [&[(&str, &str)]; 8] = [
        &[],
        &[("", "")],
        &[("a", "bc")],
        &[("ab", "c")],
        &[("bc", "a")],
        &[("a", "b"), ("c", "")],
        &[("c", ""), ("a", "b")],
        &[("a", "bc"), ("a", "bc")],
    ];
    let keys = field_lists.map(|fields| {
        let add =
            |key: profile_cache::KeyBuilder, (name, value): &(&str, &str)| key.field(name, value);
        fields.iter().fold(Key::builder(), add).finish().to_string()
    });
    assert_eq!(HashSet::from(keys).len(), field_lists.len());
}

#[test]
fn a_file_counts_by_content_alone() {
    let sandbox = Sandbox::new();
    let original = key_of_file(sandbox.write("a.onnx", "weights 1"));
    assert_eq!(original, key_of_file(sandbox.write("b.onnx", "weights 1")));
    assert_eq!(
        original,
        Key::builder().field("model", "weights 1").finish()
    );
    assert_ne!(original, key_of_file(sandbox.write("a.onnx", "weights 2")));
}

#[test]
fn a_missing_file_is_an_error_that_names_it() {
    let missing = Sandbox::new().path("absent.onnx");
    let error = Key::builder().file("model", &missing).unwrap_err();
    assert!(matches!(error, CacheError::Io { path, .. } if path == missing));
}

#[test]
fn report_options_do_not_count_but_other_engine_options_do() {
    let key = |json| {
        let options = EngineOptions::from_json(json).unwrap();
        Key::builder().engine_options(&options).finish()
    };
    let reporting = r#"{"autoReport.all": "true", "autoReport.directory": "x"}"#;
    assert_eq!(key("{}"), key(reporting));
    assert_ne!(key("{}"), key(r#"{"opt.level": "1"}"#));
    assert_ne!(key(r#"{"opt.level": "2"}"#), key(r#"{"opt.level": "1"}"#));
}

#[test]
fn nothing_is_stored_if_a_file_changed_during_the_compilation() {
    let sandbox = Sandbox::new();
    let key = key_of_file(sandbox.write("model.onnx", "old"));
    let reservation = expect_miss(&sandbox.cache, &key);
    sandbox.write("model.onnx", "newer");
    let warnings = warnings_of(|| reservation.store(&entry("newer")));
    assert!(warnings.contains("model.onnx\" changed"), "{warnings}");
    assert_eq!(sandbox.cache.get(&key), None);
}

#[test]
fn nothing_is_stored_if_a_watched_file_appears() {
    let sandbox = Sandbox::new();
    let key = Key::builder().watch(sandbox.path("weights")).finish();
    assert_eq!(key, Key::builder().finish());
    sandbox.cache.put(&key, &entry("without weights")).unwrap();
    sandbox.write("weights", "");
    let outcome = sandbox.cache.put(&key, &entry("with weights"));
    assert!(matches!(outcome, Err(CacheError::SourceChanged { .. })));
}
