//! Who holds which IPUs.

use std::fmt;
use std::time::Duration;

use crate::info::name_ipus;
use crate::{DeviceId, DeviceQuery};

/// Whether a device is in use at this moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Occupancy {
    /// Nobody holds any of its IPUs.
    Free,
    /// Some of its IPUs are held. The list has the holders that are known, so it may be empty.
    Busy(Vec<Holder>),
    /// Only an attempt to attach would tell.
    Unknown,
}

/// A process that holds IPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// The operating system's id for it.
    pub process_id: u32,
    /// The name of its program, without control characters. May be empty.
    pub program: String,
    /// The single-IPU devices that it holds, of those asked about.
    pub ipus: Vec<DeviceId>,
}

impl Holder {
    /// The holder of one IPU. The manager merges the entries of one process.
    pub fn new(process_id: u32, program: &str, ipu: DeviceId) -> Self {
        Self {
            process_id,
            program: program.replace(char::is_control, "?"),
            ipus: vec![ipu],
        }
    }

    /// One entry for each process, in the order of their IPUs.
    pub(crate) fn merge(holders: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut merged: Vec<Self> = Vec::new();
        for holder in holders {
            match merged
                .iter_mut()
                .find(|known| known.process_id == holder.process_id)
            {
                Some(known) => known.ipus.extend(holder.ipus),
                None => merged.push(holder),
            }
        }
        for holder in &mut merged {
            holder.ipus.sort();
            holder.ipus.dedup();
        }
        merged.sort_by(|a, b| a.ipus.cmp(&b.ipus));
        merged
    }
}

/// Prints, for example, `process 4242 (ipukit) holds IPUs 0,1`.
impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {}", self.process_id)?;
        if !self.program.is_empty() {
            write!(f, " ({})", self.program)?;
        }
        write!(f, " holds {}", name_ipus(&self.ipus))
    }
}

/// A request that others stand in the way of.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contention {
    /// What was asked for.
    pub wanted: DeviceQuery,
    /// Who holds the matching devices, where known.
    pub holders: Vec<Holder>,
    /// How long the request has waited; zero if it only tried once.
    pub waited: Duration,
}

impl Contention {
    /// The holders in words, such as `process 4242 (ipukit) holds IPUs 0,1`.
    pub fn describe_holders(&self) -> String {
        if self.holders.is_empty() {
            return "the holder is not known".into();
        }
        let holders: Vec<_> = self.holders.iter().map(Holder::to_string).collect();
        holders.join("; ")
    }
}

impl fmt::Display for Contention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "every match for {} is busy", self.wanted)?;
        if !self.waited.is_zero() {
            write!(f, " after a wait of {:.1} s", self.waited.as_secs_f64())?;
        }
        write!(f, ": {}", self.describe_holders())
    }
}
