//! Decides from the engine options whether a profile is wanted, and where it belongs.

use std::path::{Path, PathBuf};

use crate::{CacheError, EngineOptions, Entry, OptionsError, Profile, files};

/// Moves profiles between one engine's report folder and cache entries.
///
/// When the options ask for no profile, every method does nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProfileCacher {
    report: Option<ReportDir>,
    wants_execution_profile: bool,
}

/// Kept in two parts because the user's folder may be a link, and the engine's may not.
#[derive(Clone, Debug, PartialEq, Eq)]
struct ReportDir {
    directory: PathBuf,
    engine: PathBuf,
}

impl ProfileCacher {
    /// Reads the `autoReport` options.
    ///
    /// A profile is wanted if `autoReport.outputGraphProfile` or
    /// `autoReport.outputExecutionProfile` is `true`; each defaults to `autoReport.all`. The report
    /// folder is `autoReport.directory` (by default the working directory), and within it
    /// `engine_name` unless that is empty.
    pub fn new(options: &EngineOptions, engine_name: &str) -> Result<Self, OptionsError> {
        let all = options.switch("autoReport.all")?.unwrap_or(false);
        let wants = |option| options.switch(option).map(|value| value.unwrap_or(all));
        let wants_graph_profile = wants("autoReport.outputGraphProfile")?;
        let wants_execution_profile = wants("autoReport.outputExecutionProfile")?;
        let report = (wants_graph_profile || wants_execution_profile)
            .then(|| ReportDir::new(options, engine_name))
            .transpose()?;
        Ok(Self {
            report,
            wants_execution_profile,
        })
    }

    /// Whether the options ask for any profile.
    pub fn wants_profile(&self) -> bool {
        self.report.is_some()
    }

    /// Whether the options ask for an execution profile, for which Poplar instruments the program.
    pub fn wants_execution_profile(&self) -> bool {
        self.wants_execution_profile
    }

    /// The engine's report folder, if a profile is wanted.
    pub fn report_dir(&self) -> Option<PathBuf> {
        let ReportDir { directory, engine } = self.report.as_ref()?;
        Some(directory.iter().chain(engine).collect())
    }

    /// Creates the report folder for a compiler to write in, if a profile is wanted.
    pub fn create_report_dir(&self) -> Result<Option<PathBuf>, CacheError> {
        let create = |report: &ReportDir| files::create_folder(&report.directory, &report.engine);
        self.report.as_ref().map(create).transpose()
    }

    /// False if a profile is wanted and the entry has none. The caller should then make one and
    /// store the entry again.
    pub fn is_satisfied_by(&self, entry: &Entry) -> bool {
        !self.wants_profile() || entry.profile().is_some()
    }

    /// Reads the profile that a compilation wrote, if one is wanted. See [`Profile::collect`].
    pub fn collect(&self) -> Result<Option<Profile>, CacheError> {
        let collect = |report: &ReportDir| {
            let report_dir = files::join_without_links(&report.directory, &report.engine)?;
            Profile::collect(report_dir)
        };
        self.report.as_ref().map(collect).transpose()
    }

    /// Writes the entry's profile to the report folder, if it has one and one is wanted. See
    /// [`Profile::restore`].
    pub fn restore(&self, entry: &Entry) -> Result<(), CacheError> {
        if let Some(profile) = entry.profile()
            && let Some(report_dir) = self.create_report_dir()?
        {
            profile.restore(report_dir)?;
        }
        Ok(())
    }
}

impl ReportDir {
    fn new(options: &EngineOptions, engine_name: &str) -> Result<Self, OptionsError> {
        if !files::stays_inside(Path::new(engine_name)) {
            return Err(OptionsError::UnsafeEngineName {
                name: engine_name.to_owned(),
            });
        }
        let directory = options.get("autoReport.directory");
        let directory = Path::new(directory.filter(|dir| !dir.is_empty()).unwrap_or("."));
        Ok(Self {
            // Fixed now, so that a later change of working directory does not move the reports.
            directory: std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned()),
            engine: engine_name.into(),
        })
    }
}
