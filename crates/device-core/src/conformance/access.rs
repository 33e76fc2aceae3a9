//! Checks on listing, attaching and contending for devices.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Check, Checked, Outcome, Subject, Suite};
use crate::{
    ConnectionType, DeviceError, DeviceId, DeviceQuery, DeviceRequest, DeviceType, Occupancy, Wait,
};

pub(super) const CHECKS: &[Check] = &[
    ("the device is the one asked for", is_the_one_asked_for),
    ("the listing is consistent", listing_is_consistent),
    ("an unknown id is no hardware", unknown_id_is_no_hardware),
    ("fewer tiles can be asked for", fewer_tiles),
    ("it detaches and attaches again", detaches_and_attaches),
    ("a held device is busy until dropped", busy_until_dropped),
    ("a group attaches whole or not at all", all_or_none),
    ("a wait times out", wait_times_out),
    ("a waiter gets the freed device", waiter_gets_the_device),
    ("its offline twin has its fingerprint", offline_twin_matches),
    ("an offline device refuses to attach", offline_refuses),
];

fn is_the_one_asked_for(suite: &Suite) -> Checked {
    let device = suite.device()?;
    let as_asked = match suite.subject {
        Subject::Acquired(query) => {
            device.device_type() == DeviceType::Ipu && query.matches(device.info())
        }
        Subject::Created(settings) => {
            device.device_type() == settings.device_type
                && device.target() == &settings.target
                && device.info().child_ids.is_empty()
        }
    };
    ensure!(as_asked, "asked for {:?} and got {device:?}", suite.subject);
    Ok(())
}

fn listing_is_consistent(suite: &Suite) -> Checked {
    drop(suite.contended_device()?);
    let mut ids = BTreeSet::new();
    for device in suite.manager.find(&DeviceQuery::default())? {
        let info = device.info();
        let ipus = info.target.ipus() as usize;
        ensure!(ids.insert(info.id), "id {} is listed twice", info.id);
        ensure!(ipus.is_power_of_two(), "{info} has an odd size");
        ensure!(
            info.child_ids.len() == ipus,
            "{info} lacks one child for each IPU"
        );
        ensure!(
            info.driver_ids.len() == ipus,
            "{info} lacks one driver id for each IPU"
        );
        ensure!(
            suite.manager.get(info.id)?.info() == info,
            "{info} differs when got by id"
        );
        for &child in &info.child_ids {
            let child = suite.manager.get(child)?;
            ensure!(
                child.info().child_ids == [child.id()],
                "{child} is not a single IPU"
            );
        }
    }
    Ok(())
}

fn unknown_id_is_no_hardware(suite: &Suite) -> Checked {
    let result = suite
        .manager
        .acquire(&DeviceRequest::id(DeviceId(u32::MAX)));
    ensure!(
        matches!(result, Err(DeviceError::NoHardware { .. })),
        "got {result:?}"
    );
    Ok(())
}

fn fewer_tiles(suite: &Suite) -> Checked {
    let id = suite.contended_device()?.0.id();
    let query = DeviceQuery::default().with_id(id);
    let device = suite
        .manager
        .acquire(&DeviceRequest::matching(query.with_tiles(2)))?;
    ensure!(
        device.target().tiles_per_ipu() == 2,
        "asked for 2 tiles and got {device}"
    );
    let too_many = suite.manager.enumerate(&query.with_tiles(u32::MAX))?;
    ensure!(too_many.is_empty(), "a device claims {} tiles", u32::MAX);
    Ok(())
}

fn detaches_and_attaches(suite: &Suite) -> Checked {
    let mut device = suite.attached_device()?;
    for _ in 0..2 {
        ensure!(device.is_attached(), "it is not attached");
        device.driver_version()?;
        device.detach()?;
        ensure!(!device.is_attached(), "it is still attached");
        device.attach()?;
    }
    Ok(())
}

fn busy_until_dropped(suite: &Suite) -> Checked {
    let (device, request) = suite.contended_device()?;
    let second = suite.manager.acquire(&request);
    ensure!(
        matches!(second, Err(DeviceError::Busy(_))),
        "a second request got {second:?}"
    );
    let onlooker = suite.manager.get(device.id())?;
    ensure!(
        onlooker.occupancy()? != Occupancy::Free,
        "it is held but shown as free"
    );
    drop(device);
    let occupancy = onlooker.occupancy()?;
    ensure!(
        !matches!(occupancy, Occupancy::Busy(_)),
        "it was dropped but is {occupancy:?}"
    );
    suite.manager.acquire(&request)?;
    Ok(())
}

fn all_or_none(suite: &Suite) -> Checked {
    drop(suite.contended_device()?);
    let Some(mut pair) = suite.manager.try_acquire(&DeviceRequest::ipus(2))? else {
        return Err(Outcome::Skipped("no device with 2 IPUs is free"));
    };
    let children = pair
        .info()
        .child_ids
        .iter()
        .map(|&id| suite.manager.get(id));
    let mut children = children.collect::<Result<Vec<_>, _>>()?;
    for child in &mut children {
        ensure!(
            !child.try_attach()?,
            "{child} attached while {pair} was held"
        );
    }
    pair.detach()?;
    // With only the last IPU held, a careless attach has taken the first when it fails.
    children.reverse();
    for child in &mut children {
        ensure!(child.try_attach()?, "{child} is still held by {pair}");
        ensure!(
            !pair.try_attach()?,
            "{pair} attached while {child} was held"
        );
    }
    Ok(())
}

fn wait_times_out(suite: &Suite) -> Checked {
    let (_held, request) = suite.contended_device()?;
    let limit = Duration::from_millis(50);
    let request = request
        .with_connection(ConnectionType::OnDemand)
        .with_wait(Wait::UpTo(limit));
    let result = suite.manager.acquire(&request)?.attach();
    let timed_out = matches!(&result, Err(DeviceError::Busy(busy)) if busy.waited >= limit);
    ensure!(timed_out, "got {result:?}");
    Ok(())
}

fn waiter_gets_the_device(suite: &Suite) -> Checked {
    let (held, request) = suite.contended_device()?;
    let mut held = Some(held);
    let request = request.with_wait(Wait::UpTo(Duration::from_secs(30)));
    let _waiter = suite.manager.acquire_reporting(&request, |_| held = None)?;
    ensure!(held.is_none(), "it attached without waiting for the holder");
    Ok(())
}

fn offline_twin_matches(suite: &Suite) -> Checked {
    let device = suite.device()?;
    if !device.device_type().is_hardware_compatible() {
        return Err(Outcome::Skipped("the device does not stand for hardware"));
    }
    let twin = match suite.manager.create_offline_like(device.info()) {
        Err(DeviceError::NoProvider { .. }) => {
            return Err(Outcome::Skipped("no provider makes offline devices"));
        }
        other => other?,
    };
    ensure!(
        twin.fingerprint() == device.fingerprint(),
        "{twin} differs from {device}"
    );
    Ok(())
}

fn offline_refuses(suite: &Suite) -> Checked {
    let mut device = suite.device()?;
    if device.device_type() != DeviceType::OfflineIpu {
        return Err(Outcome::Skipped("the device is not offline"));
    }
    let attached = device.attach();
    ensure!(
        matches!(attached, Err(DeviceError::Offline)),
        "attaching gave {attached:?}"
    );
    let loaded = device.load(suite.sample.image.clone());
    ensure!(
        matches!(loaded, Err(DeviceError::Offline)),
        "loading gave {loaded:?}"
    );
    Ok(())
}
