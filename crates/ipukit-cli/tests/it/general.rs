//! What all commands share.

use std::process::Stdio;

use crate::sandbox::Sandbox;

#[test]
fn completions_name_the_flags() {
    let printed = Sandbox::new().run("completions BASH", 0);
    printed.assert_stdout_has(&["--json", "complete -F"]);
}

#[test]
fn an_unknown_command_is_a_usage_error() {
    let printed = Sandbox::new().run("completion bash", 2);
    printed.assert_stderr_has(&["completions"]);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("completions bash");
    let output = command
        .stdout(writer)
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    assert!(output.status.success());
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
}
