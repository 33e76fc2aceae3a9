//! Static offsets for buffers, and pipeline stages for IPUs.
