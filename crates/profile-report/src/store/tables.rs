//! The columns of `schema.sql` that are written and read, and the checksum over them.
//!
//! Stored files depend on [`CHECKED`] and on the order of columns. To change either, raise
//! [`FORMAT_VERSION`] and go on reading the old version.

use rusqlite::Row;
use rusqlite::types::ValueRef;

pub(super) const FORMAT_VERSION: u32 = 1;

/// Some of a table's columns, in the order in which rows are written and read.
#[derive(Clone, Copy)]
pub(super) struct Table {
    pub name: &'static str,
    pub columns: &'static str,
}

impl Table {
    pub(super) const fn new(name: &'static str, columns: &'static str) -> Self {
        Self { name, columns }
    }

    /// Selects the rows as stored, so that SQLite has nothing to sort.
    pub(super) fn select(self) -> String {
        format!("SELECT {} FROM {} NOT INDEXED", self.columns, self.name)
    }

    pub(super) fn insert(self) -> String {
        let slots = vec!["?"; self.columns.split(',').count()].join(", ");
        let Self { name, columns } = self;
        format!("INSERT INTO {name} ({columns}) VALUES ({slots})")
    }
}

pub(super) const FORMAT: Table =
    Table::new("ipukit_format", "format_version, ipukit_version, checksum");
pub(super) const TARGET: Table = Table::new(
    "target_info",
    "architecture, num_ipus, tiles_per_ipu, bytes_per_tile, clock_frequency, ipukit_name, \
     num_tiles, bytes_per_ipu",
);
pub(super) const MODEL: Table = Table::new(
    "ipukit_model",
    "name, verdict, usable_bytes_per_tile, input_order_peak_bytes, peak_lower_bound",
);
pub(super) const DIMS: Table = Table::new("ipukit_dims", "name, size");
pub(super) const INPUT_ORDER: Table = Table::new("ipukit_input_order", "step, live_bytes");
pub(super) const TENSORS: Table = Table::new(
    "unlowered_vars",
    "id, name, ipukit_type, ipukit_shape, ipukit_bytes",
);
pub(super) const STAGES: Table = Table::new(
    "ipukit_stages",
    "ipu, weight_bytes, peak_bytes, weight_bytes_per_tile, arena_bytes_per_tile, \
     peak_bytes_per_tile, link_cycles",
);
pub(super) const STEPS: Table = Table::new(
    "compute_sets",
    "compute_set, ipukit_ipu, name, ipukit_op_type, ipukit_live_bytes, ipukit_compute_cycles, \
     ipukit_exchange_cycles, ipukit_sync_cycles, debug_id",
);
pub(super) const WEIGHTS: Table = Table::new("ipukit_weights", "ipu, unlowered_var_id");
pub(super) const PLACEMENTS: Table = Table::new(
    "ipukit_placements",
    "ipu, unlowered_var_id, first_step, end_step, offset, bytes_per_tile, received",
);

/// The tables that the report is drawn from. The others restate them for people who use SQL.
pub(super) const CHECKED: [Table; 9] = [
    TARGET,
    MODEL,
    DIMS,
    INPUT_ORDER,
    TENSORS,
    STAGES,
    STEPS,
    WEIGHTS,
    PLACEMENTS,
];

/// A digest of rows. SQLite has none of its own, so it would read a flipped bit as another number.
#[derive(Default)]
pub(super) struct Checksum(blake3::Hasher);

impl Checksum {
    pub(super) fn add(&mut self, table: Table, row: &Row) -> rusqlite::Result<()> {
        self.add_field(b'R', table.name.as_bytes());
        for column in 0..row.as_ref().column_count() {
            match row.get_ref(column)? {
                ValueRef::Null => self.add_field(b'N', &[]),
                ValueRef::Integer(number) => self.add_field(b'I', &number.to_le_bytes()),
                ValueRef::Real(number) => self.add_field(b'F', &number.to_le_bytes()),
                ValueRef::Text(bytes) => self.add_field(b'T', bytes),
                ValueRef::Blob(bytes) => self.add_field(b'B', bytes),
            }
        }
        Ok(())
    }

    pub(super) fn to_hex(&self) -> String {
        self.0.finalize().to_string()
    }

    fn add_field(&mut self, tag: u8, bytes: &[u8]) {
        let length = (bytes.len() as u64).to_le_bytes();
        self.0.update(&[tag]).update(&length).update(bytes);
    }
}
