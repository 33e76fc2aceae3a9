//! One use of an op: its attributes, and what is known of its inputs.

use bytes::Bytes;
use dtype_bridge::DataType;
use host_tensor::TensorType;

use super::elements::Elements;
use super::{OpError, Result, ensure, invalid, types};
use crate::spec::{Attribute, AttributeValue};

#[derive(Clone)]
pub(crate) struct Operand {
    pub ty: TensorType,
    /// Present for compile-time inputs and, once a kernel is built, for weights.
    pub data: Option<Bytes>,
}

impl Operand {
    pub(crate) fn new(ty: TensorType, data: Option<Bytes>) -> Result<Self> {
        let ty = types::tensor_type(ty.data_type(), ty.shape())?;
        let length = data.as_ref().map_or(ty.byte_len(), Bytes::len);
        ensure!(length == ty.byte_len(), "{length} bytes are not a {ty}");
        Ok(Self { ty, data })
    }

    pub(super) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        let (ty, data) = (
            types::tensor_type(self.ty.data_type(), shape)?,
            self.data.clone(),
        );
        ensure!(
            ty.byte_len() == self.ty.byte_len(),
            "{} cannot take the shape {shape:?}",
            self.ty
        );
        Ok(Self { ty, data })
    }
}

#[derive(Clone)]
pub(crate) struct Call {
    pub op_type: &'static str,
    pub opset: i64,
    pub attributes: Vec<Attribute>,
    /// By ONNX input position, with `None` for an omitted one.
    pub inputs: Vec<Option<Operand>>,
    /// How many of the op's outputs, from the first, are needed.
    pub output_count: usize,
}

/// Defines a getter that gives `None` for an absent attribute and fails on one of another type.
macro_rules! attribute_getter {
    ($name:ident -> $ty:ty, $variant:ident($value:ident) => $result:expr) => {
        pub(super) fn $name(&self, name: &str) -> Result<Option<$ty>> {
            match self.attribute(name) {
                None => Ok(None),
                Some(AttributeValue::$variant($value)) => Ok(Some($result)),
                Some(_) => Err(invalid!("its attribute {name} has the wrong type")),
            }
        }
    };
}

impl Call {
    attribute_getter!(int -> i64, Int(value) => *value);
    attribute_getter!(float -> f32, Float(value) => *value);
    attribute_getter!(text -> &str, Text(value) => value);
    attribute_getter!(ints -> &[i64], Ints(list) => &list.values);
    attribute_getter!(floats -> &[f32], Floats(list) => &list.values);
    attribute_getter!(texts -> &[String], Texts(list) => &list.values);
    attribute_getter!(tensor -> Operand, Tensor(literal) => literal.operand()?);

    fn attribute(&self, name: &str) -> Option<&AttributeValue> {
        let attribute = self.attributes.iter().find(|a| a.name == name)?;
        attribute.value.as_ref()
    }

    pub(super) fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name)?.map_or(default, |value| value != 0))
    }

    pub(super) fn float_or(&self, name: &str, default: f64) -> Result<f64> {
        Ok(self.float(name)?.map_or(default, f64::from))
    }

    /// An integer attribute that may not be negative.
    pub(super) fn count(&self, name: &str) -> Result<Option<usize>> {
        let count = |value| usize::try_from(value).map_err(|_| invalid!("its {name} is {value}"));
        self.int(name)?.map(count).transpose()
    }

    /// The value of a text attribute, which must be one of `choices`. The first is the default.
    pub(super) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let given = self.text(name)?.unwrap_or(choices[0].0);
        let found = choices.iter().find(|(text, _)| *text == given);
        let value = found.map(|(_, value)| *value);
        value.ok_or_else(|| super::unsupported!("{name} {given:?} is not supported"))
    }

    /// The `axis` attribute, as an axis of the first input.
    pub(super) fn axis(&self, default: i64) -> Result<usize> {
        types::axis(self.int("axis")?.unwrap_or(default), self.shape(0)?.len())
    }

    /// An attribute that holds the ONNX code of an element type.
    pub(super) fn type_attribute(&self, name: &str) -> Result<Option<DataType>> {
        let resolve = |code| types::element_type(i32::try_from(code).unwrap_or(-1));
        self.int(name)?.map(resolve).transpose()
    }

    pub(super) fn optional(&self, slot: usize) -> Option<&TensorType> {
        Some(&self.inputs.get(slot)?.as_ref()?.ty)
    }

    pub(super) fn input(&self, slot: usize) -> Result<&TensorType> {
        let input = self.optional(slot);
        input.ok_or_else(|| invalid!("its input {slot} is missing"))
    }

    pub(super) fn shape(&self, slot: usize) -> Result<&[usize]> {
        Ok(self.input(slot)?.shape())
    }

    pub(super) fn data_type(&self, slot: usize) -> Result<DataType> {
        Ok(self.input(slot)?.data_type())
    }

    /// Checks that the inputs in `slots`, where present, have the type of the first input.
    pub(super) fn check_same_type(&self, slots: impl IntoIterator<Item = usize>) -> Result<()> {
        let first = self.data_type(0)?;
        for other in slots.into_iter().filter_map(|slot| self.optional(slot)) {
            let other = other.data_type();
            ensure!(other == first, "its inputs mix {first} and {other}");
        }
        Ok(())
    }

    /// The elements of a compile-time input, unless it is omitted.
    pub(super) fn known(&self, slot: usize) -> Option<Elements<'_>> {
        let operand = self.inputs.get(slot)?.as_ref()?;
        Some(Elements::new(
            operand.ty.data_type(),
            operand.data.as_ref()?,
        ))
    }

    pub(super) fn known_ints(&self, slot: usize) -> Option<Vec<i64>> {
        Some(self.known(slot)?.indices().collect())
    }

    /// The only element of a compile-time input, unless that is omitted.
    pub(super) fn known_scalar(&self, slot: usize) -> Result<Option<Elements<'_>>> {
        let known = self.known(slot);
        let count = known.map_or(1, Elements::len);
        ensure!(count == 1, "its input {slot} must have one element");
        Ok(known)
    }

    /// Integers that later opsets take as an input and earlier ones as an attribute.
    pub(super) fn ints_from(&self, slot: usize, attribute: &str) -> Result<Option<Vec<i64>>> {
        let attribute = self.ints(attribute)?.map(<[i64]>::to_vec);
        Ok(self.known_ints(slot).or(attribute))
    }
}

/// The error for a required attribute or input that is absent.
pub(super) fn missing(name: &str) -> OpError {
    invalid!("it has no {name}")
}
