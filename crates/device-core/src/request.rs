//! How callers say which IPUs they want.

use std::fmt;
use std::time::Duration;

use crate::{
    ConnectionType, DeviceId, DeviceInfo, RequestError, SelectionCriterion, SyncPattern, Target,
};

/// Checks that a device can have this many IPUs: a power of two up to [`Target::MAX_IPUS`].
pub fn check_ipu_count(ipus: u32) -> Result<(), RequestError> {
    if round_up_ipu_count(ipus)? == ipus {
        Ok(())
    } else {
        Err(RequestError::IpuCount { ipus })
    }
}

/// The size of the smallest device that has `ipus` IPUs. Zero is an error.
pub fn round_up_ipu_count(ipus: u32) -> Result<u32, RequestError> {
    if (1..=Target::MAX_IPUS).contains(&ipus) {
        Ok(ipus.next_power_of_two())
    } else {
        Err(RequestError::IpuCount { ipus })
    }
}

/// Which devices of type [`Ipu`](crate::DeviceType::Ipu) are of interest. The default is all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceQuery {
    /// Only the device with this id.
    pub id: Option<DeviceId>,
    /// Only devices with this many IPUs.
    pub ipus: Option<u32>,
    /// Use only this many tiles of each IPU. Devices with fewer do not match.
    pub tiles: Option<u32>,
    /// How the IPUs are to synchronise.
    pub sync_pattern: SyncPattern,
}

impl DeviceQuery {
    /// Keeps only the device with this id.
    #[must_use]
    pub fn with_id(mut self, id: DeviceId) -> Self {
        self.id = Some(id);
        self
    }

    /// Keeps only devices with this many IPUs.
    #[must_use]
    pub fn with_ipus(mut self, ipus: u32) -> Self {
        self.ipus = Some(ipus);
        self
    }

    /// Uses only this many tiles of each IPU.
    #[must_use]
    pub fn with_tiles(mut self, tiles: u32) -> Self {
        self.tiles = Some(tiles);
        self
    }

    /// Sets how the IPUs synchronise.
    #[must_use]
    pub fn with_sync_pattern(mut self, sync_pattern: SyncPattern) -> Self {
        self.sync_pattern = sync_pattern;
        self
    }

    pub(crate) fn check(&self) -> Result<(), RequestError> {
        if self.tiles == Some(0) {
            return Err(RequestError::InvalidValue {
                name: "the tile count",
                value: "0".into(),
                problem: "use at least 1, or leave it out for whole IPUs".into(),
            });
        }
        self.ipus.map_or(Ok(()), check_ipu_count)
    }

    pub(crate) fn matches(&self, info: &DeviceInfo) -> bool {
        self.id.is_none_or(|id| id == info.id)
            && self.ipus.is_none_or(|ipus| ipus == info.target.ipus())
            && self
                .tiles
                .is_none_or(|tiles| tiles == info.target.tiles_per_ipu())
    }
}

/// Prints, for example, `a device with 2 IPUs` or `device 4`.
impl fmt::Display for DeviceQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.id {
            Some(id) => write!(f, "device {id}")?,
            None => f.write_str("a device")?,
        }
        match self.ipus {
            Some(1) => f.write_str(" with 1 IPU")?,
            Some(ipus) => write!(f, " with {ipus} IPUs")?,
            None => {}
        }
        self.tiles
            .map_or(Ok(()), |tiles| write!(f, " ({tiles} tiles per IPU)"))
    }
}

/// How long to wait when every matching device is busy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// Try once.
    #[default]
    No,
    /// Keep trying for this long.
    UpTo(Duration),
    /// Keep trying without limit.
    Forever,
}

impl Wait {
    pub(crate) fn limit(self) -> Duration {
        match self {
            Self::No => Duration::ZERO,
            Self::UpTo(limit) => limit,
            Self::Forever => Duration::MAX,
        }
    }
}

/// Which device to acquire, and how. By default: the first free one, at once, without waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceRequest {
    pub(crate) query: DeviceQuery,
    pub(crate) connection: ConnectionType,
    pub(crate) selection: SelectionCriterion,
    pub(crate) seed: Option<u64>,
    pub(crate) wait: Wait,
}

impl DeviceRequest {
    /// Any device with this many IPUs, which must be a power of two.
    pub fn ipus(ipus: u32) -> Self {
        Self::matching(DeviceQuery::default().with_ipus(ipus))
    }

    /// The device with this id.
    pub fn id(id: DeviceId) -> Self {
        Self::matching(DeviceQuery::default().with_id(id))
    }

    /// Any device that matches the query.
    pub fn matching(query: DeviceQuery) -> Self {
        Self {
            query,
            connection: ConnectionType::default(),
            selection: SelectionCriterion::default(),
            seed: None,
            wait: Wait::default(),
        }
    }

    /// Sets when the device attaches.
    #[must_use]
    pub fn with_connection(mut self, connection: ConnectionType) -> Self {
        self.connection = connection;
        self
    }

    /// Sets the order in which devices are tried.
    #[must_use]
    pub fn with_selection(mut self, selection: SelectionCriterion) -> Self {
        self.selection = selection;
        self
    }

    /// Makes [`SelectionCriterion::Random`] repeatable.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Sets how long each attach may wait, whether it happens at once or on demand.
    #[must_use]
    pub fn with_wait(mut self, wait: Wait) -> Self {
        self.wait = wait;
        self
    }
}
