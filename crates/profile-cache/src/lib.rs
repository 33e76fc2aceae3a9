//! A crash-safe disk cache for compiled executables and their profiles.
