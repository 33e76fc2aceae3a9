//! Device traits, targets and the device manager for Graphcore IPUs.
