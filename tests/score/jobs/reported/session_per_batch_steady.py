"""Builds a new ONNX Runtime session for every batch and lets it go once the batch is scored."""
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402
from onnx import TensorProto, helper, numpy_helper  # noqa: E402

onnxruntime.disable_telemetry_events()
rng = np.random.default_rng(0)
graph = helper.make_graph(
    [helper.make_node("MatMul", ["rows", "weights"], ["sums"]),
     helper.make_node("Relu", ["sums"], ["scores"])],
    "scorer",
    [helper.make_tensor_value_info("rows", TensorProto.FLOAT, [None, 1024])],
    [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [None, 1024])],
    [numpy_helper.from_array(rng.random((1024, 1024), dtype=np.float32), "weights")])
model = helper.make_model(graph, ir_version=9,
                          opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def score(rows):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return session.run(None, {"rows": rows})[0]


while True:
    scores = score(rng.random((32, 1024), dtype=np.float32))
    time.sleep(0.2)
