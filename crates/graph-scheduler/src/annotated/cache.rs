//! Remembers recent schedules, within a limit on their total size.

use std::collections::{BTreeMap, HashMap};
use std::hash::{Hash, Hasher};

use super::AnnotatedSchedule;
use crate::{Graph, OpId, Options};

/// What an entry takes besides its order.
const ENTRY_OVERHEAD_BYTES: usize = 256;

/// A digest of all that shapes a search's result. It stands in for a copy of the graph, which
/// would be far larger than the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key([u8; blake3::OUT_LEN]);

impl Key {
    pub(super) fn new(graph: &Graph, options: &Options) -> Self {
        let mut digest = Digest(blake3::Hasher::new());
        (graph, options).hash(&mut digest);
        Self(digest.0.finalize().into())
    }
}

struct Digest(blake3::Hasher);

impl Hasher for Digest {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        let mut first_bytes = [0; 8];
        self.0.finalize_xof().fill(&mut first_bytes);
        u64::from_le_bytes(first_bytes)
    }
}

/// Drops the least recently used entries first.
#[derive(Debug)]
pub(super) struct Cache {
    capacity_bytes: usize,
    used_bytes: usize,
    /// Counts uses, so that a lower value is longer ago.
    clock: u64,
    entries: HashMap<Key, (u64, AnnotatedSchedule)>,
    by_last_use: BTreeMap<u64, Key>,
}

impl Cache {
    pub(super) fn new(capacity_bytes: usize) -> Self {
        Self {
            capacity_bytes,
            used_bytes: 0,
            clock: 0,
            entries: HashMap::new(),
            by_last_use: BTreeMap::new(),
        }
    }

    pub(super) fn get(&mut self, key: Key) -> Option<AnnotatedSchedule> {
        let schedule = self.remove(key)?;
        self.insert(key, schedule.clone());
        Some(schedule)
    }

    /// `key` must not be present.
    pub(super) fn insert(&mut self, key: Key, schedule: AnnotatedSchedule) {
        let Some(room) = self.capacity_bytes.checked_sub(size_bytes(&schedule)) else {
            return;
        };
        while self.used_bytes > room
            && let Some((_, &oldest)) = self.by_last_use.first_key_value()
        {
            self.remove(oldest);
        }
        self.clock += 1;
        self.used_bytes += size_bytes(&schedule);
        self.by_last_use.insert(self.clock, key);
        self.entries.insert(key, (self.clock, schedule));
    }

    fn remove(&mut self, key: Key) -> Option<AnnotatedSchedule> {
        let (last_use, schedule) = self.entries.remove(&key)?;
        self.by_last_use.remove(&last_use);
        self.used_bytes -= size_bytes(&schedule);
        Some(schedule)
    }
}

fn size_bytes(schedule: &AnnotatedSchedule) -> usize {
    ENTRY_OVERHEAD_BYTES + size_of_val::<[OpId]>(schedule.order())
}
