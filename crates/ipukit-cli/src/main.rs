//! The ipukit command: will this ONNX model fit on an IPU, and in what order.

fn main() {}
