"""Text classification with Deep Pyramid CNNs. Names are imported on first use, so that predicting starts quickly."""

import logging
import os
import sys
from importlib import import_module
from typing import Any

from dpcnn.errors import DPCNNError, needing_extras

if "onnxruntime" in sys.modules and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
    logging.getLogger("dpcnn").warning(
        "ONNX Runtime was loaded before dpcnn, so it may send usage reports to Microsoft. "
        "To prevent that, import dpcnn first, or set ORT_DISABLE_TELEMETRY=1."
    )
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it as it loads, and otherwise starts an uploader

__all__ = [
    "DPCNNClassifier",
    "DPCNNError",
    "DPCNNRegressor",
    "audit",
    "calibrate",
    "compare",
    "export_onnx",
    "load",
    "pretrain",
    "suggest",
]

_HOMES = {
    "DPCNNClassifier": "estimator",
    "DPCNNRegressor": "estimator",
    "pretrain": "estimator",
    "load": "inference.predictor",
    "export_onnx": "export.standalone.writing",
    "audit": "review.audit",
    "calibrate": "review.calibrate",
    "compare": "review.compare",
    "suggest": "review.suggest",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dpcnn' has no attribute {name!r}")
    with needing_extras():
        return getattr(import_module(f"dpcnn.{_HOMES[name]}"), name)
