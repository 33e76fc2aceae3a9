//! Builds and reads ONNX files byte by byte, with none of the code under test.

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

const FLOAT: u64 = 1;
const INT_ATTRIBUTE: u64 = 2;

/// A length-delimited field.
pub(super) fn field(number: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    encode_key(number, WireType::LengthDelimited, &mut out);
    encode_varint(payload.as_ref().len() as u64, &mut out);
    out.extend(payload.as_ref());
    out
}

pub(super) fn integer(number: u32, value: u64) -> Vec<u8> {
    let mut out = Vec::new();
    encode_key(number, WireType::Varint, &mut out);
    encode_varint(value, &mut out);
    out
}

pub(super) fn entry(number: u32, key: &str, value: &str) -> Vec<u8> {
    field(number, [field(1, key), field(2, value)].concat())
}

/// A graph's `node` field. Names are separated by spaces, and the node is named after its output.
pub(super) fn node(op_type: &str, inputs: &str, output: &str, more: &[Vec<u8>]) -> Vec<u8> {
    let inputs = inputs.split_whitespace().map(|name| field(1, name));
    let rest = [field(2, output), field(3, output), field(4, op_type)];
    let fields: Vec<_> = inputs.chain(rest).chain(more.iter().cloned()).collect();
    field(1, fields.concat())
}

/// A node's `attribute` field.
pub(super) fn int_attribute(name: &str, value: u64) -> Vec<u8> {
    let fields = [
        field(1, name),
        integer(3, value),
        integer(20, INT_ATTRIBUTE),
    ];
    field(5, fields.concat())
}

/// A tensor of four floats, without its data.
pub(super) fn tensor(name: &str) -> Vec<u8> {
    [integer(1, 4), integer(2, FLOAT), field(8, name)].concat()
}

pub(super) fn external_tensor(name: &str, location: &str, offset: usize) -> Vec<u8> {
    let place = [("location", location), ("offset", &offset.to_string())];
    let place = place.map(|(key, value)| entry(13, key, value)).concat();
    [tensor(name), place, integer(14, 1)].concat()
}

/// A model with one input `x` of four floats, these outputs, and these other graph fields.
pub(super) fn model(opset: u64, graph_fields: &[Vec<u8>], outputs: &str) -> Vec<u8> {
    let shape = field(2, field(1, integer(1, 4)));
    let float_4 = field(2, field(1, [integer(1, FLOAT), shape].concat()));
    let mut graph = graph_fields.concat();
    graph.extend(field(11, [field(1, "x"), float_4].concat()));
    graph.extend((outputs.split_whitespace()).flat_map(|name| field(12, field(1, name))));
    [integer(1, 8), field(7, graph), field(8, integer(2, opset))].concat()
}

/// The values of the fields found by following `path`, each without its key and length.
pub(super) fn find<'a>(mut message: &'a [u8], path: &[u32]) -> Vec<&'a [u8]> {
    let Some((&wanted, deeper)) = path.split_first() else {
        return vec![message];
    };
    let mut found = Vec::new();
    while !message.is_empty() {
        let (number, wire_type) = decode_key(&mut message).unwrap();
        let length = match wire_type {
            WireType::LengthDelimited => decode_varint(&mut message).unwrap() as usize,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            _ => message.iter().position(|byte| *byte < 0x80).unwrap() + 1,
        };
        let value = message.split_off(..length).unwrap();
        if number == wanted {
            found.extend(find(value, deeper));
        }
    }
    found
}

/// The text fields found by following `path`, separated by spaces.
pub(super) fn texts(message: &[u8], path: &[u32]) -> String {
    String::from_utf8(find(message, path).join(&b' ')).unwrap()
}
