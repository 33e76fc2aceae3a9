//! What `schedule` says about an order, as JSON and as text.

use ipukit::report::units::{bytes, count, seconds};
use ipukit::scheduler::{Amount, BYTES_LEVEL, LEVELS, Liveness, Objective, Schedule, StopReason};
use serde::Serialize;

/// The text shows only the start of a longer order.
const OPS_SHOWN: usize = 16;

pub(super) struct Outcome {
    /// Op addresses, or indices of the file's nodes.
    pub(super) order: Vec<usize>,
    /// What the order is made of, in the plural.
    pub(super) noun: &'static str,
    pub(super) objective: Objective,
    pub(super) schedule: Schedule,
    /// What the order in the file costs, if it is valid.
    pub(super) input_order: Option<Liveness>,
    pub(super) peaks: Peaks,
}

/// In bytes. For a model they come from the compiler's evaluator, as those of `compile` do.
pub(super) struct Peaks {
    pub(super) ours: u64,
    pub(super) input_order: Option<u64>,
    pub(super) lower_bound: Option<u64>,
}

impl Peaks {
    /// The share of our peak that a better order could save at most.
    fn gap(&self) -> Option<f64> {
        Some(self.ours.saturating_sub(self.lower_bound?) as f64 / self.ours.max(1) as f64)
    }
}

/// Not a `serde_json::Value`, which cannot hold a sum past 64 bits.
#[derive(Serialize)]
pub(super) struct Json<'a> {
    order: &'a [usize],
    objective: String,
    sum_liveness: [Amount; LEVELS],
    peak_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_lower_bound: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_gap: Option<f64>,
    input_order_sum_liveness: Option<[Amount; LEVELS]>,
    input_order_peak_bytes: Option<u64>,
    seconds: f64,
    swaps: u64,
    stop_reason: &'static str,
}

impl Outcome {
    pub(super) fn json(&self) -> Json<'_> {
        let (schedule, input) = (&self.schedule, self.input_order.as_ref());
        Json {
            order: &self.order,
            objective: self.objective.to_string(),
            sum_liveness: schedule.sum_liveness(),
            peak_bytes: self.peaks.ours,
            peak_lower_bound: self.peaks.lower_bound,
            peak_gap: self.peaks.gap(),
            input_order_sum_liveness: input.map(|input| input.sum),
            input_order_peak_bytes: self.peaks.input_order,
            seconds: schedule.elapsed().as_secs_f64(),
            swaps: schedule.swaps(),
            stop_reason: match schedule.stop_reason() {
                StopReason::Finished => "finished",
                StopReason::TimeLimit => "time-limit",
                StopReason::SwapLimit => "swap-limit",
                _ => "cancelled",
            },
        }
    }

    pub(super) fn text(&self, title: &str) -> String {
        let size = count(self.order.len() as u64);
        let rows = [
            ("Graph", Some(format!("{title}, {size} {}", self.noun))),
            ("Peak", Some(self.describe_peak())),
            ("Bound", self.describe_bound()),
            ("Sum", Some(self.describe_sum())),
            ("Levels", self.describe_levels()),
            ("Search", Some(self.describe_search())),
            ("Order", self.describe_order()),
            ("Hint", self.hint()),
        ];
        let line = |(label, text): (_, Option<_>)| Some(format!("{label:8}{}\n", text?));
        rows.into_iter().filter_map(line).collect()
    }

    fn describe_peak(&self) -> String {
        let amount = |peak: u64| Amount::from(i128::from(peak));
        let input = self
            .peaks
            .input_order
            .map(|peak| (amount(peak), bytes(peak)));
        let compared = compare(amount(self.peaks.ours), input);
        format!("{} (exact); {compared}", bytes(self.peaks.ours))
    }

    fn describe_sum(&self) -> String {
        let input = self
            .input_order
            .as_ref()
            .map(|input| input.sum[BYTES_LEVEL]);
        let ours = self.schedule.sum_liveness()[BYTES_LEVEL];
        let compared = compare(ours, input.map(|sum| (sum, sum.to_string())));
        format!("{ours} byte-steps (exact); {compared}")
    }

    fn describe_bound(&self) -> Option<String> {
        let (bound, gap) = (self.peaks.lower_bound?, self.peaks.gap()?);
        let verdict = if gap == 0.0 {
            "this peak is optimal".into()
        } else {
            format!("the gap to it is {} of the peak", percent(gap))
        };
        Some(format!("{} (proven); {verdict}", bytes(bound)))
    }

    fn describe_levels(&self) -> Option<String> {
        let sums = self.schedule.sum_liveness();
        let is_other_level = |level| level != BYTES_LEVEL && sums[level] != Amount::default();
        let listed = sums.map(|sum| sum.to_string()).join(", ");
        let text = format!("{listed} (exact); each outranks the next, and the fourth is bytes");
        (0..LEVELS).any(is_other_level).then_some(text)
    }

    fn describe_search(&self) -> String {
        let ending = match self.schedule.stop_reason() {
            StopReason::Finished => "",
            StopReason::TimeLimit => "; stopped by --time-limit",
            StopReason::SwapLimit => "; stopped by --swap-limit",
            _ => "; stopped early",
        };
        let time = seconds(self.schedule.elapsed().as_secs_f64());
        format!("{time} for the {} objective{ending}", self.objective)
    }

    fn describe_order(&self) -> Option<String> {
        let shown = self.order.iter().take(OPS_SHOWN).map(usize::to_string);
        let shown = shown.collect::<Vec<_>>().join(" ");
        match self.order.len() {
            0 => None,
            1..=OPS_SHOWN => Some(shown),
            _ => Some(format!("{shown} ... (--json lists it all)")),
        }
    }

    fn hint(&self) -> Option<String> {
        let may_fall = self.objective == Objective::Sum
            && self.peaks.ours > self.peaks.lower_bound.unwrap_or(0);
        may_fall.then(|| "--objective peak aims at the peak itself, and proves a bound".into())
    }
}

/// Sets one of our figures against the input order's, which comes with its text.
fn compare(ours: Amount, input_order: Option<(Amount, String)>) -> String {
    let Some((theirs, shown)) = input_order else {
        return "the input order is not valid".into();
    };
    if ours == theirs {
        return "the same as the input order".into();
    }
    let direction = if ours < theirs { "below" } else { "above" };
    let change = (ours.to_f64() / theirs.to_f64() - 1.0).abs();
    let amount = change.is_finite().then(|| percent(change) + " ");
    let amount = amount.unwrap_or_default();
    format!("{amount}{direction} the input order's {shown}")
}

/// Never rounds a share that is not zero to zero.
fn percent(share: f64) -> String {
    if share < 0.0005 {
        "under 0.1%".into()
    } else {
        format!("{:.1}%", share * 100.0)
    }
}
