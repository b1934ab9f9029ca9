"""A serverless function, in the form that AWS Lambda calls. Ship it with model.onnx beside it, and `onnxruntime`."""

import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it as it loads

import numpy as np
import onnxruntime

onnxruntime.disable_telemetry_events()  # the same, on Windows
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1  # a function is rarely given more, whatever its host has
session = onnxruntime.InferenceSession(Path(__file__).with_name("model.onnx"), options)


def handler(event, context=None):
    """From {"texts": [...]} to each text's labels, with their probabilities."""
    texts = event.get("texts")
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise ValueError('Send {"texts": [...]}, a list of strings.')
    encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
    inputs = {
        "bytes": np.frombuffer(b"".join(encoded), np.uint8),
        "lengths": np.array([len(text) for text in encoded], np.int64),
    }
    classes, probabilities, chosen = session.run(["classes", "probabilities", "chosen"], inputs)
    return [
        [{"label": classes[column], "probability": float(row[column])} for column in np.flatnonzero(answers)]
        for row, answers in zip(probabilities, chosen, strict=True)
    ]
