//! Files that the first release wrote. A failure here means that users' files would break.

use std::path::Path;

use ipukit::cache::{Cache, Key};
use ipukit::device::DeviceType;
use ipukit::report::Profile;
use ipukit::tensor::compare;
use ipukit::tensor::numpy::read_npz;
use ipukit::{CompileOptions, DeviceChoice, IpuCount, Session};

fn assert_runs(executable: impl AsRef<Path>) {
    let device = DeviceChoice::new().with_type(DeviceType::Sim).with_tiles(4);
    let options = CompileOptions::default().with_ipus(IpuCount::Exactly(2));
    let session = Session::new(device).with_options(options);
    let inputs = read_npz("tests/version-1/inputs.npz").unwrap();
    let run = session
        .run(session.open(executable).unwrap(), &inputs)
        .unwrap();
    let expected = read_npz("tests/version-1/expected.npz").unwrap();
    assert!(expected.keys().eq(run.outputs.keys()));
    for (name, expected) in expected {
        let comparison = compare(&expected, &run.outputs[&name]).unwrap();
        assert!(comparison.relative_error <= 1e-4, "{name}: {comparison:?}");
    }
}

#[test]
fn a_version_1_executable_runs() {
    assert_runs("tests/version-1/model.poplar");
}

#[test]
fn a_version_1_cache_entry_is_found_runs_and_has_a_readable_profile() {
    // Not a session's key, which changes with the compiler's version.
    let key = Key::builder().field("compiler", "1");
    let key = key
        .file("model", "tests/version-1/model.onnx")
        .unwrap()
        .finish();
    let entry = Cache::read_only("tests/version-1/cache").get(&key).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let executable = folder.path().join("cached.poplar");
    std::fs::write(&executable, entry.executable()).unwrap();
    assert_runs(executable);
    entry.profile().unwrap().restore(&folder).unwrap();
    let profile = Profile::read(folder.path().join("profile.pop")).unwrap();
    assert_eq!(profile.tile_bytes().count(), 8);
}
