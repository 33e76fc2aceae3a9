//! A compiled ipukit program and its file format.
