use std::fmt::{Debug, Display};
use std::str::FromStr;

use device_core::{
    ConnectionType, DeviceEnvironment, DeviceSettings, DeviceType, ModelSize, RequestError,
    SelectionCriterion, SyncPattern, Target,
};

use crate::variables;

#[track_caller]
fn assert_spellings<T>(values: &[T], expected: &[&str])
where
    T: Display + Debug + PartialEq + FromStr<Err = RequestError>,
{
    assert_eq!(
        values.iter().map(T::to_string).collect::<Vec<_>>(),
        expected
    );
    for (value, spelling) in values.iter().zip(expected) {
        assert_eq!(&spelling.to_uppercase().parse::<T>().unwrap(), value);
    }
    assert!(matches!(
        "junk".parse::<T>(),
        Err(RequestError::UnknownName { .. })
    ));
}

#[test]
fn enums_have_the_vendors_spellings() {
    assert_spellings(
        DeviceType::ALL,
        &["cpu", "ipu", "ipu-model", "offline-ipu", "sim"],
    );
    assert_spellings(ConnectionType::ALL, &["always", "on-demand", "never"]);
    assert_spellings(
        SyncPattern::ALL,
        &["full", "singlePipeline", "replicaAndLadder"],
    );
    assert_spellings(SelectionCriterion::ALL, &["first", "random"]);
}

#[test]
fn offline_options_all_take_effect_in_any_order() {
    let options = [
        ("tilesPerIPU", "8"),
        ("NUMIPUS", " 4 "),
        ("ipuVersion", "IPU21"),
        ("syncPattern", "replicaAndLadder"),
        ("gatewayMode", "1"),
    ];
    let mut expected =
        DeviceSettings::offline(Target::ipu21().with_ipus(4).unwrap().with_tiles(8).unwrap());
    expected.sync_pattern = SyncPattern::ReplicaAndLadder;
    expected.gateway_mode = true;
    assert_eq!(
        DeviceSettings::from_options(DeviceType::OfflineIpu, options),
        Ok(expected)
    );
}

#[test]
fn the_default_model_is_one_full_chip() {
    let settings =
        DeviceSettings::from_options(DeviceType::IpuModel, [("compileIPUCode", "false")]);
    assert_eq!(settings, Ok(DeviceSettings::ipu_model(Target::ipu2())));
}

#[test]
fn bad_options_are_named() {
    for (device_type, key) in [
        (DeviceType::Cpu, "numIPUs"),
        (DeviceType::Sim, "gatewayMode"),
        (DeviceType::IpuModel, "ge"),
    ] {
        let error = DeviceSettings::from_options(device_type, [(key, "1")]).unwrap_err();
        assert!(
            matches!(&error, RequestError::UnknownOption { key: named, .. } if named == key),
            "{error}"
        );
    }
    for (key, value) in [
        ("numIPUs", "2x"),
        ("numIPUs", "0"),
        ("numIPUs", "-1"),
        ("tilesPerIPU", "1473"),
        ("ipuVersion", "xipu:file"),
        ("syncPattern", "none"),
        ("gatewayMode", "maybe"),
    ] {
        let error =
            DeviceSettings::from_options(DeviceType::OfflineIpu, [(key, value)]).unwrap_err();
        assert!(
            matches!(error, RequestError::InvalidValue { name, .. } if name == key),
            "{error}"
        );
    }
}

#[test]
fn the_full_model_wins_over_the_small_one() {
    for (full, small, expected) in [
        ("", "", None),
        ("0", "False", None),
        ("1", "1", Some(ModelSize::Full)),
        ("-2", "", Some(ModelSize::Full)),
        ("false", "TRUE", Some(ModelSize::Small)),
    ] {
        let pairs = [
            ("POPTORCH_IPU_MODEL", full),
            ("POPTORCH_SMALL_IPU_MODEL", small),
        ];
        let environment = DeviceEnvironment::from_variables(variables(&pairs)).unwrap();
        assert_eq!(environment.model(), expected, "{pairs:?}");
    }
}

#[test]
fn junk_names_its_variable() {
    for variable in [
        "POPTORCH_IPU_MODEL",
        "POPTORCH_SMALL_IPU_MODEL",
        "POPTORCH_WAIT_FOR_IPU",
        "POPTORCH_IPU_MODEL_VERSION",
    ] {
        let environment = DeviceEnvironment::from_variables(variables(&[(variable, "1x")]));
        let error = environment
            .and_then(|environment| environment.model_chip())
            .unwrap_err();
        assert!(
            matches!(error, RequestError::InvalidValue { name, .. } if name == variable),
            "{error}"
        );
    }
}
