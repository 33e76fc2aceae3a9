//! Exit codes. Scripts depend on these numbers.

use std::process::ExitCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    DoesNotFit = 3,
    NoDevice = 4,
    /// What shells report for Ctrl-C.
    Interrupted = 130,
}

impl Exit {
    /// Wraps `error` so that the process ends with this code.
    pub(crate) fn because(self, error: impl Into<anyhow::Error>) -> anyhow::Error {
        anyhow::Error::new(WithExit {
            exit: self,
            error: error.into(),
        })
    }

    /// The code given to [`Exit::because`], or else [`Exit::Failed`].
    pub(crate) fn for_error(error: &anyhow::Error) -> Self {
        let chosen = error.downcast_ref::<WithExit>();
        chosen.map_or(Self::Failed, |chosen| chosen.exit)
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Debug)]
struct WithExit {
    exit: Exit,
    error: anyhow::Error,
}

impl std::fmt::Display for WithExit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for WithExit {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}
