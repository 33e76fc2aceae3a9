//! Typed tensors in host memory, and the .npy and .npz files that hold them.
