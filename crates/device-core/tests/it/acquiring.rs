use std::collections::BTreeSet;
use std::time::Duration;

use device_core::{
    ConnectionType, DeviceError, DeviceId, DeviceManager, DeviceQuery, DeviceRequest,
    DeviceSettings, DeviceType, HardwareVersion, InputError, RequestError, SelectionCriterion,
    SyncPattern, Target, Wait, round_up_ipu_count,
};
use host_tensor::Tensor;

use crate::fake::{Defect, Fake, HOLDER_PROCESS, IMAGE, inputs};

#[test]
fn counts_round_up_to_a_power_of_two() {
    let rounded = [1, 2, 3, 5, 64, 255].map(|ipus| round_up_ipu_count(ipus).unwrap());
    assert_eq!(rounded, [1, 2, 4, 8, 64, 256]);
    for ipus in [0, 257, u32::MAX] {
        assert_eq!(
            round_up_ipu_count(ipus),
            Err(RequestError::IpuCount { ipus })
        );
    }
}

#[test]
fn a_bad_request_is_an_error_even_when_only_trying() {
    let manager = Fake::default().manager();
    for request in [
        DeviceRequest::ipus(0),
        DeviceRequest::ipus(3),
        DeviceRequest::ipus(1).with_connection(ConnectionType::Never),
        DeviceRequest::matching(DeviceQuery::default().with_tiles(0)),
    ] {
        let result = manager.try_acquire(&request);
        assert!(
            matches!(result, Err(DeviceError::BadRequest(_))),
            "{request:?}: {result:?}"
        );
    }
}

#[test]
fn absent_hardware_fails_at_once_and_says_what_there_is() {
    let manager = Fake::with(Defect::Unavailable)
        .manager()
        .with_provider(Fake::default());
    for request in [DeviceRequest::ipus(4), DeviceRequest::id(DeviceId(3))] {
        let error = manager
            .acquire(&request.with_wait(Wait::Forever))
            .unwrap_err();
        let DeviceError::NoHardware { reasons, .. } = &error else {
            panic!("{error:?}")
        };
        assert!(reasons[0].contains("its library is missing"), "{error}");
        assert!(reasons[1].contains("ids 0 to 2"), "{error}");
        assert!(manager.try_acquire(&request).unwrap().is_none());
    }
    assert_eq!(manager.enumerate(&DeviceQuery::default()).unwrap().len(), 3);
}

#[test]
fn busy_names_the_holder_once() {
    let manager = Fake::default().manager();
    let _pair = manager.acquire(&DeviceRequest::ipus(2)).unwrap();
    let error = manager.acquire(&DeviceRequest::ipus(1)).unwrap_err();
    let DeviceError::Busy(busy) = &error else {
        panic!("{error:?}")
    };
    assert_eq!(busy.holders[0].process_id, HOLDER_PROCESS);
    assert_eq!(
        error.to_string(),
        "every match for a device with 1 IPU is busy: process 77 (train?) holds IPUs 0,1"
    );
    let patient = DeviceRequest::ipus(1).with_wait(Wait::Forever);
    assert!(manager.try_acquire(&patient).unwrap().is_none());
}

#[test]
fn on_demand_takes_whichever_device_frees_up_first() {
    let manager = Fake::default().manager();
    let _first = manager.acquire(&DeviceRequest::ipus(1)).unwrap();
    let mut second = manager.try_acquire(&DeviceRequest::ipus(1)).unwrap();
    let request = DeviceRequest::ipus(1)
        .with_connection(ConnectionType::OnDemand)
        .with_wait(Wait::UpTo(Duration::from_secs(60)));
    let mut device = manager.acquire(&request).unwrap();
    assert_eq!((device.id(), device.is_attached()), (DeviceId(0), false));

    device.attach_reporting(|_| drop(second.take())).unwrap();
    assert_eq!((device.id(), device.is_attached()), (DeviceId(1), true));
}

#[test]
fn a_detached_device_keeps_its_identity() {
    let manager = Fake::default().manager();
    let mut device = manager.acquire(&DeviceRequest::ipus(1)).unwrap();
    device.detach().unwrap();
    let _usurper = manager.acquire(&DeviceRequest::id(device.id())).unwrap();
    let result = device.attach();
    assert!(
        matches!(&result, Err(DeviceError::Busy(busy)) if busy.wanted.id == Some(DeviceId(0))),
        "{result:?}"
    );
}

#[test]
fn on_demand_never_changes_its_target() {
    let mut older = Fake::default();
    older.chip = Target::ipu1();
    let manager = Fake::default().manager().with_provider(older);
    let _held = manager.acquire(&DeviceRequest::ipus(2)).unwrap();
    let on_demand = DeviceRequest::ipus(2).with_connection(ConnectionType::OnDemand);
    assert!(!manager.acquire(&on_demand).unwrap().try_attach().unwrap());
    assert_eq!(
        manager
            .acquire(&DeviceRequest::ipus(2))
            .unwrap()
            .target()
            .name(),
        "ipu1"
    );
}

#[test]
fn a_broken_device_is_passed_over_but_not_called_busy() {
    let manager = Fake::with(Defect::FirstIpuBroken).manager();
    let working = manager.acquire(&DeviceRequest::ipus(1)).unwrap();
    assert_eq!(working.id(), DeviceId(1));
    let result = manager.acquire(&DeviceRequest::ipus(1));
    assert!(
        matches!(result, Err(DeviceError::Provider(_))),
        "{result:?}"
    );
}

#[test]
fn random_selection_varies_unless_seeded() {
    let manager = Fake::default().manager();
    let random = DeviceRequest::ipus(1).with_selection(SelectionCriterion::Random);
    let distinct_picks = |request| {
        let picks = (0..64).map(|_| manager.acquire(&request).unwrap().id());
        picks.collect::<BTreeSet<_>>().len()
    };
    assert_eq!(distinct_picks(random), 2);
    assert_eq!(distinct_picks(random.with_seed(5)), 1);
}

#[test]
fn the_hardware_version_tells_its_cases_apart() {
    let version = |chip, ipus| {
        let mut provider = Fake::default();
        provider.chip = chip;
        provider.manager().hardware_version(ipus).unwrap()
    };
    let named = |name| Target::from_json(&format!(r#"{{"architecture": "{name}"}}"#)).unwrap();
    assert_eq!(version(Target::bow(), 2), HardwareVersion::Ipu(2));
    assert_eq!(version(Target::ipu21(), 1), HardwareVersion::Ipu(21));
    assert_eq!(version(named("ipu30"), 1), HardwareVersion::Ipu(30));
    assert_eq!(
        version(named("ipux"), 1),
        HardwareVersion::Unrecognised("ipux".into())
    );
    assert_eq!(version(Target::bow(), 4), HardwareVersion::Absent);
}

#[test]
fn offline_devices_share_the_fingerprint_of_their_hardware_only() {
    let mut provider = Fake::default();
    provider.chip = Target::from_json(r#"{"clock_hz": 1325000000}"#).unwrap();
    let manager = provider.manager();
    let query = DeviceQuery::default()
        .with_ipus(2)
        .with_sync_pattern(SyncPattern::SinglePipeline);
    let hardware = manager.acquire(&DeviceRequest::matching(query)).unwrap();
    let twin = manager.create_offline_like(hardware.info()).unwrap();
    assert_eq!(twin.info().sync_pattern, SyncPattern::SinglePipeline);
    assert_eq!(twin.connection_type(), ConnectionType::Never);
    let offline = manager
        .create_offline_from_system("IPU-POD16", Some(2))
        .unwrap();
    assert_eq!(offline.fingerprint(), hardware.fingerprint());

    let less_memory = Target::from_json(r#"{"bytes_per_tile": 1024}"#).unwrap();
    for other in [
        DeviceSettings::offline(Target::ipu2()),
        DeviceSettings::offline(less_memory.with_ipus(2).unwrap()),
        DeviceSettings::offline(hardware.target().with_tiles(4).unwrap()),
        DeviceSettings::ipu_model(hardware.target().clone()),
    ] {
        assert_ne!(
            manager.create(&other).unwrap().fingerprint(),
            hardware.fingerprint(),
            "{other:?}"
        );
    }
}

#[test]
fn creating_needs_a_provider_and_a_software_type() {
    let result = DeviceManager::new().create(&DeviceSettings::cpu());
    assert!(
        matches!(result, Err(DeviceError::NoProvider { .. })),
        "{result:?}"
    );
    let result = Fake::default()
        .manager()
        .create(&DeviceSettings::new(DeviceType::Ipu, Target::ipu2()));
    assert!(
        matches!(
            result,
            Err(DeviceError::BadRequest(RequestError::NotCreatable { .. }))
        ),
        "{result:?}"
    );
}

#[test]
fn an_engine_keeps_its_ipus_until_it_is_dropped() {
    let manager = Fake::default().manager();
    let pair = DeviceRequest::ipus(2);
    let engine = manager.acquire(&pair).unwrap().load(IMAGE).unwrap();
    assert!(manager.try_acquire(&pair).unwrap().is_none());
    drop(engine);
    assert!(manager.try_acquire(&pair).unwrap().is_some());
}

#[test]
fn inputs_of_the_wrong_name_shape_or_type_are_named() {
    let mut engine = Fake::default()
        .manager()
        .get(DeviceId(0))
        .unwrap()
        .load(IMAGE)
        .unwrap();
    let mut refusal = |name: &str, tensor| match engine.run(&[(name.into(), tensor)].into()) {
        Err(DeviceError::Input(error)) => error,
        other => panic!("{other:?}"),
    };
    let unknown = InputError::Unknown {
        name: "y".into(),
        known: vec!["x".into()],
    };
    assert_eq!(refusal("y", inputs()["x"].clone()), unknown);
    for wrong in [
        Tensor::from_slice([1, 2], &[0f32; 2]),
        Tensor::from_slice([2], &[0i32; 2]),
    ] {
        let error = refusal("x", wrong.unwrap());
        assert!(
            matches!(&error, InputError::WrongType { name, .. } if name == "x"),
            "{error}"
        );
    }
}
