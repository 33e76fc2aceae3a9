//! The flags that choose a device, and what a device error means at the command line.

use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use ipukit::DeviceChoice;
use ipukit::device::{Contention, DeviceError, DeviceId, DeviceType, Wait};

use crate::console::Console;
use crate::exit::Exit;

#[derive(Args)]
#[command(next_help_heading = "Device")]
pub(crate) struct DeviceFlags {
    /// Use the IPU model instead of hardware
    #[arg(long, conflicts_with = "device")]
    model: bool,

    /// The kind of device: cpu, ipu, ipu-model or sim [default: ipu]
    #[arg(long, value_name = "TYPE", value_parser = parse_device_type)]
    device: Option<DeviceType>,

    /// Use this device of the hardware or the pod; `ipukit devices` lists the ids
    #[arg(long, value_name = "ID")]
    device_id: Option<u32>,

    /// Use a simulated pod of N IPUs, shared with your other processes
    #[arg(long, value_name = "N")]
    pod: Option<u32>,

    /// Wait for busy IPUs: this many seconds, or else without limit
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    wait: Option<Option<Duration>>,
}

impl DeviceFlags {
    /// The environment's choice, with these flags over it.
    pub(crate) fn choice(&self) -> Result<DeviceChoice> {
        let mut choice = DeviceChoice::from_env().map_err(device_error)?;
        if let Some(device_type) = self.device.or(self.model.then_some(DeviceType::IpuModel)) {
            choice = choice.with_type(device_type);
        }
        if let Some(id) = self.device_id {
            choice = choice.with_id(DeviceId(id));
        }
        if let Some(ipus) = self.pod {
            choice = choice.with_pod(ipus);
        }
        Ok(match self.wait {
            None => choice,
            Some(None) => choice.with_wait(Wait::Forever),
            Some(Some(limit)) => choice.with_wait(Wait::UpTo(limit)),
        })
    }
}

/// The chip to compile for or to simulate.
#[derive(Args)]
pub(crate) struct TargetFlags {
    /// The chip: ipu1, ipu2, bow, ipu21, or ipu:FILE for one described in JSON [default: ipu2]
    #[arg(long, value_name = "NAME")]
    target: Option<String>,

    /// Use only N tiles of each IPU [default: all]
    #[arg(long, value_name = "N")]
    tiles: Option<u32>,
}

impl TargetFlags {
    pub(crate) fn apply_to(&self, mut choice: DeviceChoice) -> DeviceChoice {
        if let Some(name) = &self.target {
            choice = choice.with_target(name);
        }
        if let Some(tiles) = self.tiles {
            choice = choice.with_tiles(tiles);
        }
        choice
    }
}

/// Gives a device error its exit code, and names the flag that helps.
pub(crate) fn device_error(error: DeviceError) -> anyhow::Error {
    let advice = match &error {
        DeviceError::BadRequest(_) => return Exit::Usage.because(error),
        DeviceError::OutOfMemory { .. } => return Exit::DoesNotFit.because(error),
        DeviceError::Busy(busy) if busy.waited.is_zero() => "Add --wait to wait for one.",
        DeviceError::Busy(_) => "Give --wait more seconds, or none to wait without limit.",
        DeviceError::NoHardware { .. } => {
            "Use --model to run on the IPU model, or --pod N for a simulated pod of N IPUs."
        }
        _ if error.is_no_device() => "Use --model for the IPU model.",
        _ => return error.into(),
    };
    Exit::NoDevice.because(anyhow!("{error}\n{advice}"))
}

/// A callback that says what is being waited for, again whenever the holders change.
pub(crate) fn wait_reporter(console: &Console) -> impl FnMut(&Contention) {
    let mut shown = None;
    move |busy| {
        if shown.as_ref() != Some(&busy.holders) {
            console.note(format!(
                "waiting for {}: {}",
                busy.wanted,
                busy.describe_holders()
            ));
            shown = Some(busy.holders.clone());
        }
    }
}

fn parse_device_type(name: &str) -> Result<DeviceType, &'static str> {
    match name.parse() {
        Ok(DeviceType::OfflineIpu) => Err("an offline device runs nothing; use `ipukit compile`"),
        Ok(device_type) => Ok(device_type),
        Err(_) => Err("use cpu, ipu, ipu-model or sim"),
    }
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("give a number of seconds; to wait without limit, put --wait after the file")
}
