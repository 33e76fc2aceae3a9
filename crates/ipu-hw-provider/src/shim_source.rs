//! The shim's source code, for building it where there is no checkout of this crate.

/// The compiler command, to run in the folder that holds [`FILES`] with the SDK enabled.
pub const BUILD_COMMAND: &str = include_str!("../shim/build-command.txt").trim_ascii_end();

macro_rules! files {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../shim/", $name)))),*]
    };
}

/// The name and the text of each file.
pub const FILES: &[(&str, &str)] = files![
    "build-command.txt",
    "ipukit_shim.cpp",
    "ipukit_shim.h",
    "poplar_calls.hpp"
];
