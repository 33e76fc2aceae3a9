//! Chooses the order, the number of IPUs and the stages, and says whether the result fits.

use device_core::Target;
use ipu_executable::{Analysis, Stage, Step, Verdict};

use crate::dataflow::{Access, Dataflow, Unit};
use crate::liveness::Liveness;
use crate::ordering::Orders;
use crate::staging::{Staging, most_used_grains};
use crate::{CompileError, IpuCount};

/// The best use of the IPUs that was found.
pub(crate) struct Layout {
    pub(crate) ipus: u32,
    pub(crate) stages: Vec<Stage>,
    pub(crate) analysis: Analysis,
}

pub(crate) struct Planner<'a> {
    pub(crate) dataflow: &'a Dataflow,
    /// In the model's own order.
    pub(crate) steps: &'a [Step],
    pub(crate) chip: &'a Target,
    pub(crate) usable_grains: u64,
}

impl Planner<'_> {
    pub(crate) fn plan(&self, count: IpuCount) -> Result<Layout, CompileError> {
        let orders = Orders::search(self.dataflow, Unit::grain_of(self.chip))?;
        let _span = tracing::info_span!("place").entered();
        let stagings: Vec<Staging<'_>> = (orders.candidates.iter())
            .map(|order| {
                Staging::new(
                    self.dataflow,
                    self.steps,
                    order,
                    self.chip,
                    self.usable_grains,
                )
            })
            .collect();
        let (mut ipus, most_ipus) = match count {
            IpuCount::Exactly(ipus) => (ipus, ipus),
            IpuCount::Auto => auto_range(&stagings)?,
        };
        let stages = loop {
            let stages = self.best_stages(&stagings, ipus)?;
            if self.fits(&stages) || ipus >= most_ipus {
                break stages;
            }
            ipus *= 2;
        };

        let input_order = Liveness::of(self.dataflow, self.dataflow.input_order());
        let mut analysis = Analysis::default();
        analysis.input_order_peak_bytes = input_order.peak(Unit::BYTE);
        analysis.input_order_live_bytes = input_order.live(Unit::BYTE);
        analysis.input_order_live_bytes.truncate(self.steps.len());
        analysis.peak_lower_bound = orders.peak_bytes_bound;
        analysis.verdict = if self.fits(&stages) {
            Verdict::Fits
        } else if self.rules_out(ipus, orders.peak_grains_bound) {
            Verdict::CannotFit
        } else {
            Verdict::NoFitFound
        };
        Ok(Layout {
            ipus,
            stages,
            analysis,
        })
    }

    /// The stages of the first order that fits, or else of the one that comes closest.
    ///
    /// An order with a higher peak can still win, since it may split or pack better.
    fn best_stages(&self, stagings: &[Staging<'_>], ipus: u32) -> Result<Vec<Stage>, CompileError> {
        let mut misses = Vec::new();
        for staging in stagings {
            let stages = staging.stages(ipus as usize)?;
            if self.fits(&stages) {
                return Ok(stages);
            }
            misses.push(stages);
        }
        let closest = misses.into_iter().min_by_key(|it| most_used_grains(it));
        Ok(closest.expect("there is at least one order"))
    }

    fn fits(&self, stages: &[Stage]) -> bool {
        most_used_grains(stages) <= self.usable_grains
    }

    /// Whether it is proven that no order, split or placement fits `ipus` IPUs.
    fn rules_out(&self, ipus: u32, peak_grains_bound: u64) -> bool {
        let (dataflow, grain) = (self.dataflow, Unit::grain_of(self.chip));
        // Every weight is on some IPU, and the IPU that runs the peak step holds the whole peak.
        let weights = dataflow.weights_of(&dataflow.input_order(), true);
        let least_total = dataflow.total_size(&weights, grain) + peak_grains_bound;
        let needs_alone = |step: &Access| {
            let parts = [&step.weights[..], &step.reads[..], step.sure_allocations()];
            (parts.iter().map(|part| dataflow.total_size(part, grain))).sum::<u64>()
        };
        let least_on_one =
            (dataflow.steps.iter().map(needs_alone)).fold(peak_grains_bound, u64::max);
        least_on_one.max(least_total.div_ceil(ipus.into())) > self.usable_grains
    }
}

/// The first and last count to try. When no count can help, that is one IPU and no more.
fn auto_range(stagings: &[Staging<'_>]) -> Result<(u32, u32), CompileError> {
    let mut counts = Vec::new();
    for staging in stagings {
        counts.extend(staging.fewest_ipus()?);
    }
    let most = IpuCount::MOST_AUTO;
    Ok(match counts.into_iter().min() {
        Some(fewest) => ((fewest.min(most as usize) as u32).next_power_of_two(), most),
        None => (1, 1),
    })
}
