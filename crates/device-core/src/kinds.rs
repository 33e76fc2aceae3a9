//! The small enums of the device API, with the vendor's spellings.

use std::fmt;
use std::str::FromStr;

use crate::RequestError;

/// Declares an enum that prints as the given spellings and parses them in any letter case.
macro_rules! spelled_enum {
    (
        $(#[$meta:meta])*
        $name:ident, $what:literal {
            $($(#[$variant_meta:meta])* $variant:ident = $spelling:literal,)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $(
                $(#[$variant_meta])*
                #[doc = concat!("\n\nSpelled `", $spelling, "`.")]
                $variant,
            )+
        }

        impl $name {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The spelling that this value prints as.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $spelling,)+
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl FromStr for $name {
            type Err = RequestError;

            fn from_str(name: &str) -> Result<Self, RequestError> {
                let mut values = Self::ALL.iter().copied();
                values
                    .find(|value| value.as_str().eq_ignore_ascii_case(name))
                    .ok_or_else(|| RequestError::UnknownName {
                        what: $what,
                        name: name.into(),
                        known: &[$($spelling),+],
                    })
            }
        }
    };
}

spelled_enum! {
    /// A kind of device.
    DeviceType, "device type" {
        /// The host, with no memory limit.
        Cpu = "cpu",
        /// IPUs that one process at a time can hold: hardware, or a simulated pod.
        Ipu = "ipu",
        /// A software model that enforces tile memory and estimates cycles.
        IpuModel = "ipu-model",
        /// A description of hardware, which compiles but never attaches.
        OfflineIpu = "offline-ipu",
        /// The software model with every memory read checked. It does not simulate instructions.
        Sim = "sim",
    }
}

impl DeviceType {
    /// Whether what is compiled for this type is meant for IPUs.
    pub fn is_hardware_compatible(self) -> bool {
        matches!(self, Self::Ipu | Self::OfflineIpu)
    }
}

spelled_enum! {
    /// When a device attaches to its IPUs.
    #[derive(Default)]
    ConnectionType, "connection type" {
        /// As it is acquired.
        #[default]
        Always = "always",
        /// At first use, so that compiling holds no IPU.
        OnDemand = "on-demand",
        /// Not at all, as for an offline device.
        Never = "never",
    }
}

spelled_enum! {
    /// Which IPUs of a device synchronise with each other. Only hardware acts on it.
    #[derive(Default)]
    SyncPattern, "sync pattern" {
        /// All of them, at every communication.
        #[default]
        Full = "full",
        /// Each IPU alone, or all together.
        SinglePipeline = "singlePipeline",
        /// Those of one replica, or those at the same place in every replica.
        ReplicaAndLadder = "replicaAndLadder",
    }
}

impl SyncPattern {
    /// The value of Poplar's `syncConfiguration` option, where one must be set.
    pub fn poplar_sync_configuration(self) -> Option<&'static str> {
        match self {
            Self::Full => None,
            Self::SinglePipeline => Some("ipuAndAll"),
            Self::ReplicaAndLadder => Some("intraReplicaAndLadder"),
        }
    }
}

spelled_enum! {
    /// The order in which matching devices are tried.
    #[derive(Default)]
    SelectionCriterion, "selection criterion" {
        /// As the providers list them.
        #[default]
        First = "first",
        /// Shuffled, differently each time unless the request has a seed.
        Random = "random",
    }
}

spelled_enum! {
    /// What a device needs in an image in order to run it. It belongs in cache keys.
    PayloadKind, "payload kind" {
        /// Only the plan and the weights: the device is software.
        Model = "model",
        /// Also the vendor's executable, which [`Device::prepare`](crate::Device::prepare) adds.
        Vendor = "vendor",
    }
}
