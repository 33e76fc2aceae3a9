use host_tensor::{DataType, Tensor, TensorError, TensorType};

use crate::{one_of_each_type, vector};

#[test]
fn a_type_knows_its_size() {
    let matrix = TensorType::new(DataType::Float32, [2, 3]).unwrap();
    assert_eq!((matrix.element_count(), matrix.byte_len()), (6, 24));
    assert_eq!(matrix.to_string(), "float32[2, 3]");
    assert_eq!(TensorType::new(DataType::Int64, []).unwrap().byte_len(), 8);
}

#[test]
fn sizes_that_overflow_are_refused_even_beside_a_zero() {
    for shape in [
        vec![usize::MAX / 4],
        vec![usize::MAX, 2],
        vec![usize::MAX, 0, usize::MAX],
    ] {
        let result = TensorType::new(DataType::Float32, shape);
        assert!(matches!(result, Err(TensorError::TooLarge { .. })));
    }
    assert_eq!(
        TensorType::new(DataType::String, [1]),
        Err(TensorError::Unsized(DataType::String))
    );
}

#[test]
fn elements_are_little_endian_and_typed() {
    let tensor = vector(&[1_i16, -2]);
    assert_eq!(tensor.bytes()[..], [1, 0, 0xfe, 0xff]);
    assert_eq!(tensor.to_vec::<i16>().unwrap(), [1, -2]);
    assert_eq!(tensor.to_f64s(), [1.0, -2.0]);
    assert!(matches!(
        tensor.to_vec::<u16>(),
        Err(TensorError::WrongDataType { .. })
    ));
    assert!(tensor.reinterpret(DataType::Float32).is_err());
    let short = Tensor::from_slice([3], &[1.0_f32]);
    assert!(matches!(
        short,
        Err(TensorError::WrongLength { found_bytes: 4, .. })
    ));
}

#[test]
fn random_tensors_follow_their_seed_and_stay_in_range() {
    for tensor in one_of_each_type(&[5, 1000]) {
        let again = |seed| Tensor::random(tensor.tensor_type().clone(), seed).unwrap();
        assert_eq!(tensor, again(1));
        assert_ne!(tensor, again(2));
        let values = tensor.to_f64s();
        assert!(values.iter().all(|value| value.abs() <= 1.0));
        let whole = tensor.data_type().is_integer() || tensor.data_type() == DataType::Bool;
        let lowest = values.iter().copied().fold(0.0, f64::min);
        assert!(
            if whole { lowest == 0.0 } else { lowest < -0.9 },
            "{tensor:?}"
        );
    }
}

#[test]
fn a_random_tensor_larger_than_memory_is_an_error() {
    let huge = TensorType::new(DataType::Uint8, [isize::MAX as usize]).unwrap();
    assert!(matches!(
        Tensor::random(huge, 0),
        Err(TensorError::OutOfMemory(_))
    ));
}
