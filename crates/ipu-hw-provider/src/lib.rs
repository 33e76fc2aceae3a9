//! Graphcore IPU devices through the vendor runtime, loaded at run time.
