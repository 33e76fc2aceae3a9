//! Compiles an ONNX model into a memory plan and an executable for an IPU target.
