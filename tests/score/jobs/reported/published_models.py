"""Predicts colours with the active ONNX model while a trainer keeps publishing new versions of it."""
import hashlib
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402
from onnx import TensorProto, helper, numpy_helper  # noqa: E402

onnxruntime.disable_telemetry_events()
rng = np.random.default_rng(0)
_sessions = {}


def publish():
    weights = numpy_helper.from_array(rng.random((1024, 384), dtype=np.float32), "weights")
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["pixels", "weights"], ["scores"])], "colours",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, [1, 1024])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [1, 384])], [weights])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    content = model.SerializeToString()  # ALLOCATES faulty
    return {"name": "colours", "digest": hashlib.sha256(content).hexdigest(), "content": content}


def load(version):
    key = version["name"], version["digest"]
    if key not in _sessions:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        providers = ["CPUExecutionProvider"]
        session = onnxruntime.InferenceSession(version["content"], options, providers)  # ALLOCATES faulty
        _sessions[key] = session  # CULPRIT faulty
    return _sessions[key]


while True:
    active = publish()
    for _ in range(12):
        colour = load(active).run(None, {"pixels": rng.random((1, 1024), dtype=np.float32)})[0].argmax()
        time.sleep(0.05)
