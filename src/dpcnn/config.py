"""Every setting, once. The defaults are the `auto` preset; the other presets are tables of changes to it.

A model needs its `Architecture` to predict, and only records its `Recipe`. Users see both as one flat `Config`.
None means "sized from the data" (see sizing.py) wherever a setting's meaning says nothing else.
"""

import difflib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, Literal

from dpcnn.errors import DPCNNError
from dpcnn.setting import check_settings, setting


@dataclass(frozen=True)
class Architecture:
    """These names are part of the model file's format."""

    # Text
    tokens: Literal["words", "characters", "spaces"] = setting("words", "how a text is split")
    keep_case: bool = setting(False, "tell upper from lower case")
    fixed_length: int | None = setting(None, "cut or pad every text to this many tokens; unset reads all", 1, 10_000)

    # Region embedding
    region_input: Literal["subword", "sequence", "bow", "ngram", "vectors", "mean", "none"] = setting(
        "subword", "what describes a region; `none` leaves views or pretrained vectors as the sole input"
    )
    region_sizes: tuple[int, ...] = setting((1,), "tokens in a region; several sizes are summed", 1, 25)
    padding: Literal["same", "narrow", "wide"] = setting("same", "n, n - k + 1 or n + k - 1 regions from n tokens")

    # Pyramid and head
    maps: int | None = setting(None, "feature maps", 1)
    depth: int | None = setting(5, "weight layers: 1 plus 2 a block. Unset pools a fixed length down to 2", 1, 25)
    share_weights: bool = setting(False, "one convolution's weights serve every layer")
    first_relu: bool = setting(False, "a ReLU before the first convolution")
    first_shortcut: bool = setting(True, "a shortcut round the first block")
    pooling: Literal["centred", "trailing"] = setting("centred", "the paper's pool, or the tutorial's")
    sum_shortcut: bool = setting(True, "the head also sees the first block's output, summed")
    hidden: int | None = setting(None, "width of a hidden layer in the head; 0 for none")

    def __post_init__(self) -> None:
        check_settings(self)
        if self.depth is not None and self.depth % 2 == 0:
            raise DPCNNError("depth must be odd: one region layer, and two a block.")
        if self.depth is None and not self.fixed_length:
            raise DPCNNError("Without a fixed_length, set a depth.")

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


@dataclass(frozen=True)
class Recipe:
    preset: Literal["auto", "paper", "tutorial"] = setting("auto", "the defaults of all other settings")
    seed: int = setting(0, "seeds the weights, the split and the order of the rows", high=2**32 - 1)

    # Vocabulary and word vectors
    vocabulary_size: int = setting(30_000, "most frequent words kept", 1)
    ngram_vocabulary_size: int = setting(50_000, "most frequent n-grams kept", 1)
    min_count: int = setting(2, "rarer words and n-grams are unknown", 1)
    vector_dim: int = setting(300, "width of the word vectors of `vectors` and `mean`, unless a file sets it", 1)
    vectors: str | None = setting(None, "a word2vec, GloVe or fastText file to start those vectors from")
    tune_vectors: bool = setting(True, "train those vectors, or freeze them")
    pretrained: str | None = setting(None, "a model or word-vector file whose frozen token vectors are one more input")

    # tv-embeddings
    view_dim: int = setting(100, "width of each view", 1)
    view_epochs: int = setting(2, "passes over the text for each view", 1)
    view_learning_rate: float = setting(5.0, "the views' SGD rate", 1e-9)
    view_momentum: float = setting(0.0, "the views' SGD momentum", high=0.999)

    # Training
    initialisation: Literal["small", "gaussian", "xavier"] = setting("small", "how the weights start")
    optimizer: Literal["rowwise", "sgd", "adam"] = setting("rowwise", "`rowwise` is AdamW, with Adagrad on table rows")
    learning_rate: float = setting(3e-3, "the highest rate", 1e-12)
    table_rate: float | None = setting(None, "with `rowwise`, the tables' rate as a multiple of that")
    momentum: float = setting(0.9, "of SGD", high=0.999)
    weight_decay: float = setting(0.05, "on weights, never on biases")
    schedule: Literal["triangle", "step", "constant"] = setting("triangle", "`step` drops tenfold after 4/5")
    epochs: int | None = setting(None, "passes over the training rows", 1)
    batch_size: int | None = setting(None, "texts in a step", 1)
    dropout: float | None = setting(None, "on the pooled vector", high=0.99)
    word_dropout: float | None = setting(None, "share of tokens hidden in each step", high=0.99)
    label_smoothing: float | None = setting(None, "share of each target spread over all classes", high=0.99)
    adversarial: float | None = setting(None, "size of the worst-case noise on the region embedding; 0 for none")
    class_weight: Literal["auto", "balanced", "none"] | dict[Any, float] = setting(
        "auto", "`auto` and `none` count all rows alike; `balanced`, all classes; a table maps labels to weights"
    )
    precision: Literal["auto", "float32"] = setting("auto", "`auto` multiplies in bfloat16 on hardware that has it")
    teacher: str | None = setting(None, "a transformer to distil")
    score_scale: Literal["auto", "old", "new"] = setting(
        "auto", "whether a continued regressor's new scores are on its old scale or on a new one"
    )

    # The linear path
    linear_cost: float = setting(1.0, "its loss against its regulariser, as a multiple of the usual weight", 1e-3, 100)
    linear_subwords: float = setting(1.0, "the scale of its subwords, as a multiple of the usual one", 0, 100)
    linear_ngrams: float = setting(1.0, "the scale of its word n-grams, as a multiple of the usual one", 0, 100)
    linear_evidence: float = setting(1.0, "how far it favours features that tell the class alone; 0 is TF-IDF", 0, 4)

    # Validation
    validation_share: float = setting(0.1, "held out, up to 10,000 rows, unless validation rows are given", high=0.5)
    validate_every: int | None = setting(None, "steps between validations; unset is once an epoch", 1)
    monitor: Literal["loss", "error"] = setting("error", "the validation figure that picks the best weights")
    patience: int | None = setting(None, "stop after this many steps with no better figure; unset never stops", 1)
    refit: bool = setting(True, "once held-out rows have calibrated the model, learn from them too")

    # The finished model
    linear: bool = setting(True, "join a linear path over word and character n-grams")
    early_exit: bool = setting(True, "texts that the linear path is sure of skip the pyramid")
    calibrate: bool = setting(True, "fit a lone pyramid's probabilities on validation rows; a mix always is")
    compress: bool = setting(True, "round to int8 and prune the tables, where validation shows no loss")


@dataclass(frozen=True)
class Config(Recipe, Architecture):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vectors and self.region_input not in ("vectors", "mean"):
            raise DPCNNError("A vectors file needs region_input=vectors or mean; or use pretrained.")
        if not self.tune_vectors and not self.vectors:
            raise DPCNNError("tune_vectors=false would freeze noise: set vectors=FILE too.")

    @property
    def architecture(self) -> Architecture:
        return Architecture(**{declared.name: getattr(self, declared.name) for declared in fields(Architecture)})

    @property
    def recipe(self) -> dict[str, Any]:
        return {declared.name: getattr(self, declared.name) for declared in fields(Recipe)}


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


def recorded_config(architecture: Architecture, recipe: Mapping[str, Any]) -> Config:
    """The settings of a stored model. A recorded setting that this version does not take gets its default."""
    accepted = asdict(architecture)
    for name in {declared.name for declared in fields(Recipe)} & recipe.keys():
        with suppress(DPCNNError):
            check_settings(Recipe(**{name: _plain(recipe[name])}))
            accepted[name] = recipe[name]
    return configure(accepted)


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
