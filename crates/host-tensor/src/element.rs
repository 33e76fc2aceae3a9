//! The Rust types that are tensor elements.

use dtype_bridge::DataType;

/// A Rust type that matches a [`DataType`]: `bool`, `f32`, `f64` and integers of up to 64 bits.
pub trait Element: Copy + sealed::LittleEndian {
    /// The matching type.
    const DATA_TYPE: DataType;
}

pub(crate) mod sealed {
    pub trait LittleEndian: Sized {
        fn to_bytes(values: &[Self]) -> Vec<u8>;
        fn from_bytes(bytes: &[u8]) -> impl ExactSizeIterator<Item = Self>;
    }
}

macro_rules! number_elements {
    ($($number:ty => $data_type:ident),*) => {$(
        impl Element for $number {
            const DATA_TYPE: DataType = DataType::$data_type;
        }

        impl sealed::LittleEndian for $number {
            fn to_bytes(values: &[Self]) -> Vec<u8> {
                values.iter().flat_map(|value| value.to_le_bytes()).collect()
            }

            fn from_bytes(bytes: &[u8]) -> impl ExactSizeIterator<Item = Self> {
                bytes.as_chunks().0.iter().map(|&chunk| Self::from_le_bytes(chunk))
            }
        }
    )*};
}

number_elements!(
    u8 => Uint8, u16 => Uint16, u32 => Uint32, u64 => Uint64,
    i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64,
    f32 => Float32, f64 => Float64
);

impl Element for bool {
    const DATA_TYPE: DataType = DataType::Bool;
}

impl sealed::LittleEndian for bool {
    fn to_bytes(values: &[Self]) -> Vec<u8> {
        values.iter().map(|&value| u8::from(value)).collect()
    }

    fn from_bytes(bytes: &[u8]) -> impl ExactSizeIterator<Item = Self> {
        bytes.iter().map(|&byte| byte != 0)
    }
}
