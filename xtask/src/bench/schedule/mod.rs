//! The scheduler's quality, speed and scaling, against recorded results and a live peer.

mod compare;
mod families;
mod peer;
mod reference;
mod scaling;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use compare::Subject;
use families::Family;
use peer::Peer;

/// The size of the graphs that stand in for a data folder.
const GENERATED_OPS: usize = 1000;

#[derive(Args)]
pub(crate) struct Schedule {
    /// A folder of graph JSON files, with or without a peers.tsv [default: generated graphs]
    data_dir: Option<PathBuf>,
    /// A shell command that is given a graph file, and prints JSON with `order` and `seconds`
    #[arg(long, value_name = "COMMAND")]
    peer: Option<String>,
    /// Use the recorded time instead of the peer where peers.tsv records more than this
    #[arg(long, value_name = "SECONDS", requires = "peer")]
    peer_max_seconds: Option<f64>,
    /// Print only this table
    #[arg(long, ignore_case = true)]
    only: Option<Table>,
    /// Ops in the graphs of the scaling table
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(10..))]
    ops: u32,
    /// Schedule one generated graph and print its figures; the scaling table runs this
    #[arg(long, hide = true, requires = "objective")]
    family: Option<Family>,
    #[arg(long, hide = true)]
    objective: Option<graph_scheduler::Objective>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Table {
    Sum,
    Peak,
    Scaling,
}

impl Schedule {
    pub(crate) fn run(self) -> Result<()> {
        if let Some((family, objective)) = self.family.zip(self.objective) {
            return scaling::measure_here(family, self.ops as usize, objective);
        }
        let wants = |table| self.only.is_none_or(|only| only == table);
        let scratch = tempfile::tempdir()?;
        let folder = self.data_dir.as_deref().unwrap_or(scratch.path());
        if self.data_dir.is_none() {
            for family in Family::value_variants() {
                let json = family.build(GENERATED_OPS).to_json()?;
                std::fs::write(folder.join(format!("{family}.json")), json)?;
            }
        }
        let subjects = Subject::load_all(folder)?;
        ensure!(
            !subjects.is_empty(),
            "{} holds no graph JSON files",
            folder.display()
        );

        let mut verdicts = Verdicts::default();
        if wants(Table::Sum) {
            let peer = self
                .peer
                .map(|command| Peer::new(command, self.peer_max_seconds));
            compare::sum_table(&subjects, peer.as_ref(), &mut verdicts)?;
        }
        if wants(Table::Peak) {
            compare::peak_table(&subjects, &mut verdicts)?;
        }
        if wants(Table::Scaling) {
            scaling::table(self.ops as usize, &mut verdicts)?;
        }
        verdicts.print();
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Target {
    AtMost(f64),
    AtLeast(f64),
}

/// The lines of the closing summary.
#[derive(Default)]
struct Verdicts(Vec<String>);

impl Verdicts {
    /// Judges the worst of `values`, if there are any.
    fn judge(&mut self, measure: &str, values: impl IntoIterator<Item = f64>, target: Target) {
        let values = values.into_iter();
        let (worst, relation, limit) = match target {
            Target::AtMost(limit) => (values.reduce(f64::max), "<=", limit),
            Target::AtLeast(limit) => (values.reduce(f64::min), ">=", limit),
        };
        let Some(worst) = worst else { return };
        let is_met = match target {
            Target::AtMost(_) => worst <= limit,
            Target::AtLeast(_) => worst >= limit,
        };
        let verdict = if is_met { "met" } else { "MISSED" };
        self.0.push(format!(
            "{measure:<62}{worst:>11.4}  {relation} {limit:<7}{verdict}"
        ));
    }

    fn print(&self) {
        println!("{:<62}{:>11}  target", "measure", "result");
        self.0.iter().for_each(|line| println!("{line}"));
    }
}

/// The fastest of up to five runs; a slow run is not repeated.
fn fastest<T>(mut run: impl FnMut() -> Result<(T, Duration)>) -> Result<(T, Duration)> {
    const WORTH_REPEATING: Duration = Duration::from_millis(500);
    let (result, mut least) = run()?;
    for _ in 1..5 {
        if least < WORTH_REPEATING {
            least = least.min(run()?.1);
        }
    }
    Ok((result, least))
}

/// A number for a table, or a dash.
fn cell(value: Option<f64>, decimals: usize) -> String {
    value.map_or_else(|| "-".to_owned(), |value| format!("{value:.decimals$}"))
}
