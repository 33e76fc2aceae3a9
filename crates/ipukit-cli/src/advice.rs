//! Gives a library error its exit code, and names the flag that fixes it.

use anyhow::anyhow;
use ipukit::Error;
use ipukit::compiler::CompileError;
use ipukit::executable::ExecutableError;
use ipukit::onnx::ImportError;

use crate::device_flags::device_error;
use crate::exit::Exit;

pub(crate) fn advise(error: impl Into<Error>) -> anyhow::Error {
    let error = error.into();
    let advice = match &error {
        Error::Compile(CompileError::Import(ImportError::Unresolved { unfixed_dims, .. }))
            if !unfixed_dims.is_empty() =>
        {
            let flag = |name: &str| format!("--dim {}=N", shell_word(name));
            let flags: Vec<_> = unfixed_dims.iter().map(|dim| flag(&dim.name)).collect();
            format!("Add {}", flags.join(" "))
        }
        Error::Executable(ExecutableError::WrongIpuCount { built_for, .. }) => {
            format!("Add --ipus {built_for}")
        }
        Error::Executable(ExecutableError::WrongTarget { .. }) => {
            "Give the --target, --tiles and --ipus that it was built with.".into()
        }
        _ => return with_exit_code(error),
    };
    anyhow!("{error}\n{advice}")
}

fn with_exit_code(error: Error) -> anyhow::Error {
    match error {
        Error::Device(error) => device_error(error),
        Error::Compile(CompileError::DoesNotFit(_)) => Exit::DoesNotFit.because(error),
        Error::Compile(CompileError::Option(_)) | Error::EngineOptions(_) => {
            Exit::Usage.because(error)
        }
        _ => error.into(),
    }
}

/// Quotes a name from a model, so that advice pasted into a shell cannot run anything.
fn shell_word(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.:/+".contains(c);
    if name.chars().all(is_plain) {
        name.into()
    } else {
        format!("'{}'", name.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_in_advice_stays_one_shell_word() {
        assert_eq!(shell_word("batch_size"), "batch_size");
        assert_eq!(shell_word("a $(b) 'c"), r"'a $(b) '\''c'");
    }
}
