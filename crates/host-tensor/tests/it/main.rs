//! Tests through the public API.

mod compare;
mod convert;
#[cfg(feature = "numpy")]
mod numpy;
#[cfg(feature = "numpy")]
mod numpy_refusals;
mod tensor;

use host_tensor::{DataType, Element, Tensor, TensorType};

fn vector<T: Element>(values: &[T]) -> Tensor {
    Tensor::from_slice([values.len()], values).unwrap()
}

/// A random tensor of each type that a tensor can have.
fn one_of_each_type(shape: &[usize]) -> impl Iterator<Item = Tensor> {
    let types = DataType::all().filter_map(move |data_type| TensorType::new(data_type, shape).ok());
    types.map(|tensor_type| Tensor::random(tensor_type, 1).unwrap())
}
