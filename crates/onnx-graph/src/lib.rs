//! Reads and writes ONNX models, infers their shapes and runs them one node at a time.
