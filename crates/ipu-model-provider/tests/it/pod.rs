use std::path::Path;

use device_core::{DeviceError, DeviceId, DeviceManager, DeviceQuery, DeviceRequest, Occupancy};
use ipu_model_provider::{Pod, PodError};

use crate::sample;

pub(crate) fn pod_in(folder: &Path, ipus: u32) -> DeviceManager {
    DeviceManager::new().with_provider(Pod::new(ipus).unwrap().with_folder(folder))
}

#[test]
fn ids_overlap_as_on_hardware() {
    let groups = |ipus| {
        let devices = pod_in(Path::new("unused"), ipus)
            .find(&DeviceQuery::default())
            .unwrap();
        assert!(
            devices
                .iter()
                .map(|device| device.id().0)
                .eq(0..2 * ipus - 1)
        );
        devices
            .iter()
            .map(|device| device.info().driver_ids.clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(groups(1), [[0]]);
    assert_eq!(
        groups(4),
        [&[0][..], &[1], &[2], &[3], &[0, 1], &[2, 3], &[0, 1, 2, 3]]
    );
    assert_eq!(groups(256)[510].len(), 256);
    assert!([0, 3, 512].map(Pod::new).iter().all(Result::is_err));
}

#[test]
fn a_held_ipu_makes_its_groups_busy_and_names_this_process() {
    let folder = tempfile::tempdir().unwrap();
    // Pods of different sizes in one folder share their IPUs.
    let _held = pod_in(folder.path(), 2)
        .acquire(&DeviceRequest::id(DeviceId(1)))
        .unwrap();
    let mut busy = Vec::new();
    for device in pod_in(folder.path(), 4)
        .find(&DeviceQuery::default())
        .unwrap()
    {
        if let Occupancy::Busy(holders) = device.occupancy().unwrap() {
            assert_eq!(holders[0].process_id, std::process::id());
            assert_eq!(holders[0].ipus, [DeviceId(1)]);
            busy.push(device.id().0);
        }
    }
    assert_eq!(busy, [1, 4, 6]);
}

#[test]
fn looking_and_failing_never_make_a_free_ipu_seem_busy() {
    let folder = tempfile::tempdir().unwrap();
    let pod = pod_in(folder.path(), 2);
    let _second = pod.acquire(&DeviceRequest::id(DeviceId(1))).unwrap();
    std::thread::scope(|scope| {
        let meddler = scope.spawn(|| {
            let mut pair = pod.get(DeviceId(2)).unwrap();
            for _ in 0..500 {
                assert!(!pair.try_attach().unwrap());
                pair.occupancy().unwrap();
            }
        });
        while !meddler.is_finished() {
            pod.acquire(&DeviceRequest::id(DeviceId(0))).unwrap();
        }
    });
}

#[test]
fn a_pod_with_shadow_memory_stops_a_wrong_plan() {
    let folder = tempfile::tempdir().unwrap();
    let pod = Pod::new(1)
        .unwrap()
        .with_folder(folder.path())
        .with_chip(sample::one_tile(1));
    let manager = DeviceManager::new().with_provider(pod.with_shadow_memory());
    let mut plan = sample::one_stage(sample::one_tile(1));
    plan.stages[0].steps.swap(1, 2);
    let mut engine = manager
        .get(DeviceId(0))
        .unwrap()
        .load(sample::image(plan))
        .unwrap();
    assert_eq!(
        engine
            .run(&sample::inputs([0.0; 4]))
            .unwrap_err()
            .to_string(),
        r#"the plan is wrong: on IPU 0, step "scale" (Mul) reads "b", which has not been written"#
    );
}

#[test]
fn an_unusable_folder_is_an_error_and_not_busy() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let result = pod_in(file.path(), 1).acquire(&DeviceRequest::ipus(1));
    assert!(
        matches!(&result, Err(DeviceError::Provider(error)) if error.is::<PodError>()),
        "{result:?}"
    );
}

#[cfg(unix)]
#[test]
fn a_lock_that_is_a_link_is_not_written_through() {
    let folder = tempfile::tempdir().unwrap();
    let other = folder.path().join("other");
    std::fs::write(&other, "keep").unwrap();
    std::os::unix::fs::symlink(&other, folder.path().join("ipu-0.lock")).unwrap();
    assert!(
        pod_in(folder.path(), 1)
            .acquire(&DeviceRequest::ipus(1))
            .is_err()
    );
    assert_eq!(std::fs::read_to_string(other).unwrap(), "keep");
}
