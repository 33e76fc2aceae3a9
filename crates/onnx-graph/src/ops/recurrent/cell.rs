//! One time step of a recurrent op, for a whole batch.

use crate::ops::{Call, Result, ensure, require, unsupported};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Plain,
    Gru { linear_before_reset: bool },
    Lstm,
}

impl Kind {
    pub(super) fn of(call: &Call) -> Result<Self> {
        require!(
            !call.flag("input_forget", false)?,
            "input_forget is not supported"
        );
        Ok(match call.op_type {
            "LSTM" => Self::Lstm,
            "GRU" => Self::Gru {
                linear_before_reset: call.flag("linear_before_reset", false)?,
            },
            _ => Self::Plain,
        })
    }

    pub(super) fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gru { .. } => 3,
            Self::Lstm => 4,
        }
    }

    fn default_activations(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["Tanh"],
            Self::Gru { .. } => &["Sigmoid", "Tanh"],
            Self::Lstm => &["Sigmoid", "Tanh", "Tanh"],
        }
    }
}

/// One vector of each for every batch entry. Only an LSTM uses `cell`.
pub(super) struct State {
    pub hidden: Vec<f32>,
    pub cell: Vec<f32>,
}

pub(super) struct Cell {
    kind: Kind,
    activations: Vec<fn(f32) -> f32>,
    /// The largest magnitude that reaches a gate's activation.
    clip: f32,
}

fn activation(name: &str) -> Result<fn(f32) -> f32> {
    Ok(match name.to_ascii_lowercase().as_str() {
        "tanh" => f32::tanh,
        "sigmoid" => |x| 1.0 / (1.0 + (-x).exp()),
        "relu" => |x| if x < 0.0 { 0.0 } else { x },
        "softsign" => |x| x / (1.0 + x.abs()),
        _ => return Err(unsupported!("the activation {name:?} is not supported")),
    })
}

impl Cell {
    pub(super) fn for_each_pass(call: &Call, kind: Kind, passes: usize) -> Result<Vec<Self>> {
        let defaults = kind.default_activations();
        let names = match call.texts("activations")?.filter(|names| !names.is_empty()) {
            Some(names) => names.iter().map(String::as_str).collect(),
            None => defaults.repeat(passes),
        };
        ensure!(
            names.len() >= defaults.len() * passes,
            "it has too few activations"
        );
        let clip = call.float("clip")?.unwrap_or(f32::INFINITY);
        ensure!(clip > 0.0, "its clip is {clip}");
        let cell = |names: &[&str]| {
            let activations = names
                .iter()
                .map(|name| activation(name))
                .collect::<Result<_>>()?;
            Ok(Self {
                kind,
                activations,
                clip,
            })
        };
        names
            .chunks(defaults.len())
            .take(passes)
            .map(cell)
            .collect()
    }

    fn gate(&self, activation: usize, sum: f32) -> f32 {
        self.activations[activation](sum.clamp(-self.clip, self.clip))
    }

    /// `from_input` holds the input's share of each gate of each batch entry, and `from_state` gives
    /// a hidden state's share in the same layout. Both include their biases.
    pub(super) fn advance(
        &self,
        state: &mut State,
        size: usize,
        from_input: &[f32],
        peepholes: &[f32],
        from_state: impl Fn(&[f32]) -> Result<Vec<f32>>,
    ) -> Result<()> {
        let recurrent = from_state(&state.hidden)?;
        let at = |unit: usize, gate: usize| {
            (unit / size * self.kind.gates() + gate) * size + unit % size
        };
        let sum = |unit, gate| from_input[at(unit, gate)] + recurrent[at(unit, gate)];
        let units = 0..state.hidden.len();
        state.hidden = match self.kind {
            Kind::Plain => units.map(|unit| self.gate(0, sum(unit, 0))).collect(),
            Kind::Gru {
                linear_before_reset,
            } => {
                let reset = |unit| self.gate(0, sum(unit, 1));
                let reset_state = || {
                    units
                        .clone()
                        .map(|u| reset(u) * state.hidden[u])
                        .collect::<Vec<_>>()
                };
                let after_reset = (!linear_before_reset)
                    .then(|| from_state(&reset_state()))
                    .transpose()?;
                let next = |unit| {
                    let remembered = match &after_reset {
                        Some(sums) => sums[at(unit, 2)],
                        None => reset(unit) * recurrent[at(unit, 2)],
                    };
                    let candidate = self.gate(1, from_input[at(unit, 2)] + remembered);
                    let update = self.gate(0, sum(unit, 0));
                    (1.0 - update) * candidate + update * state.hidden[unit]
                };
                units.clone().map(next).collect()
            }
            Kind::Lstm => {
                // The gates are stored as input, output, forget and candidate.
                let next = |(unit, cell): (usize, &mut f32)| {
                    let peeping = |gate, cell: f32| {
                        self.gate(
                            0,
                            sum(unit, gate) + peepholes[gate * size + unit % size] * cell,
                        )
                    };
                    *cell =
                        peeping(2, *cell) * *cell + peeping(0, *cell) * self.gate(1, sum(unit, 3));
                    peeping(1, *cell) * self.activations[2](*cell)
                };
                state.cell.iter_mut().enumerate().map(next).collect()
            }
        };
        Ok(())
    }
}
