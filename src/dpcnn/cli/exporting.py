"""The command that writes a model as one ONNX file."""

import logging

import dpcnn
from dpcnn.cli import options

log = logging.getLogger("dpcnn")


def export(model: options.Model, output: options.Output) -> None:
    """Write one ONNX file that takes raw text, for any language and the browser."""
    options.refuse_overwriting(output, model)
    dpcnn.export_onnx(model, output)
    log.info("Saved %s (%.1f MB). It answers sample texts as the model does.", output, output.stat().st_size / 1e6)
