//! `compile` and `run` with a cache.

use std::fs;
use std::process::Stdio;

use serde_json::Value;

use crate::sandbox::{Printed, Sandbox, example};

const COMPILE: &str = "compile model.onnx --json";
const WEIGHT_FILE: &str = "tiny-external-data.onnx.data";

fn small_model() -> Sandbox {
    Sandbox::with_model("tiny-mlp-fp16")
}

/// Compiles with these flags and variables, and gives the `cache` field.
#[track_caller]
fn status_with(sandbox: &Sandbox, flags: &str, variables: &[(&str, &str)]) -> Value {
    let mut command = sandbox.command(&format!("{COMPILE} {flags}"));
    Printed::of(command.envs(variables.iter().copied()), 0).json()["cache"].take()
}

/// Compiles with the folder `cache`.
#[track_caller]
fn status(sandbox: &Sandbox, flags: &str) -> Value {
    status_with(sandbox, &format!("--cache-dir cache {flags}"), &[])
}

/// Changes one bit in the middle of a file, keeping its size and modification time.
fn change_quietly(sandbox: &Sandbox, name: &str) {
    let modified = fs::metadata(sandbox.path(name)).unwrap().modified();
    let mut bytes = sandbox.read(name);
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    sandbox.write(name, bytes);
    let file = fs::File::open(sandbox.path(name)).unwrap();
    file.set_modified(modified.unwrap()).unwrap();
}

#[test]
fn a_hit_gives_the_same_figures_and_outputs_as_the_miss() {
    let sandbox = Sandbox::with_model("tiny-inception");
    let run = "run model.onnx --model --inputs inputs.npz --cache-dir cache --json --outputs";
    let [miss, hit] = ["miss", "hit"].map(|name| {
        let mut result = sandbox.run(&format!("{run} out.npz"), 0).json();
        assert_eq!(result["cache"].take(), name);
        result["run_seconds"].take();
        (result, sandbox.read("out.npz"))
    });
    assert_eq!(miss, hit);
}

#[test]
fn every_flag_that_shapes_the_result_has_its_own_entry() {
    let sandbox = Sandbox::with_model("tiny-bert");
    let variants = [
        "--dim batch=1,sequence=4",
        "--dim batch=4,sequence=1",
        "--dim batch=1,sequence=4 --target bow",
        "--dim batch=1,sequence=4 --tiles 64",
        "--dim batch=1,sequence=4 --ipus 2",
        "--dim batch=1,sequence=4 --reserve 20",
    ];
    for expected in ["miss", "hit"] {
        for flags in variants {
            assert_eq!(status(&sandbox, flags), expected, "{flags}");
        }
    }
    assert_eq!(
        status(&sandbox, "--dim sequence=4,batch=1 --target IPU2"),
        "hit"
    );
    let flags = format!("--cache-dir cache {}", variants[0]);
    let option = [(
        "POPLAR_ENGINE_OPTIONS",
        r#"{"opt.enableInlining": "false"}"#,
    )];
    assert_eq!(status_with(&sandbox, &flags, &option), "miss");
}

#[test]
fn a_changed_model_misses_but_a_rewritten_one_hits() {
    let sandbox = small_model();
    assert_eq!(status(&sandbox, ""), "miss");
    sandbox.write("model.onnx", sandbox.read("model.onnx"));
    assert_eq!(status(&sandbox, ""), "hit");
    change_quietly(&sandbox, "model.onnx");
    assert_eq!(status(&sandbox, ""), "miss");
}

#[test]
fn changed_or_absent_external_weights_miss() {
    let sandbox = Sandbox::with_model("tiny-external-data");
    fs::copy(example(WEIGHT_FILE), sandbox.path(WEIGHT_FILE)).unwrap();
    assert_eq!(
        [status(&sandbox, ""), status(&sandbox, "")],
        ["miss", "hit"]
    );
    change_quietly(&sandbox, WEIGHT_FILE);
    assert_eq!(status(&sandbox, ""), "miss");
    fs::remove_file(sandbox.path(WEIGHT_FILE)).unwrap();
    assert_eq!(status(&sandbox, ""), "miss");
}

#[test]
fn each_variable_turns_the_cache_on_and_the_flag_wins() {
    let sandbox = small_model();
    assert_eq!(
        status_with(&sandbox, "", &[("POPART_CACHE_DIR", "")]),
        "off"
    );
    assert_eq!(status(&sandbox, ""), "miss");
    for name in ["POPART_CACHE_DIR", "POPXL_CACHE_DIR", "POPTORCH_CACHE_DIR"] {
        assert_eq!(status_with(&sandbox, "", &[(name, "cache")]), "hit");
        assert_eq!(
            status_with(&sandbox, "--cache-dir cache", &[(name, "x")]),
            "hit"
        );
    }
    let shared = [("IPUKIT_READ_ONLY_CACHE_DIRS", "cache")];
    assert_eq!(status_with(&sandbox, "--cache-dir own", &shared), "hit");
    assert!(!sandbox.path("x").exists() && !sandbox.path("own").exists());
}

#[test]
fn a_damaged_entry_is_compiled_again_with_a_warning() {
    let sandbox = small_model();
    status(&sandbox, "");
    let listing = sandbox.run("cache list --cache-dir cache --json", 0).json();
    change_quietly(&sandbox, listing["entries"][0]["path"].as_str().unwrap());
    let again = sandbox.run(&format!("{COMPILE} --cache-dir cache"), 0);
    again.assert_stderr_has(&["checksum"]);
    assert_eq!(again.json()["cache"], "miss");
    assert_eq!(status(&sandbox, ""), "hit");
}

#[test]
fn an_unwritable_cache_warns_and_the_run_goes_on() {
    let sandbox = small_model();
    let run = "run model.onnx --model --inputs inputs.npz --expect expected.npz";
    let printed = sandbox.run(&format!("{run} --cache-dir inputs.npz/cache"), 0);
    printed.assert_stderr_has(&["not cached", "inputs.npz/cache"]);
}

#[test]
fn each_hit_restores_the_profile_of_its_own_entry() {
    let sandbox = small_model();
    let options = r#"{"autoReport.all": "true", "autoReport.directory": "reports"}"#;
    let profile = |target: &str, expected: &str| {
        let flags = format!("--cache-dir cache --target {target}");
        let variables = [("POPLAR_ENGINE_OPTIONS", options)];
        assert_eq!(status_with(&sandbox, &flags, &variables), expected);
        ["reports/profile.pop", "reports/debug.cbor"].map(|file| sandbox.read(file))
    };
    // Stored without a profile, so the first hit has to make one.
    assert_eq!(status(&sandbox, "--target ipu1"), "miss");
    let (ipu1, bow) = (profile("ipu1", "hit"), profile("bow", "miss"));
    assert!(ipu1 != bow);
    assert!(profile("ipu1", "hit") == ipu1);
    fs::remove_dir_all(sandbox.path("reports")).unwrap();
    assert!(profile("bow", "hit") == bow);
    let listing = sandbox.run("cache list --cache-dir cache --json", 0).json();
    assert_eq!(listing["entries"][1]["has_profile"], true);
}

#[test]
fn the_variable_can_turn_off_the_profile_that_the_flag_asks_for() {
    let sandbox = small_model();
    let off = [("POPLAR_ENGINE_OPTIONS", r#"{"autoReport.all": "false"}"#)];
    assert_eq!(
        status_with(&sandbox, "--cache-dir cache --profile", &off),
        "miss"
    );
    assert!(!sandbox.path("profile.pop").exists());
}

#[test]
fn sixteen_racing_processes_compile_once() {
    let sandbox = Sandbox::with_model("tiny-inception");
    let racers = [(); 16].map(|()| {
        let mut command = sandbox.command(&format!("{COMPILE} --cache-dir cache --profile"));
        command.stdout(Stdio::piped()).spawn().unwrap()
    });
    let mut statuses = racers.map(|racer| {
        let output = racer.wait_with_output().unwrap();
        assert!(output.status.success());
        let result: Value = serde_json::from_slice(&output.stdout).unwrap();
        result["cache"].as_str().unwrap().to_owned()
    });
    statuses.sort();
    assert_eq!(statuses[..15], ["hit"; 15]);
    assert_eq!(statuses[15], "miss");
    sandbox.run("report profile.pop", 0);
}
