//! Two IPUs that live in memory, with ids 0, 1 and (both) 2. Their one program echoes its input.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use device_core::provider::{Backend, Program, Provider};
use device_core::{
    DeviceError, DeviceId, DeviceInfo, DeviceManager, DeviceQuery, DeviceSettings, DeviceType,
    EngineOptions, Holder, Occupancy, PayloadKind, RunOutput, Target,
};
use host_tensor::{NamedTensors, Tensor, TensorType};

pub(crate) const IMAGE: Bytes = Bytes::from_static(b"echo");
pub(crate) const HOLDER_PROCESS: u32 = 77;

/// A way for the provider to misbehave.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Defect {
    Unavailable,
    FirstIpuBroken,
    SharesIpus,
    KeepsHalfAGroup,
    NeverReleases,
    LoadsAnything,
    WrongAnswers,
}

#[derive(Clone, Default)]
pub(crate) struct Fake {
    pub(crate) chip: Target,
    pub(crate) defect: Option<Defect>,
    held: Arc<Mutex<BTreeSet<DeviceId>>>,
}

impl Fake {
    pub(crate) fn with(defect: Defect) -> Self {
        Self {
            defect: Some(defect),
            ..Self::default()
        }
    }

    pub(crate) fn manager(self) -> DeviceManager {
        DeviceManager::new().with_provider(self)
    }

    fn has(&self, defect: Defect) -> bool {
        self.defect == Some(defect)
    }

    fn backend(&self, info: DeviceInfo) -> Box<dyn Backend> {
        Box::new(FakeDevice {
            machine: self.clone(),
            info,
        })
    }
}

pub(crate) fn inputs() -> NamedTensors {
    [("x".into(), Tensor::from_slice([2], &[1f32, 2.0]).unwrap())].into()
}

impl Provider for Fake {
    fn name(&self) -> &str {
        "fake"
    }

    fn enumerate(&self, query: &DeviceQuery) -> Result<Vec<Box<dyn Backend>>, DeviceError> {
        if self.has(Defect::Unavailable) {
            return Err(DeviceError::Unavailable {
                reason: "its library is missing".into(),
            });
        }
        let fewer_tiles = query
            .tiles
            .and_then(|tiles| self.chip.with_tiles(tiles).ok());
        let chip = fewer_tiles.as_ref().unwrap_or(&self.chip);
        let devices = (0..).zip([vec![0], vec![1], vec![0, 1]]).map(|(id, ipus)| {
            let target = chip.with_ipus(ipus.len() as u32).unwrap();
            let mut info = DeviceInfo::new(DeviceType::Ipu, target, PayloadKind::Vendor);
            info.id = DeviceId(id);
            info.child_ids = ipus.iter().copied().map(DeviceId).collect();
            info.driver_ids = ipus;
            info.sync_pattern = query.sync_pattern;
            self.backend(info)
        });
        Ok(devices.collect())
    }

    fn create(&self, settings: &DeviceSettings) -> Result<Option<Box<dyn Backend>>, DeviceError> {
        let mut info = DeviceInfo::new(
            settings.device_type,
            settings.target.clone(),
            PayloadKind::Model,
        );
        info.sync_pattern = settings.sync_pattern;
        Ok(Some(self.backend(info)))
    }
}

struct FakeDevice {
    machine: Fake,
    info: DeviceInfo,
}

impl Backend for FakeDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn try_attach(&mut self) -> Result<bool, DeviceError> {
        let ipus = &self.info.child_ids;
        if self.machine.has(Defect::FirstIpuBroken) && ipus.contains(&DeviceId(0)) {
            return Err(DeviceError::provider("the link is down"));
        }
        let mut held = self.machine.held.lock().unwrap();
        let is_free = ipus.iter().all(|ipu| !held.contains(ipu));
        if is_free || self.machine.has(Defect::KeepsHalfAGroup) {
            held.extend(ipus);
        }
        Ok(is_free || self.machine.has(Defect::SharesIpus))
    }

    fn detach(&mut self) -> Result<(), DeviceError> {
        if !self.machine.has(Defect::NeverReleases) {
            self.machine
                .held
                .lock()
                .unwrap()
                .retain(|ipu| !self.info.child_ids.contains(ipu));
        }
        Ok(())
    }

    fn occupancy(&self) -> Result<Occupancy, DeviceError> {
        let held = self.machine.held.lock().unwrap();
        let ours = self.info.child_ids.iter().filter(|ipu| held.contains(ipu));
        let holders: Vec<_> = ours
            .map(|&ipu| Holder::new(HOLDER_PROCESS, "train\x1b", ipu))
            .collect();
        Ok(if holders.is_empty() {
            Occupancy::Free
        } else {
            Occupancy::Busy(holders)
        })
    }

    fn retry_interval(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn prepare(
        &mut self,
        image: Bytes,
        _: &EngineOptions,
        _: &mut dyn FnMut(u32, u32),
    ) -> Result<Bytes, DeviceError> {
        Ok(image)
    }

    fn load(&mut self, image: Bytes, _: &EngineOptions) -> Result<Box<dyn Program>, DeviceError> {
        if image != IMAGE && !self.machine.has(Defect::LoadsAnything) {
            return Err(DeviceError::invalid_image("it is not the echo program"));
        }
        let types = inputs()
            .into_iter()
            .map(|(name, tensor)| (name, tensor.tensor_type().clone()));
        Ok(Box::new(Echo {
            inputs: types.collect(),
            is_wrong: self.machine.has(Defect::WrongAnswers),
        }))
    }
}

struct Echo {
    inputs: BTreeMap<String, TensorType>,
    is_wrong: bool,
}

impl Program for Echo {
    fn inputs(&self) -> &BTreeMap<String, TensorType> {
        &self.inputs
    }

    fn run(&mut self, inputs: &NamedTensors) -> Result<RunOutput, DeviceError> {
        let mut outputs = inputs.clone();
        if self.is_wrong {
            outputs.insert("x".into(), Tensor::from_slice([2], &[1f32, 2.01]).unwrap());
        }
        Ok(RunOutput::new(outputs, None))
    }
}
