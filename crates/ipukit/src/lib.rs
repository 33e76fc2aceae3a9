//! Compiles ONNX models for Graphcore IPUs with the least on-chip memory, and runs them.
