"""A model to a checked ONNX file."""

import os

from dpcnn.export.standalone.check import check
from dpcnn.export.standalone.model import spell_model
from dpcnn.files import check_writable, replacing
from dpcnn.inference.archive import Readable
from dpcnn.inference.format_1 import require_named_weights
from dpcnn.inference.predictor import Predictor, load


def export_onnx(model: Predictor | Readable, path: str | os.PathLike[str]) -> None:
    """Write one ONNX file that goes from UTF-8 bytes to the answers of `model`: a predictor, or what `load` opens."""
    predictor = model if isinstance(model, Predictor) else load(model)
    require_named_weights(predictor.model.pyramid, "be exported")
    check_writable(path)
    content = spell_model(predictor.model)
    check(content, predictor.model)
    with replacing(path) as draft:
        draft.write_bytes(content)
