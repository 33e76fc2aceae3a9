//! Finds devices among the registered providers.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use crate::device::trace_wait;
use crate::provider::{Backend, Provider};
use crate::{
    AccessLog, ConnectionType, Contention, Device, DeviceError, DeviceId, DeviceInfo, DeviceQuery,
    DeviceRequest, DeviceSettings, DeviceType, RequestError, SelectionCriterion, Target, Wait,
};

/// Lists, acquires and creates the devices of its providers, which it asks in the order added.
#[derive(Clone, Default)]
pub struct DeviceManager {
    providers: Vec<Arc<dyn Provider>>,
    log: Option<AccessLog>,
}

/// Which generation of IPU a machine has.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HardwareVersion {
    /// The number in the architecture's name: 1, 2 or 21 so far.
    Ipu(u32),
    /// The architecture's name is not `ipu` and a number.
    Unrecognised(String),
    /// Software stands in for the IPUs.
    Simulated,
    /// There is no such device.
    Absent,
}

impl HardwareVersion {
    fn of(info: &DeviceInfo) -> Self {
        if info.is_simulated() {
            return Self::Simulated;
        }
        let architecture = info.target.architecture();
        match architecture.strip_prefix("ipu").map(str::parse) {
            Some(Ok(version)) => Self::Ipu(version),
            _ => Self::Unrecognised(architecture.into()),
        }
    }
}

impl DeviceManager {
    /// A manager with no providers and no access log.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a provider.
    #[must_use]
    pub fn with_provider(mut self, provider: impl Provider + 'static) -> Self {
        self.providers.push(Arc::new(provider));
        self
    }

    /// Makes every device from this manager write to `log`.
    #[must_use]
    pub fn with_access_log(mut self, log: AccessLog) -> Self {
        self.log = Some(log);
        self
    }

    /// The matching devices, busy or not. They are unattached, and attach on demand.
    ///
    /// The list is empty when there are none; [`DeviceManager::find`] says why.
    pub fn enumerate(&self, query: &DeviceQuery) -> Result<Vec<Device>, DeviceError> {
        match self.find(query) {
            Err(DeviceError::NoHardware { .. }) => Ok(Vec::new()),
            other => other,
        }
    }

    /// Like [`DeviceManager::enumerate`], but no match is a [`DeviceError::NoHardware`].
    pub fn find(&self, query: &DeviceQuery) -> Result<Vec<Device>, DeviceError> {
        let backends = self.matching_backends(query)?.into_iter();
        let devices = backends.map(|backend| {
            let request = DeviceRequest::matching(query.with_id(backend.info().id));
            self.device(
                vec![backend],
                request.with_connection(ConnectionType::OnDemand),
            )
        });
        Ok(devices.collect())
    }

    /// The device with this id, busy or not. It is unattached, and attaches on demand.
    pub fn get(&self, id: DeviceId) -> Result<Device, DeviceError> {
        Ok(self
            .find(&DeviceQuery::default().with_id(id))?
            .swap_remove(0))
    }

    /// Acquires a matching device, and waits for one as long as the request allows.
    ///
    /// An on-demand request succeeds as soon as a match exists, busy or not.
    pub fn acquire(&self, request: &DeviceRequest) -> Result<Device, DeviceError> {
        self.acquire_reporting(request, trace_wait)
    }

    /// Like [`DeviceManager::acquire`], but calls `on_wait` as a wait begins and then once a second.
    pub fn acquire_reporting(
        &self,
        request: &DeviceRequest,
        on_wait: impl FnMut(&Contention),
    ) -> Result<Device, DeviceError> {
        let mut device = self.select(request)?;
        if request.connection == ConnectionType::Always {
            device.attach_reporting(on_wait)?;
        }
        Ok(device)
    }

    /// Like [`DeviceManager::acquire`], but never waits, and gives `None` when all are busy or
    /// none exists. A bad request is still an error.
    pub fn try_acquire(&self, request: &DeviceRequest) -> Result<Option<Device>, DeviceError> {
        match self.acquire(&request.with_wait(Wait::No)) {
            Ok(mut device) => {
                device.set_wait(request.wait);
                Ok(Some(device))
            }
            Err(error) if error.is_no_device() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Creates a cpu, ipu-model, sim or offline device. All but the last come attached.
    pub fn create(&self, settings: &DeviceSettings) -> Result<Device, DeviceError> {
        let backend = self.create_backend(settings)?;
        let request = DeviceRequest::ipus(settings.target.ipus());
        if settings.device_type == DeviceType::OfflineIpu {
            return Ok(self.device(
                vec![backend],
                request.with_connection(ConnectionType::Never),
            ));
        }
        let mut device = self.device(vec![backend], request);
        device.attach()?;
        Ok(device)
    }

    /// Creates an offline device with the target and sync pattern of another.
    pub fn create_offline_like(&self, other: &DeviceInfo) -> Result<Device, DeviceError> {
        let mut settings = DeviceSettings::offline(other.target.clone());
        settings.sync_pattern = other.sync_pattern;
        self.create(&settings)
    }

    /// Creates an offline device for `ipus` IPUs, or else all, of a system such as `IPU-POD16`.
    ///
    /// [`Target::from_system`] lists the names.
    pub fn create_offline_from_system(
        &self,
        system: &str,
        ipus: Option<u32>,
    ) -> Result<Device, DeviceError> {
        self.create(&DeviceSettings::offline(Target::from_system(system, ipus)?))
    }

    /// The generation of the first device that has `ipus` IPUs.
    pub fn hardware_version(&self, ipus: u32) -> Result<HardwareVersion, DeviceError> {
        let devices = self.enumerate(&DeviceQuery::default().with_ipus(ipus))?;
        Ok(devices.first().map_or(HardwareVersion::Absent, |device| {
            HardwareVersion::of(device.info())
        }))
    }

    fn device(&self, candidates: Vec<Box<dyn Backend>>, request: DeviceRequest) -> Device {
        Device::new(candidates, request, self.log.clone())
    }

    /// An unattached device that stands for every match.
    fn select(&self, request: &DeviceRequest) -> Result<Device, DeviceError> {
        if request.connection == ConnectionType::Never {
            return Err(RequestError::NeverConnects.into());
        }
        let mut candidates = self.matching_backends(&request.query)?;
        if request.selection == SelectionCriterion::Random {
            // The standard library keys its hashers from the operating system's random source.
            let seed = request
                .seed
                .unwrap_or_else(|| RandomState::new().hash_one(()));
            fastrand::Rng::with_seed(seed).shuffle(&mut candidates);
        }
        if request.connection == ConnectionType::Always {
            return Ok(self.device(candidates, *request));
        }
        // The caller compiles before the device attaches, so the target must not change then.
        let first = candidates[0].info().clone();
        candidates.retain(|other| {
            other.info().target == first.target && other.info().payload_kind == first.payload_kind
        });
        let device = self.device(candidates, *request);
        device.record_selection();
        Ok(device)
    }

    /// Never returns an empty list.
    fn matching_backends(&self, query: &DeviceQuery) -> Result<Vec<Box<dyn Backend>>, DeviceError> {
        query.check()?;
        let mut matches = Vec::new();
        for provider in &self.providers {
            match provider.enumerate(query) {
                Ok(found) => matches.extend(found.into_iter().filter(|b| query.matches(b.info()))),
                Err(DeviceError::Unavailable { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        if !matches.is_empty() {
            return Ok(matches);
        }
        let offers = self.providers.iter().map(|p| describe_offer(&**p));
        let mut reasons: Vec<_> = offers.flatten().collect();
        if reasons.is_empty() {
            reasons.push("no IPUs were found".into());
        }
        Err(DeviceError::NoHardware {
            wanted: *query,
            reasons,
        })
    }

    fn create_backend(&self, settings: &DeviceSettings) -> Result<Box<dyn Backend>, DeviceError> {
        let device_type = settings.device_type;
        if device_type == DeviceType::Ipu {
            return Err(RequestError::NotCreatable { device_type }.into());
        }
        let mut failure = DeviceError::NoProvider { device_type };
        for provider in &self.providers {
            match provider.create(settings) {
                Ok(Some(backend)) => return Ok(backend),
                Ok(None) => {}
                Err(error @ DeviceError::Unavailable { .. }) => failure = error,
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }
}

impl fmt::Debug for DeviceManager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self
            .providers
            .iter()
            .map(|provider| provider.name())
            .collect();
        f.debug_struct("DeviceManager")
            .field("providers", &names)
            .field("log", &self.log)
            .finish()
    }
}

/// Says which IPUs a provider has, if any, for a request that it could not meet.
fn describe_offer(provider: &dyn Provider) -> Option<String> {
    let name = provider.name();
    let backends = match provider.enumerate(&DeviceQuery::default()) {
        Ok(backends) => backends,
        Err(error) => return Some(format!("the {name} provider is unavailable: {error}")),
    };
    let infos = || backends.iter().map(|backend| backend.info());
    let first = infos().map(|info| info.id).min()?;
    let last = infos().map(|info| info.id).max()?;
    let largest = &infos().max_by_key(|info| info.target.ipus())?.target;
    Some(format!(
        "the {name} provider has ids {first} to {last}, and its largest device is {largest}"
    ))
}
