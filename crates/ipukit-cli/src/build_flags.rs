//! The flags that `run` and `compile` share, and the session and files that follow from them.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;
use ipukit::cache::{Cache, EngineOptions, ProfileCacher};
use ipukit::executable::Verdict;
use ipukit::report::Profile;
use ipukit::{CompileOptions, DeviceChoice, IpuCount, Program, Reserve, Session, Shapes};

use crate::Context;
use crate::advice::advise;
use crate::device_flags::{TargetFlags, device_error};
use crate::exit::Exit;

const DEFAULT_PROFILE_NAME: &str = "profile.txt";

#[derive(Args)]
#[command(next_help_heading = "Build")]
pub(crate) struct BuildFlags {
    #[command(flatten)]
    pub(crate) target: TargetFlags,

    /// Split the model over N IPUs, a power of two, or the fewest that fit [default: 1]
    #[arg(long, value_name = "N|auto")]
    ipus: Option<IpuCount>,

    /// The share of each tile kept for code, stacks and exchange buffers
    #[arg(long, value_name = "PERCENT", default_value_t)]
    reserve: Reserve,

    #[command(flatten)]
    pub(crate) dims: DimFlags,

    /// The executable's file is PREFIX.poplar
    #[arg(long, value_name = "PREFIX")]
    exe_name: Option<OsString>,

    /// Save the executable
    #[arg(long, requires = "exe_name")]
    save_exe: bool,

    /// Cache executables and their profiles in this folder
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// Write profile.pop, debug.cbor and a text summary
    #[arg(long, help_heading = "Output")]
    profile: bool,

    /// The file for that summary [default: profile.txt]
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    profile_name: Option<PathBuf>,

    /// Write the memory report as one HTML page
    #[arg(long, value_name = "FILE.html", help_heading = "Output")]
    report: Option<PathBuf>,
}

impl BuildFlags {
    /// Fails if no such device exists, so that this is reported before any file is judged.
    pub(crate) fn options(&self, device: &DeviceChoice) -> Result<CompileOptions> {
        let found = device.find(self.ipus.and_then(IpuCount::fixed));
        let device_ipus = IpuCount::Exactly(found.map_err(device_error)?.target().ipus());
        Ok(CompileOptions::default()
            .with_ipus(self.ipus.unwrap_or(device_ipus))
            .with_reserve(self.reserve))
    }

    fn engine_options(&self) -> Result<EngineOptions> {
        let mut engine_options = EngineOptions::new();
        if self.wants_profile() {
            engine_options.set("autoReport.all", "true");
        }
        let overrides = EngineOptions::from_env().map_err(|error| Exit::Usage.because(error))?;
        Ok(engine_options.overridden_by(&overrides))
    }

    pub(crate) fn session(&self, device: &DeviceChoice, context: &Context) -> Result<Session> {
        Ok(Session::new(device.clone())
            .with_options(self.options(device)?)
            .with_cache(Cache::from_env(self.cache_dir.as_deref()))
            .with_engine_options(self.engine_options()?)
            .with_write_gate(context.writes.clone()))
    }

    pub(crate) fn executable_path(&self) -> Option<PathBuf> {
        let mut name = self.exe_name.clone()?;
        name.push(".poplar");
        Some(name.into())
    }

    /// Writes the files that these flags ask for, and returns their paths. Reports are written
    /// for a model that does not fit as well, since they show why.
    pub(crate) fn write_files(
        &self,
        program: &mut Program,
        title: &str,
        context: &Context,
    ) -> Result<Vec<PathBuf>> {
        // The session has written this one already.
        let report_dir = ProfileCacher::new(&self.engine_options()?, "")?.report_dir();
        let profile_pop = report_dir.map(|folder| folder.join("profile.pop"));
        let mut written = Vec::from_iter(profile_pop.filter(|path| path.is_file()));
        if self.wants_profile() || self.report.is_some() {
            let mut plan = program.plan().clone();
            plan.name = title.into();
            let profile = Profile::from_plan(&plan);
            if self.wants_profile() {
                let path = self.profile_name.clone();
                let path = path.unwrap_or_else(|| DEFAULT_PROFILE_NAME.into());
                context.write_file(&path, profile.summary())?;
                written.push(path);
            }
            if let Some(path) = &self.report {
                context.write_file(path, profile.html())?;
                written.push(path.clone());
            }
        }
        let fits = program.plan().analysis.verdict == Verdict::Fits;
        if let Some(path) = self.executable_path().filter(|_| self.save_exe && fits) {
            let executable = program.executable().map_err(advise)?;
            context.writes.pass(|| executable.save(&path))?;
            written.push(path);
        }
        Ok(written)
    }

    fn wants_profile(&self) -> bool {
        self.profile || self.profile_name.is_some()
    }
}

#[derive(Args)]
pub(crate) struct DimFlags {
    /// Fix a named dimension of the model; repeat the flag, or separate with commas
    #[arg(long, value_name = "NAME=N", value_parser = parse_dim, value_delimiter = ',')]
    dim: Vec<(String, usize)>,
}

impl DimFlags {
    pub(crate) fn apply_to(&self, mut shapes: Shapes) -> Result<Shapes> {
        for (name, size) in &self.dim {
            match shapes.dims.insert(name.clone(), *size) {
                Some(other) if other != *size => {
                    let error =
                        anyhow!("--dim gives {name:?} as both {other} and {size}; keep one");
                    return Err(Exit::Usage.because(error));
                }
                _ => {}
            }
        }
        Ok(shapes)
    }
}

fn parse_dim(text: &str) -> Result<(String, usize), &'static str> {
    let (name, size) = text
        .rsplit_once('=')
        .ok_or("write it as NAME=N, such as batch=8")?;
    let size = size.trim().parse();
    Ok((
        name.trim().into(),
        size.map_err(|_| "the size must be a whole number")?,
    ))
}
