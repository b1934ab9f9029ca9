"""The settings that follow from the amount of data. Each rule was chosen on rows held out of the benchmark corpora."""

import math
from dataclasses import replace
from typing import Any

from dpcnn.config import Config

MANY_OUTPUTS = 200  # beyond this most classes have few rows, and a hidden layer costs points of accuracy
_OUTPUTS_PER_TOKEN = 40  # such a head is most of the work, so it counts as tokens in the choice of epochs
_OUTPUTS_FOR_WIDTH = 10  # with fewer, 32 maps are as accurate as 64, and train in half the time
# Multi-label texts seldom exit. With 28 labels, 32 maps predict 1.8 times as fast as 64, for half a point of F1.
_LABELS_FOR_WIDTH = 50
_OUTPUTS_FOR_HIDDEN = 10  # a hidden layer is paid once a text, and more maps once a token
_BATCH_TOKENS = 8_000  # a larger batch leaves the cache, and long texts would get too few steps
_USUAL_EPOCHS, _USUAL_TOKENS = 10, 200_000  # sixteen times the tokens need half the epochs
_SHORT_TEXT = 40  # tokens. In a longer text each word's gradient is small, and noise gathers on a few words
_FEW_ROWS = 20_000  # below this, a network that starts from nothing overfits unless more words are hidden
_RATE_BESIDE_VECTORS = 4.0  # a quick table would learn the rows by heart before the vectors could help
_MOST_TAUGHT_EPOCHS = 12
_TAUGHT_MAPS = 48  # a student far ahead of its linear path seldom exits, and this is 1.3 times as fast as 64
_TAUGHT_TOKENS = 250_000  # a student's table gets a unit of rate for each so many
_TAUGHT_SLOWING = 4  # of its table, under a fine-tuned teacher: it then leans on the vectors, and differs less from it
_LIGHT_REGULARISERS = {"dropout": 0.1, "word_dropout": 0.1, "label_smoothing": 0.0}

REGULARISERS = ("dropout", "word_dropout", "label_smoothing", "adversarial")


def sized(
    config: Config,
    rows: int,
    tokens: int,
    outputs: int,
    multilabel: bool = False,
    mostly_answers: bool = False,
    calibrated: bool = False,
) -> Config:
    """`config` with its unset sizes filled in, for that many training rows and tokens.

    `mostly_answers` says that a teacher's answers outnumber the labels, and `calibrated` that the teacher was frozen.
    """
    rows, tokens = max(rows, 1), max(tokens, 1)
    pretrained = bool(config.pretrained or config.teacher)
    length = max(tokens / rows / _SHORT_TEXT, 1)
    batch_size = min(0.75 * math.sqrt(rows), _BATCH_TOKENS * rows / tokens)
    work = tokens + rows * max(outputs - MANY_OUTPUTS, 0) / _OUTPUTS_PER_TOKEN
    epochs = _USUAL_EPOCHS * (_USUAL_TOKENS / work) ** 0.25
    table_rate = _RATE_BESIDE_VECTORS if pretrained else 30
    wide = pretrained or outputs >= (_LABELS_FOR_WIDTH if multilabel else _OUTPUTS_FOR_WIDTH)
    sizes: dict[str, Any] = {
        "maps": 64 if wide else 32,
        "hidden": 256 if _OUTPUTS_FOR_HIDDEN <= outputs <= MANY_OUTPUTS else 0,
        "batch_size": _clip(2 ** round(math.log2(batch_size)), 16, 256),
        "epochs": _clip(round(epochs), 3, 20),
        "dropout": 0.3,
        "label_smoothing": 0.1,
        "word_dropout": 0.4 if rows < _FEW_ROWS and not pretrained else 0.25,
        "adversarial": round(max(0.07 / length**0.5, 0.02), 2),
        "table_rate": round(table_rate * min(length**0.6, 4), 1),
    }
    if outputs > MANY_OUTPUTS:  # one word often tells two such classes apart, so noise is better than hiding it
        sizes |= {"word_dropout": 0.2, "adversarial": 2 * sizes["adversarial"]}
    if outputs == 1:  # a squared error fits the noise in scores readily: this gives 0.3% less RMSE
        sizes["adversarial"] = 0.1
    if config.teacher and mostly_answers and calibrated:  # a frozen teacher's doubts and copies regularise enough
        sizes |= dict.fromkeys(REGULARISERS, 0.0)
        sizes["table_rate"] = round(min(sizes["table_rate"], max(tokens / _TAUGHT_TOKENS, 0.5)), 1)
    elif config.teacher:  # a fine-tuned one's copies are many but much alike, so some noise still pays
        taught_epochs = min(2 * sizes["epochs"], _MOST_TAUGHT_EPOCHS)
        sizes |= {"word_dropout": 0.1, "adversarial": sizes["adversarial"] / 2, "epochs": taught_epochs}
        if mostly_answers:
            sizes |= _LIGHT_REGULARISERS | {"table_rate": round(sizes["table_rate"] / _TAUGHT_SLOWING, 1)}
        if outputs < _OUTPUTS_FOR_WIDTH:
            sizes["maps"] = _TAUGHT_MAPS
    return _filled(config, sizes)


def for_student_of_views(config: Config) -> Config:
    """Its many soft targets regularise it, and a slow table leaves the views' vectors time to help."""
    return _filled(config, _LIGHT_REGULARISERS | {"adversarial": 0.0, "table_rate": _RATE_BESIDE_VECTORS})


def _filled(config: Config, sizes: dict[str, Any]) -> Config:
    return replace(config, **{name: value for name, value in sizes.items() if getattr(config, name) is None})


def _clip(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)
