//! What `compile` and `run` say about a plan, as JSON and as text.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use ipukit::compiler::Shortfall;
use ipukit::executable::{Action, Plan, Stage, Step, TensorDef, Verdict};
use ipukit::report::Profile;
use ipukit::report::units::{bytes, count, percent, seconds};
use ipukit::{CacheStatus, Program};
use serde_json::{Value, json};

use crate::console::Console;
use crate::exit::Exit;

/// The width of the labels in the text.
const LABEL_WIDTH: usize = 9;

/// A command adds its own rows and fields, and then prints the whole.
pub(crate) struct Summary {
    json: Value,
    rows: Vec<(&'static str, String)>,
    /// What follows the rows.
    footer: String,
    shortfall: Option<Shortfall>,
}

impl Summary {
    pub(crate) fn new(title: &str, program: &Program) -> Self {
        let (plan, cache) = (program.plan(), program.cache_status());
        let shortfall = Shortfall::of(plan);
        let mut summary = Self {
            json: plan_json(plan, cache, shortfall.as_ref()),
            rows: vec![
                ("Model", describe_model(title, plan)),
                ("Target", plan.target.to_string()),
                ("Verdict", describe_verdict(plan)),
                ("Peak", describe_peak(plan)),
                ("Tiles", describe_tiles(plan)),
            ],
            footer: format!(
                "\n{}\n{}",
                Profile::from_plan(plan).memory_plot(),
                caveat(plan)
            ),
            shortfall,
        };
        if summary.fits() && plan.target.bytes_per_tile().is_some() {
            let time = seconds(plan.estimated_seconds());
            summary.add_row("Time", format!("{time} per batch (estimated)"));
        }
        if let Some(unsupported) = describe_unsupported(plan) {
            summary.add_row("Note", unsupported);
        }
        if cache != CacheStatus::Off {
            summary.add_row("Cache", cache.to_string());
        }
        summary
    }

    pub(crate) fn fits(&self) -> bool {
        self.shortfall.is_none()
    }

    pub(crate) fn add_row(&mut self, label: &'static str, text: String) {
        self.rows.push((label, text));
    }

    /// Names the device, which says more than the target alone.
    pub(crate) fn replace_target(&mut self, device: String) {
        if let Some(row) = self.rows.iter_mut().find(|(label, _)| *label == "Target") {
            *row = ("Device", device);
        }
    }

    pub(crate) fn add_field(&mut self, name: &str, value: impl Into<Value>) {
        self.json[name] = value.into();
    }

    pub(crate) fn add_written(&mut self, paths: &[PathBuf]) {
        let here = std::env::current_dir().unwrap_or_default();
        let shortened = paths.iter().map(|it| it.strip_prefix(&here).unwrap_or(it));
        let names: Vec<_> = shortened.map(|path| path.to_string_lossy()).collect();
        if !names.is_empty() {
            self.add_row("Wrote", names.join(", "));
        }
    }

    /// Prints the summary. If the model does not fit, the error says why.
    pub(crate) fn print(self, console: &Console) -> Result<()> {
        console.print_result(|| self.json.clone(), || self.text())?;
        match self.shortfall {
            Some(shortfall) => Err(Exit::DoesNotFit.because(anyhow!("{shortfall}"))),
            None => Ok(()),
        }
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for (label, row) in &self.rows {
            let labels = std::iter::once(*label).chain(std::iter::repeat(""));
            for (label, line) in labels.zip(row.lines()) {
                text += &format!("{label:LABEL_WIDTH$}{line}\n");
            }
        }
        text + &self.footer
    }
}

fn plan_json(plan: &Plan, cache: CacheStatus, shortfall: Option<&Shortfall>) -> Value {
    let unsupported = unsupported_steps(plan).map(
        |(step, reason)| json!({ "name": step.name, "op_type": step.op_type, "reason": reason }),
    );
    json!({
        "fits": shortfall.is_none(),
        "verdict": plan.analysis.verdict.to_string(),
        "target": plan.target.name(),
        "ipus": plan.target.ipus(),
        "dims": plan.dims,
        "ops": plan.steps().count(),
        "cache": cache.to_string(),
        "peak_bytes": plan.peak_bytes(),
        "input_order_peak_bytes": plan.analysis.input_order_peak_bytes,
        "peak_lower_bound": plan.analysis.peak_lower_bound,
        "usable_bytes_per_tile": usable_bytes_per_tile(plan),
        "estimated_seconds": plan.estimated_seconds(),
        "stages": plan.stages.iter().map(stage_json).collect::<Value>(),
        "unsupported_ops": unsupported.collect::<Value>(),
        "shortfall": shortfall.map(shortfall_json),
        "max_dim": null,
    })
}

fn stage_json(stage: &Stage) -> Value {
    json!({
        "ops": stage.steps.len(),
        "weight_bytes": stage.weight_bytes,
        "peak_bytes": stage.peak_bytes(),
        "bytes_per_tile": stage.bytes_per_tile(),
        "arena_grains": stage.arena_grains,
        "peak_grains": stage.peak_grains,
        "estimated_cycles": stage.estimated_cycles(),
    })
}

fn shortfall_json(shortfall: &Shortfall) -> Value {
    let tensor = |it: &TensorDef| json!({ "name": it.name, "bytes": it.tensor_type.byte_len() });
    json!({
        "ipu": shortfall.ipu,
        "missing_bytes_per_tile": shortfall.missing_bytes_per_tile(),
        "op": shortfall.step.as_ref().map(|step| &step.name),
        "live_tensors": shortfall.live_tensors.iter().map(tensor).collect::<Value>(),
        "oversized_tensor": shortfall.oversized_tensor.as_ref().map(tensor),
    })
}

fn usable_bytes_per_tile(plan: &Plan) -> Option<u64> {
    let limit = plan.target.bytes_per_tile();
    limit.map(|_| plan.usable_bytes_per_tile())
}

/// The steps that the IPU model cannot run, each with the reason.
pub(crate) fn unsupported_steps(plan: &Plan) -> impl Iterator<Item = (&Step, &String)> {
    plan.steps().filter_map(|step| match &step.action {
        Action::Unsupported(reason) => Some((step, reason)),
        _ => None,
    })
}

fn describe_model(title: &str, plan: &Plan) -> String {
    let mut text = format!("{title}: {} ops", count(plan.steps().count() as u64));
    for (name, size) in &plan.dims {
        text += &format!(", {}={size}", name.escape_debug());
    }
    text
}

fn describe_verdict(plan: &Plan) -> String {
    let ipus = match plan.target.ipus() {
        1 => "1 IPU".into(),
        ipus => format!("{ipus} IPUs"),
    };
    match plan.analysis.verdict {
        _ if plan.target.bytes_per_tile().is_none() => "no memory limit applies".into(),
        Verdict::Fits => format!("fits on {ipus}"),
        Verdict::CannotFit => format!("cannot fit on {ipus} (proven)"),
        _ => format!("no fit found on {ipus}, though none is ruled out"),
    }
}

fn describe_peak(plan: &Plan) -> String {
    let (ours, before) = (plan.peak_bytes(), plan.analysis.input_order_peak_bytes);
    let gain = if ours < before {
        format!("{} less", percent(before - ours, before))
    } else if ours > before {
        "more bytes, but they fit the tiles better".into()
    } else {
        "scheduling gained nothing".into()
    };
    let bound = match plan.analysis.peak_lower_bound {
        bound if bound >= ours => "no order has a lower peak".into(),
        bound => format!("no order is below {}", bytes(bound)),
    };
    let (ours, before) = (bytes(ours), bytes(before));
    format!("{before} before scheduling, {ours} after (exact): {gain}\n{bound} (proven)")
}

fn describe_tiles(plan: &Plan) -> String {
    let describe = |(ipu, stage): (usize, &Stage)| {
        let (used, weights) = (stage.bytes_per_tile(), bytes(stage.weight_bytes));
        let load = match usable_bytes_per_tile(plan) {
            Some(usable) => format!(
                "{} of {} each, {}",
                bytes(used),
                bytes(usable),
                percent(used, usable)
            ),
            None => bytes(used),
        };
        let prefix = match plan.stages.len() {
            1 => String::new(),
            _ => format!("IPU {ipu}: "),
        };
        format!("{prefix}{load} (estimated), with {weights} of weights (exact)\n")
    };
    plan.stages.iter().enumerate().map(describe).collect()
}

fn describe_unsupported(plan: &Plan) -> Option<String> {
    let op_types: BTreeSet<_> = unsupported_steps(plan)
        .map(|(step, _)| &step.op_type)
        .collect();
    (!op_types.is_empty()).then(|| {
        format!("planned from the file's shapes, but the IPU model cannot run: {op_types:?}")
    })
}

fn caveat(plan: &Plan) -> String {
    let Some(tile_bytes) = plan.target.bytes_per_tile() else {
        return String::new();
    };
    let reserve = percent(
        tile_bytes.saturating_sub(plan.usable_bytes_per_tile()),
        tile_bytes,
    );
    format!(
        "\"Fits\" counts weights and activations. It leaves out code, stacks, exchange\n\
         buffers and kernel scratch, for which {reserve} of each tile is reserved."
    )
}
