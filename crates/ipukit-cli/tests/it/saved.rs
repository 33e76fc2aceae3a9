//! `--save-exe` and `--load-exe`.

use std::fs;

use crate::sandbox::Sandbox;

const LOAD: &str = "run --model --exe-name net --load-exe";

/// A sandbox with `net.poplar`, compiled with these flags, and no model.
fn saved(flags: &str) -> Sandbox {
    let sandbox = Sandbox::with_model("tiny-mlp-fp16");
    let save = "run model.onnx --model --inputs inputs.npz --exe-name net --save-exe";
    sandbox.run(&format!("{save} --outputs first.npz {flags}"), 0);
    fs::remove_file(sandbox.path("model.onnx")).unwrap();
    sandbox
}

#[test]
fn a_loaded_executable_gives_identical_outputs_and_can_be_profiled() {
    let sandbox = saved("");
    let flags = "--inputs inputs.npz --outputs second.npz --profile";
    sandbox.run(&format!("{LOAD} {flags}"), 0);
    assert!(sandbox.read("second.npz") == sandbox.read("first.npz"));
    for file in ["profile.txt", "profile.pop", "debug.cbor"] {
        assert!(!sandbox.read(file).is_empty());
    }
}

#[test]
fn the_same_model_gives_the_same_bytes_under_any_name_and_from_the_cache() {
    let sandbox = Sandbox::with_model("tiny-randwire");
    sandbox.write("renamed.onnx", sandbox.read("model.onnx"));
    let save = |command: &str| {
        sandbox.run(&format!("{command} --exe-name out/v1.2 --save-exe"), 0);
        sandbox.read("out/v1.2.poplar")
    };
    let first = save("run model.onnx --model --inputs inputs.npz");
    for _miss_then_hit in 0..2 {
        assert!(first == save("run renamed.onnx --model --inputs inputs.npz --cache-dir c"));
    }
}

#[test]
fn saving_or_loading_without_a_name_is_a_usage_error() {
    let sandbox = Sandbox::with_model("tiny-mlp-fp16");
    for arguments in ["compile model.onnx --save-exe", "run --model --load-exe"] {
        sandbox.run(arguments, 2).assert_stderr_has(&["--exe-name"]);
    }
}

#[test]
fn a_bad_file_is_refused_with_its_reason() {
    let sandbox = saved("");
    let whole = sandbox.read("net.poplar");
    let changed = |offset: usize| {
        let mut bytes = whole.clone();
        bytes[offset] = bytes[offset].wrapping_add(1);
        bytes
    };
    for (bytes, reason) in [
        (Vec::new(), "truncated"),
        (whole[..whole.len() - 1].to_vec(), "truncated"),
        (changed(whole.len() - 1), "altered"),
        (changed(8), "newer"),
        (b"some vendor's bytes".to_vec(), "Poplar or PopEF"),
    ] {
        sandbox.write("net.poplar", bytes);
        sandbox.run(LOAD, 1).assert_stderr_has(&[reason]);
    }
    fs::remove_file(sandbox.path("net.poplar")).unwrap();
    sandbox.run(LOAD, 1).assert_stderr_has(&["net.poplar"]);
}

#[test]
fn another_target_or_ipu_count_is_refused() {
    let sandbox = saved("--target bow --ipus 2");
    let load = |flags: &str, exit_code| sandbox.run(&format!("{LOAD} {flags}"), exit_code);
    load("--target bow --ipus 2", 0);
    load("--target bow --ipus 4", 1).assert_stderr_has(&["built for 2 IPU", "has 4"]);
    load("--target ipu1 --ipus 2", 1).assert_stderr_has(&["bow", "ipu1"]);
    load("--target bow --ipus 2 --tiles 64", 1).assert_stderr_has(&["1472 tiles", "64 tiles"]);
}
