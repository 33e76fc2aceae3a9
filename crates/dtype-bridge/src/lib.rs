//! Tensor element types across ONNX, PopART, Poplar and NumPy, with fast FP8, f16 and bf16 conversion.
