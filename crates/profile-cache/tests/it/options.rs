//! Engine options, and what the profile cacher makes of them.

use profile_cache::{EngineOptions, OptionsError, ProfileCacher};

/// A cacher for `autoReport` options, given without that prefix.
fn cacher(options: &[(&str, &str)], engine_name: &str) -> Result<ProfileCacher, OptionsError> {
    let prefixed = (options.iter()).map(|(name, value)| (format!("autoReport.{name}"), *value));
    ProfileCacher::new(&prefixed.collect(), engine_name)
}

#[track_caller]
fn assert_wants(options: &[(&str, &str)], any_profile: bool, execution_profile: bool) {
    let cacher = cacher(options, "").unwrap();
    assert_eq!(cacher.wants_profile(), any_profile);
    assert_eq!(cacher.report_dir().is_some(), any_profile);
    assert_eq!(cacher.wants_execution_profile(), execution_profile);
}

#[test]
fn switches_count_by_value_and_the_specific_ones_override_all() {
    let (graph, execution) = ("outputGraphProfile", "outputExecutionProfile");
    assert_wants(&[], false, false);
    assert_wants(&[("directory", "reports")], false, false);
    assert_wants(&[("all", "true")], true, true);
    assert_wants(&[("all", "True")], true, true);
    assert_wants(&[("all", "false")], false, false);
    assert_wants(&[(graph, "true")], true, false);
    assert_wants(&[(execution, "true")], true, true);
    assert_wants(&[(graph, "false"), (execution, "false")], false, false);
    assert_wants(&[("all", "false"), (graph, "true")], true, false);
    assert_wants(&[("all", "true"), (execution, "false")], true, false);
    let all_but_both = [("all", "true"), (graph, "false"), (execution, "false")];
    assert_wants(&all_but_both, false, false);
}

#[test]
fn a_switch_that_is_neither_on_nor_off_is_refused() {
    for value in ["", "yes", "truee"] {
        let error = cacher(&[("all", value)], "").unwrap_err();
        assert!(
            matches!(error, OptionsError::NotABoolean { option, .. } if option == "autoReport.all")
        );
    }
}

#[test]
fn the_report_folder_is_the_directory_and_then_the_engine_name() {
    let report_dir = |options: &[(&str, &str)], engine_name| {
        let options = [options, &[("all", "true")]].concat();
        cacher(&options, engine_name).unwrap().report_dir().unwrap()
    };
    let here = std::env::current_dir().unwrap();
    assert_eq!(report_dir(&[], ""), here);
    assert_eq!(report_dir(&[("directory", "")], "bert"), here.join("bert"));
    assert_eq!(report_dir(&[("directory", "a/b")], "c"), here.join("a/b/c"));
    #[cfg(unix)]
    assert_eq!(
        report_dir(&[("directory", "/a")], ""),
        std::path::Path::new("/a")
    );
}

#[test]
fn an_engine_name_cannot_leave_the_directory() {
    for name in ["..", "../x", "a/../../x", "/tmp/x"] {
        let error = cacher(&[("all", "true")], name).unwrap_err();
        assert!(matches!(error, OptionsError::UnsafeEngineName { .. }));
    }
}

#[test]
fn overrides_replace_only_the_options_that_they_set() {
    let program = EngineOptions::from_iter([("a", "1"), ("b", "true")]);
    let overrides = EngineOptions::from_json(r#"{"b": false, "c": 2}"#).unwrap();
    let expected = EngineOptions::from_iter([("a", "1"), ("b", "false"), ("c", "2")]);
    assert_eq!(program.overridden_by(&overrides), expected);
}

#[test]
fn anything_but_a_flat_object_is_refused() {
    for text in ["", "[]", "{", "a=b", r#"{"a": {}}"#, r#"{"a": null}"#] {
        let error = EngineOptions::from_json(text).unwrap_err();
        assert!(matches!(error, OptionsError::NotAnObject { .. }), "{text}");
    }
}
