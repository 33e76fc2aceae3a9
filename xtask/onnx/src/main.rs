//! The development tasks that need the whole ONNX pipeline.

fn main() {}
