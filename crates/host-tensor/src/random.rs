//! Seeded stand-ins for a model's inputs.

use dtype_bridge::{Converter, DataType};
use fastrand::Rng;

use crate::convert::encode;
use crate::{Tensor, TensorError, TensorType};

/// Floats are made this many at a time, so that no second copy of a large tensor is held.
const BATCH: usize = 4096;

impl Tensor {
    /// A tensor that depends only on its type and `seed`.
    ///
    /// Floats lie between -1 and 1. Integers are 0 or 1, which are valid as token ids, indices and
    /// masks alike.
    ///
    /// # Errors
    ///
    /// [`TensorError::OutOfMemory`].
    pub fn random(tensor_type: TensorType, seed: u64) -> Result<Self, TensorError> {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = tensor_type.allocate()?;
        let data_type = tensor_type.data_type();
        if data_type.is_integer() || data_type == DataType::Bool {
            bytes.resize(tensor_type.byte_len(), 0);
            for low_byte in bytes.iter_mut().step_by(tensor_type.element_bytes()) {
                *low_byte = rng.u8(0..=1);
            }
        } else {
            let parts = if data_type.is_float() { 1 } else { 2 };
            let count = parts * tensor_type.element_count();
            for start in (0..count).step_by(BATCH) {
                let batch = start..count.min(start + BATCH);
                let values: Vec<_> = batch.map(|_| 2.0 * rng.f32() - 1.0).collect();
                bytes.extend(encode(&values, data_type, &Converter::default()).0);
            }
        }
        Self::new(tensor_type, bytes)
    }
}
