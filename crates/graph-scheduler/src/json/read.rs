//! Reading a shift graph. Entries go straight into flat lists, so that limits bound the memory.

use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Unexpected, Visitor};
use serde_json::error::Category;

use super::JsonError;
use super::text::line_of_entry;
use crate::error::GraphError;
use crate::graph::{AllocId, Graph, MAX_OPS, MAX_RELATIONS, OpId};
use crate::weight::{LEVELS, Weight};

#[derive(Deserialize)]
#[serde(expecting = "a shift graph: an object with \"ops\" and \"allocs\"")]
struct Document {
    ops: Streamed<Ops>,
    allocs: Streamed<Allocs>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[serde(expecting = "an op: an object with \"address\", \"outs\", \"allocs\" and \"fwdLink\"")]
struct OpEntry {
    address: Address,
    outs: Streamed<Vec<Address>>,
    allocs: Streamed<Vec<Address>>,
    #[serde(default)]
    debug_string: String,
    fwd_link: Link,
}

#[derive(Deserialize)]
#[serde(expecting = "an alloc: an object with \"address\" and \"weight\"")]
struct AllocEntry {
    address: Address,
    weight: Streamed<Levels>,
}

pub(super) fn parse(json: &str) -> Result<Graph, JsonError> {
    let document: Document = serde_json::from_str(json).map_err(|error| explain(json, &error))?;
    let (
        Ops {
            mut graph,
            addresses,
        },
        allocs,
    ) = (document.ops.0, document.allocs.0);
    let invalid = |key, index, problem| JsonError::Invalid {
        line: line_of_entry(json, key, index),
        problem,
    };

    graph.names = sort_by_address(graph.names, &addresses, "op")
        .map_err(|(index, problem)| invalid("ops", index, problem))?;
    graph.weights = sort_by_address(allocs.weights, &allocs.addresses, "alloc")
        .map_err(|(index, problem)| invalid("allocs", index, problem))?;
    if let Err(error) = graph.validate() {
        let entry = |addresses: &[u32], address| addresses.iter().position(|&a| Some(a) == address);
        let (key, index) = match error {
            GraphError::WeightOutOfRange { alloc } => {
                ("allocs", entry(&allocs.addresses, Some(alloc.0)))
            }
            _ => (
                "ops",
                entry(&addresses, op_at_fault(&graph, &error).map(|op| op.0)),
            ),
        };
        return Err(invalid(key, index.unwrap_or(0), error.to_string()));
    }
    Ok(graph)
}

/// The op whose entry holds the fault.
fn op_at_fault(graph: &Graph, error: &GraphError) -> Option<OpId> {
    match *error {
        GraphError::UnknownOp { op, .. } => {
            let mut edges = graph.constraints.iter().chain(&graph.links);
            edges.find(|edge| edge.1 == op).map(|edge| edge.0)
        }
        GraphError::UnknownAlloc { alloc, .. } => graph
            .uses
            .iter()
            .find(|entry| entry.1 == alloc)
            .map(|entry| entry.0),
        GraphError::ConflictingLinks { second, .. } => Some(second),
        _ => None,
    }
}

fn explain(json: &str, error: &serde_json::Error) -> JsonError {
    let (line, column) = (error.line(), error.column());
    let message = error.to_string();
    let location = format!(" at line {line} column {column}");
    let cause = message.strip_suffix(&location).unwrap_or(&message);
    let problem = match error.classify() {
        Category::Eof if json.trim().is_empty() => {
            "the file is empty; a shift graph is a JSON object with \"ops\" and \"allocs\""
                .to_owned()
        }
        Category::Eof => "the JSON ends too early; the file may be truncated".to_owned(),
        Category::Data => format!("{cause} (column {column})"),
        Category::Syntax | Category::Io => format!("this is not JSON: {cause} (column {column})"),
    };
    JsonError::Invalid {
        line: line.max(1),
        problem,
    }
}

/// Puts each item at its address, or gives the index of a bad entry and what is wrong with it.
fn sort_by_address<T: Default>(
    items: Vec<T>,
    addresses: &[u32],
    kind: &str,
) -> Result<Vec<T>, (usize, String)> {
    if (0..)
        .zip(addresses)
        .all(|(index, &address)| index == address)
    {
        return Ok(items);
    }
    let count = items.len();
    let mut sorted: Vec<T> = std::iter::repeat_with(T::default).take(count).collect();
    let mut taken = vec![false; count];
    for (index, (item, &address)) in items.into_iter().zip(addresses).enumerate() {
        let fault = match taken.get_mut(address as usize) {
            Some(taken @ false) => {
                (*taken, sorted[address as usize]) = (true, item);
                continue;
            }
            Some(_) => "is used twice",
            None => "is too large",
        };
        let fix = format!("number the {count} {kind}s from 0 to {}", count - 1);
        return Err((
            index,
            format!("the {kind} address {address} {fault}; {fix}"),
        ));
    }
    Ok(sorted)
}

/// Takes the elements of a JSON list one at a time, and may refuse them.
trait Sink: Default {
    type Element: de::DeserializeOwned;
    const EXPECTED: &str;

    fn accept(&mut self, element: Self::Element) -> Result<(), String>;

    fn finish(&self) -> Result<(), String> {
        Ok(())
    }
}

struct Streamed<S>(S);

impl<'de, S: Sink> Deserialize<'de> for Streamed<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_seq(SinkVisitor(PhantomData))
            .map(Self)
    }
}

struct SinkVisitor<S>(PhantomData<S>);

impl<'de, S: Sink> Visitor<'de> for SinkVisitor<S> {
    type Value = S;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(S::EXPECTED)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<S, A::Error> {
        let mut sink = S::default();
        while let Some(element) = elements.next_element()? {
            sink.accept(element).map_err(de::Error::custom)?;
        }
        sink.finish().map_err(de::Error::custom)?;
        Ok(sink)
    }
}

fn ensure_within(count: usize, what: &'static str, limit: usize) -> Result<(), String> {
    if count > limit {
        return Err(GraphError::TooLarge { what, limit }.to_string());
    }
    Ok(())
}

/// The ops, with names still in the order of the file.
#[derive(Default)]
struct Ops {
    graph: Graph,
    addresses: Vec<u32>,
}

impl Sink for Ops {
    type Element = OpEntry;
    const EXPECTED: &str = "a list of ops";

    fn accept(&mut self, entry: OpEntry) -> Result<(), String> {
        let (graph, outs, allocs) = (&mut self.graph, entry.outs.0, entry.allocs.0);
        ensure_within(graph.op_count() + 1, "ops", MAX_OPS)?;
        ensure_within(
            graph.constraints.len() + outs.len(),
            "constraints",
            MAX_RELATIONS,
        )?;
        ensure_within(graph.uses.len() + allocs.len(), "uses", MAX_RELATIONS)?;
        let op = OpId(entry.address.0);
        self.addresses.push(op.0);
        graph.add_op(entry.debug_string);
        outs.iter()
            .for_each(|after| graph.add_constraint(op, OpId(after.0)));
        allocs
            .iter()
            .for_each(|alloc| graph.add_use(op, AllocId(alloc.0)));
        if let Some(next) = entry.fwd_link.0 {
            graph.add_link(op, OpId(next.0));
        }
        Ok(())
    }
}

#[derive(Default)]
struct Allocs {
    weights: Vec<Weight>,
    addresses: Vec<u32>,
}

impl Sink for Allocs {
    type Element = AllocEntry;
    const EXPECTED: &str = "a list of allocs";

    fn accept(&mut self, entry: AllocEntry) -> Result<(), String> {
        ensure_within(self.weights.len() + 1, "allocs", MAX_OPS)?;
        self.weights.push(Weight::new(entry.weight.0.values));
        self.addresses.push(entry.address.0);
        Ok(())
    }
}

impl Sink for Vec<Address> {
    type Element = Address;
    const EXPECTED: &str = "a list of addresses";

    fn accept(&mut self, address: Address) -> Result<(), String> {
        ensure_within(self.len() + 1, "constraints or uses", MAX_RELATIONS)?;
        self.push(address);
        Ok(())
    }
}

#[derive(Default)]
struct Levels {
    values: [f64; LEVELS],
    count: usize,
}

impl Sink for Levels {
    type Element = Number;
    const EXPECTED: &str = "a weight of 7 numbers, as in [0,0,0,BYTES,0,0,0]";

    fn accept(&mut self, number: Number) -> Result<(), String> {
        if let Some(value) = self.values.get_mut(self.count) {
            *value = number.0;
        }
        self.count += 1;
        Ok(())
    }

    fn finish(&self) -> Result<(), String> {
        match self.count {
            LEVELS => Ok(()),
            count => Err(format!(
                "found {count} numbers, expected {}",
                Self::EXPECTED
            )),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Number")]
struct Address(u32);

impl TryFrom<Number> for Address {
    type Error = String;

    fn try_from(Number(value): Number) -> Result<Self, String> {
        if f64::from(value as u32) != value {
            return Err(format!(
                "{value} is not an address; use whole numbers, counting from 0"
            ));
        }
        Ok(Self(value as u32))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Number")]
struct Link(Option<Address>);

impl TryFrom<Number> for Link {
    type Error = String;

    fn try_from(number: Number) -> Result<Self, String> {
        if number.0 == -1.0 {
            return Ok(Self(None));
        }
        let address =
            Address::try_from(number).map_err(|problem| problem + ", or -1 for no link")?;
        Ok(Self(Some(address)))
    }
}

/// A number, which may be quoted: poprithms' reader accepts that too.
struct Number(f64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberVisitor).map(Self)
    }
}

struct NumberVisitor;

impl Visitor<'_> for NumberVisitor {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
        Ok(value)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<f64, E> {
        text.trim()
            .parse()
            .map_err(|_| E::invalid_value(Unexpected::Str(text), &self))
    }
}
