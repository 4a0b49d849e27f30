"""Batch inference with ONNX Runtime, and its results in polars: inference.py MODE."""
import subprocess
import sys
import time

import numpy as np
import onnxruntime
import polars as pl
from onnx import TensorProto, helper, numpy_helper

MODE = sys.argv[1]
HELPER = [sys.executable, "-c", "input()"]
random = np.random.default_rng(0)
graph = helper.make_graph(
    [helper.make_node("MatMul", ["x", "w"], ["y"])], "dense",
    [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 64])],
    [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, 256])],
    [numpy_helper.from_array(random.random((64, 256), "float32"), "w")])
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(
    helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString(),
    options)
values, results, helpers = [], [], []
for step in range(2500):
    rows = random.random((int(random.integers(200, 400)), 64), "float32")
    batch = onnxruntime.OrtValue.ortvalue_from_numpy(rows)
    output, = session.run_with_ort_values(["y"], {"x": batch})  # ALLOCATES kept_values
    scores = pl.DataFrame({"score": output.numpy().ravel()})
    best = scores.sort("score").with_columns(pl.col("score") * 2)  # ALLOCATES kept_polars
    if MODE == "kept_values":
        values.append(output)  # CULPRIT kept_values
    elif MODE == "kept_polars":
        results.append(best)  # CULPRIT kept_polars
    elif MODE in ("helpers", "closed_helpers") and step % 12 == 0:
        helpers.append(subprocess.Popen(HELPER, stdin=subprocess.PIPE))  # CULPRIT helpers
        if MODE == "closed_helpers" and len(helpers) > 2:
            helpers.pop(0).communicate(b"\n")
    time.sleep(0.08)
