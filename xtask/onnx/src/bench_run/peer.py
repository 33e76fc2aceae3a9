"""Times onnxruntime on one thread: for each line of standard input, prints one run's seconds."""

import sys
import time

import numpy as np
import onnxruntime


def main(model: str, inputs_file: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs = dict(np.load(inputs_file))
    for _ in sys.stdin:
        start = time.perf_counter()
        session.run(None, inputs)
        print(time.perf_counter() - start, flush=True)


main(*sys.argv[1:])
