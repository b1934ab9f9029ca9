"""Running an exported graph, and holding it to its model."""

import random
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from dpcnn.errors import DPCNNError
from dpcnn.inference.model import Model
from dpcnn.tasks import Regression

TOLERANCE = 0.01  # of a probability, or of the training scores' standard deviation

_SAMPLES = 300
_WORDS = """
    the a to of and is not my I it was you for in on this de la que el le и не 的 是 了 我 不 の は 이 في के ที่
    . , ! ? 1 2024 Café İstanbul Straße ﬁne ＡＢＣ مَرْحَبًّا 👍🏽 👨\u200d👩\u200d👧 🇫🇷 unheardofword
"""


def as_inputs(texts: Sequence[str]) -> dict[str, np.ndarray]:
    encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
    lengths = np.array([len(text) for text in encoded], np.int64)
    return {"bytes": np.frombuffer(b"".join(encoded), np.uint8), "lengths": lengths}


def open_session(content: bytes, threads: int = 1) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def check(content: bytes, model: Model) -> None:
    """Raise unless the graph answers sample texts as the model does."""
    texts = _sample_texts(model)
    expected = model.predictions(model.tokenizer(texts))
    try:
        found = open_session(content).run(None, as_inputs(texts))[0].reshape(expected.shape)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise _refusal(f"ONNX Runtime cannot run it ({error})") from error
    unit = model.task.deviation if isinstance(model.task, Regression) else 1
    agrees = np.isclose(found, expected, rtol=1e-6, atol=TOLERANCE * unit).all(1)  # float32 rounds a large score
    if not agrees.all():
        raise _refusal(f"it answers {np.sum(~agrees)} of {len(texts)} sample texts otherwise than the model")


def _refusal(reason: str) -> DPCNNError:
    return DPCNNError(f"The exported file was not written: {reason}. Upgrade dpcnn and onnxruntime, and try again.")


def _sample_texts(model: Model) -> list[str]:
    """Of all lengths, from many scripts and from the words that the model can spell: its classes and its vocabulary."""
    generator, own = random.Random(0), [str(label) for label in model.classes]
    for table in model.pyramid.tables.values():
        bounds, letters = table.vocabulary.spelling()
        own += ["".join(map(chr, letters[start:end])) for start, end in pairwise(bounds[:1000])]
    pools = [_WORDS.split(), own or _WORDS.split()]
    lengths = generator.choices([0, 1, 3, 10, 30, 100], k=_SAMPLES)
    return [" ".join(generator.choice(generator.choice(pools)) for _ in range(length)) for length in lengths]
