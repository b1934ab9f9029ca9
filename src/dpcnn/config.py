"""Every setting, once. The defaults are the `auto` preset; the other presets are tables of changes to it."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from dpcnn.errors import DPCNNError


def _setting(default: Any, meaning: str, low: float = 0, high: float = math.inf) -> Any:
    return field(default=default, metadata={"meaning": meaning, "low": low, "high": high})


@dataclass(frozen=True)
class Config:
    """None means "sized from the data" wherever the meaning says nothing else."""

    preset: Literal["auto", "paper", "tutorial"] = _setting("auto", "the defaults of all other settings")
    seed: int = _setting(0, "seeds the weights, the split and the order of the rows", high=2**32 - 1)

    # Text
    tokens: Literal["words", "characters", "spaces"] = _setting("words", "how a text is split")
    keep_case: bool = _setting(False, "tell upper from lower case")
    fixed_length: int | None = _setting(None, "cut or pad every text to this many tokens; unset reads all", 1, 10_000)
    vocabulary_size: int = _setting(30_000, "most frequent words kept", 1)
    ngram_vocabulary_size: int = _setting(50_000, "most frequent n-grams kept", 1)
    min_count: int = _setting(2, "rarer words and n-grams are unknown", 1)

    # Region embedding
    region_input: Literal["subword", "sequence", "bow", "ngram", "vectors", "mean", "none"] = _setting(
        "subword", "what describes a region; `none` leaves views or pretrained vectors as the sole input"
    )
    region_sizes: tuple[int, ...] = _setting((1,), "tokens in a region; several sizes are summed", 1, 25)
    padding: Literal["same", "narrow", "wide"] = _setting("same", "n, n - k + 1 or n + k - 1 regions from n tokens")
    vector_dim: int = _setting(300, "width of the word vectors of `vectors` and `mean`, unless a file sets it", 1)
    vectors: str | None = _setting(None, "a word2vec, GloVe or fastText file to start those vectors from")
    tune_vectors: bool = _setting(True, "train those vectors, or freeze them")
    pretrained: str | None = _setting(None, "a model or word-vector file whose frozen token vectors are one more input")

    # tv-embeddings
    view_dim: int = _setting(100, "width of each view", 1)
    view_epochs: int = _setting(2, "passes over the text for each view", 1)
    view_learning_rate: float = _setting(5.0, "the views' SGD rate", 1e-9)
    view_momentum: float = _setting(0.0, "the views' SGD momentum", high=0.999)

    # Pyramid and head
    maps: int | None = _setting(None, "feature maps", 1)
    depth: int | None = _setting(5, "weight layers: 1 plus 2 a block. Unset pools a fixed length down to 2", 1, 25)
    share_weights: bool = _setting(False, "one convolution's weights serve every layer")
    first_relu: bool = _setting(False, "a ReLU before the first convolution")
    first_shortcut: bool = _setting(True, "a shortcut round the first block")
    pooling: Literal["centred", "trailing"] = _setting("centred", "the paper's pool, or the tutorial's")
    sum_shortcut: bool = _setting(True, "the head also sees the first block's output, summed")
    hidden: int | None = _setting(None, "width of a hidden layer in the head; 0 for none")
    dropout: float = _setting(0.3, "on the pooled vector", high=0.99)
    initialisation: Literal["small", "gaussian", "xavier"] = _setting("small", "how the weights start")

    # Training
    optimizer: Literal["rowwise", "sgd", "adam"] = _setting("rowwise", "`rowwise` is AdamW, with Adagrad on table rows")
    learning_rate: float = _setting(3e-3, "the highest rate", 1e-12)
    table_rate: float | None = _setting(None, "with `rowwise`, the tables' rate as a multiple of that")
    momentum: float = _setting(0.9, "of SGD", high=0.999)
    weight_decay: float = _setting(0.05, "on weights, never on biases")
    schedule: Literal["triangle", "step", "constant"] = _setting("triangle", "`step` drops tenfold after 4/5")
    epochs: int | None = _setting(None, "passes over the training rows", 1)
    batch_size: int | None = _setting(None, "texts in a step", 1)
    word_dropout: float | None = _setting(None, "share of tokens hidden in each step", high=0.99)
    label_smoothing: float = _setting(0.1, "share of each target spread over all classes", high=0.99)
    adversarial: float | None = _setting(None, "size of the worst-case noise on the region embedding; 0 for none")
    class_weight: Literal["auto", "balanced", "none"] | dict[Any, float] = _setting(
        "auto", "`auto` lifts only rare classes; a table maps labels to weights"
    )
    precision: Literal["auto", "float32"] = _setting("auto", "`auto` multiplies in bfloat16 on hardware that has it")
    teacher: str | None = _setting(None, "a transformer to distil")

    # Validation
    validation_share: float = _setting(0.1, "held out, up to 10,000 rows, unless validation rows are given", high=0.5)
    validate_every: int | None = _setting(None, "steps between validations; unset is once an epoch", 1)
    monitor: Literal["loss", "error"] = _setting("error", "the validation figure that picks the best weights")
    patience: int | None = _setting(None, "stop after this many steps with no better figure; unset never stops", 1)
    refit: bool = _setting(True, "once held-out rows have calibrated the model, learn from them too")

    # The finished model
    linear: bool = _setting(True, "join a linear path over word and character n-grams")
    early_exit: bool = _setting(True, "texts that the linear path is sure of skip the pyramid")
    calibrate: bool = _setting(True, "fit a lone pyramid's probabilities on validation rows; a mix always is")
    compress: bool = _setting(True, "prune and store tables as int8 where validation shows no loss")

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            low, high = setting.metadata["low"], setting.metadata["high"]
            if not _fits(value, setting.type, low, high):
                raise DPCNNError(
                    f"The setting {setting.name} must be {_describe(setting.type, low, high)}, not {value!r}."
                )
        with_vectors = self.region_input in ("vectors", "mean")
        for contradicts, message in [
            (self.depth is not None and self.depth % 2 == 0, "depth must be odd: one region layer, and two a block."),
            (self.depth is None and not self.fixed_length, "Without a fixed_length, set a depth."),
            (
                self.vectors and not with_vectors,
                "A vectors file needs region_input=vectors or mean; or use pretrained.",
            ),
            (
                not self.tune_vectors and not self.vectors,
                "tune_vectors=false would freeze noise: set vectors=FILE too.",
            ),
        ]:
            if contradicts:
                raise DPCNNError(message)

    @property
    def blocks(self) -> int:
        if self.depth is not None:
            return self.depth // 2
        assert self.fixed_length
        length, blocks = self.fixed_length + self.extra_regions, 1
        while length > 2:
            length, blocks = length // 2, blocks + 1
        return blocks

    @property
    def extra_regions(self) -> int:
        """How many more regions than tokens a text has."""
        return {"same": 0, "narrow": -1, "wide": 1}[self.padding] * (max(self.region_sizes) - 1)

    def sized(self, rows: int, tokens: int, classes: int) -> "Config":
        """Fill in the settings that follow from the amount of data."""
        rows, tokens, helped = max(rows, 1), max(tokens, 1), bool(self.pretrained or self.teacher)
        batch = min(0.75 * math.sqrt(rows), 8_000 * rows / tokens)
        length = max(tokens / rows / 40, 1)  # in a long text each word's gradient is small, and noise gathers on a few
        sizes: dict[str, Any] = {
            "maps": 128 if classes > 200 else 64,
            "hidden": 256 if classes >= 10 else 0,  # it is paid once a text, and more maps once a token
            "batch_size": min(max(2 ** round(math.log2(batch)), 16), 256),
            "epochs": min(max(round(10 * (200_000 / tokens) ** 0.25), 3), 20),
            "word_dropout": 0.4 if rows < 20_000 and not helped else 0.25,
            "adversarial": round(max(0.07 / length**0.5, 0.02), 2),
            # A quick table would learn the rows by heart before pretrained vectors could help.
            "table_rate": round((4 if helped else 30) * min(length**0.6, 4), 1),
        }
        if self.teacher:  # its perturbed copies regularise enough, and there is more to learn from them
            sizes |= {"word_dropout": 0.1, "adversarial": sizes["adversarial"] / 2, "epochs": 2 * sizes["epochs"]}
        return replace(self, **{name: value for name, value in sizes.items() if getattr(self, name) is None})


_AS_PUBLISHED = {
    "min_count": 1, "ngram_vocabulary_size": 200_000, "region_sizes": (3,), "maps": 250, "sum_shortcut": False,
    "hidden": 0, "word_dropout": 0.0, "label_smoothing": 0.0, "adversarial": 0.0, "class_weight": "none",
    "linear": False, "early_exit": False, "calibrate": False, "compress": False, "refit": False,
}  # fmt: skip
PRESETS: dict[str, dict[str, Any]] = {
    "auto": {},
    "paper": _AS_PUBLISHED | {
        "vocabulary_size": 30_000, "region_input": "bow", "depth": 15, "dropout": 0.5, "initialisation": "gaussian",
        "optimizer": "sgd", "learning_rate": 0.05, "weight_decay": 1e-4, "schedule": "step", "epochs": 30,
        "batch_size": 100,
    },
    "tutorial": _AS_PUBLISHED | {
        "tokens": "characters", "keep_case": True, "fixed_length": 32, "vocabulary_size": 10_000,
        "region_input": "vectors", "padding": "narrow", "depth": None, "share_weights": True, "first_relu": True,
        "first_shortcut": False, "pooling": "trailing", "dropout": 0.0, "initialisation": "xavier",
        "optimizer": "adam", "learning_rate": 1e-3, "weight_decay": 0.0, "schedule": "constant", "epochs": 20,
        "batch_size": 128, "validate_every": 100, "monitor": "loss", "patience": 1000,
    },
}  # fmt: skip


def configure(settings: Mapping[str, Any]) -> Config:
    """The preset that `settings` names, with the other settings laid over it."""
    for name in settings.keys() - _defaults().keys():
        close = difflib.get_close_matches(str(name), list(_defaults()), 1)
        cure = f"Did you mean {close[0]}?" if close else f"The settings are: {', '.join(_defaults())}."
        raise DPCNNError(f"There is no setting {name!r}. {cure}")
    values = PRESETS.get(str(settings.get("preset")), {}) | {name: _plain(value) for name, value in settings.items()}
    if isinstance(values.get("region_sizes"), int):
        values["region_sizes"] = (values["region_sizes"],)
    return Config(**values)


@cache
def _defaults() -> dict[str, Any]:
    return asdict(Config())


def _plain(value: Any) -> Any:
    """NumPy's numbers, paths and lists as the plain values that a model file can hold."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    return str(value) if isinstance(value, Path) else value


def _fits(value: Any, kind: Any, low: float, high: float) -> bool:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return isinstance(value, str) and value in parts
    if origin in (tuple, dict):
        items, part = (value.values(), float) if isinstance(value, dict) else (value, int)
        return isinstance(value, origin) and bool(value) and all(_fits(item, part, low, high) for item in items)
    if parts:
        return any(_fits(value, part, low, high) for part in parts)
    if kind in (int, float):
        return type(value) in (int, kind) and low <= value <= high and math.isfinite(value)
    return isinstance(value, kind)


def _describe(kind: Any, low: float, high: float) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    bounds = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
    if origin is Literal:
        return "one of " + ", ".join(parts)
    if origin in (tuple, dict):
        return f"a list of whole numbers {bounds}" if origin is tuple else "a table of labels and weights"
    if parts or origin is UnionType:
        return " or ".join(_describe(part, low, high) for part in parts if part is not NoneType)
    return {int: f"a whole number {bounds}", float: f"a number {bounds}", bool: "true or false", str: "a name"}[kind]
