//! Writes, reads and renders IPU memory and cycle profiles.
