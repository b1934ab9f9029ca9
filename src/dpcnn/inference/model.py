"""A trained model: its parts, how their scores are joined, and how it is stored."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from dpcnn.compiled import kernel
from dpcnn.config import Config, configure
from dpcnn.errors import DPCNNError
from dpcnn.inference.archive import Archive
from dpcnn.inference.linear import LinearPath
from dpcnn.inference.paths import PyramidPath
from dpcnn.inference.tables import Table
from dpcnn.text.alphabet import is_alphabet
from dpcnn.text.tokenizer import Tokenizer, Tokens


@dataclass(frozen=True)
class Mix:
    """Logits are `linear * linear scores + pyramid * pyramid scores + bias`.

    A text whose margin on the linear path reaches `exit_margin` gets `exit_scale * linear scores + exit_bias`.
    A class whose logit is g below the highest has the odds `(1 + tail * g) ** (-slope / tail)` against that one. With
    no tail this is a softmax, which is too sure of clear texts wherever some labels are wrong or texts ambiguous.
    Before that, logits are multiplied by the share of a text's tokens that the pyramid knows, to the power `doubt`.
    """

    linear: float = 0.0
    pyramid: float = 1.0
    bias: list[float] | float = 0.0
    exit_margin: float | None = None
    exit_scale: float = 1.0
    exit_bias: list[float] | float = 0.0
    threshold: float | None = None  # the probability from which a label applies; set only for multi-label models
    slope: float = 1.0
    tail: float = 0.0
    doubt: int = 0

    def joined(self, linear: np.ndarray | None, pyramid: np.ndarray) -> np.ndarray:
        return (
            (0.0 if linear is None else self.linear * linear) + self.pyramid * pyramid + np.array(self.bias, np.float32)
        )

    def exited(self, linear: np.ndarray) -> np.ndarray:
        return self.exit_scale * linear + np.array(self.exit_bias, np.float32)

    def routed(self, linear: np.ndarray | None, pyramid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logits that a model gives for these scores, and which rows reach its pyramid."""
        joined = self.joined(linear, pyramid)
        if linear is None or self.exit_margin is None:
            return joined, np.ones(len(joined), bool)
        unsure = self.margins(early := self.exited(linear)) < self.exit_margin
        return np.where(unsure[:, None], joined, early), unsure

    def margins(self, logits: np.ndarray) -> np.ndarray:
        """How far each row's logits are from giving another answer."""
        if self.threshold is None:
            return _lead(logits)
        return np.abs(logits - np.float32(np.log(self.threshold / (1 - self.threshold)))).min(1)

    def shaped(self, logits: np.ndarray) -> np.ndarray:
        """The logits whose softmax, or sigmoid, gives the probabilities."""
        if not self.tail:
            return logits
        return _bend(logits, np.float32(self.slope), np.float32(self.tail))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return _probabilities(self.shaped(logits), self.threshold is not None)


@dataclass(frozen=True, eq=False)
class Model:
    config: Config
    classes: list[Any]
    tokenizer: Tokenizer
    pyramid: PyramidPath
    linear: LinearPath | None = None
    mix: Mix = field(default_factory=Mix)
    record: dict[str, Any] = field(default_factory=dict)  # the layers, the training history and validation figures

    def logits(self, tokens: Tokens, early_exit: bool = True) -> np.ndarray:
        if self.linear is None:
            return self.mix.joined(None, self.pyramid.scores(tokens))
        linear = self.linear.scores(tokens)
        if self.mix.exit_margin is None or not early_exit:
            return self.mix.joined(linear, self.pyramid.scores(tokens))
        logits = self.mix.exited(linear)
        (unsure,) = (self.mix.margins(logits) < self.mix.exit_margin).nonzero()
        if len(unsure):
            logits[unsure] = self.mix.joined(linear[unsure], self.pyramid.scores(tokens.take(unsure)))
        return logits

    def tempered(self, tokens: Tokens, logits: np.ndarray) -> np.ndarray:
        """The same answers, less sure where a text has unfamiliar words."""
        return logits * self.pyramid.familiarity(tokens) ** self.mix.doubt if self.mix.doubt else logits

    def probabilities(self, tokens: Tokens, logits: np.ndarray) -> np.ndarray:
        return self.mix.probabilities(self.tempered(tokens, logits))

    def exits(self, document: Tokens) -> bool:
        """Whether the linear path answers this one document alone."""
        if self.linear is None or self.mix.exit_margin is None:
            return False
        return bool(self.mix.margins(self.mix.exited(self.linear.scores(document)))[0] >= self.mix.exit_margin)

    def to_archive(self) -> Archive:
        arrays = {"alphabet": self.tokenizer.alphabet, "graph": np.frombuffer(self.pyramid.graph, np.uint8)}
        features = {}
        if self.linear:
            features["linear"], stored = self.linear.stored()
            arrays |= stored
        for name, table in self.pyramid.tables.items():
            features[name], stored = table.stored(name)
            arrays |= stored
        description = {"classes": self.classes, "settings": asdict(self.config), "mix": asdict(self.mix)}
        return Archive.build("model", description | {"tables": features, "record": self.record}, arrays)

    @classmethod
    def from_archive(cls, archive: Archive, name: str) -> "Model":
        description, arrays = archive.description, archive.arrays
        try:
            config, graph = configure(description["settings"]), arrays["graph"].tobytes()
            if b"location" in graph:  # the key with which an ONNX tensor points to another file
                raise ValueError("its graph refers to other files")
            if not is_alphabet(arrays["alphabet"]):
                raise ValueError("its character table is unsound")
            described = dict(description["tables"])
            linear = LinearPath.read(described.pop("linear"), arrays) if "linear" in described else None
            tables = {key: Table.read(key, features, arrays) for key, features in described.items()}
            tokenizer, pyramid = Tokenizer(arrays["alphabet"], config.tokens), PyramidPath(config, tables, graph)
            mix = Mix(**description["mix"])
            return cls(config, description["classes"], tokenizer, pyramid, linear, mix, description["record"])
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise DPCNNError(f"{name} is damaged ({error}). Copy or make it again.") from error


@kernel
def _lead(logits: np.ndarray) -> np.ndarray:
    leads = np.empty(len(logits), np.float32)
    for row in range(len(logits)):
        best = second = np.float32(-np.inf)
        for column in range(logits.shape[1]):
            best, second = max(best, logits[row, column]), max(second, min(best, logits[row, column]))
        leads[row] = best - second
    return leads


@kernel
def _bend(logits: np.ndarray, slope: np.float32, tail: np.float32) -> np.ndarray:
    bent = np.empty(logits.shape, np.float32)
    for row in range(len(logits)):
        top = logits[row].max()
        for column in range(logits.shape[1]):
            bent[row, column] = -slope / tail * np.log1p(tail * (top - logits[row, column]))
    return bent


@kernel
def _probabilities(logits: np.ndarray, independent: bool) -> np.ndarray:
    """Softmax, or a sigmoid for each label. A plain loop rounds a row alike wherever it stands in a batch."""
    result = np.empty(logits.shape, np.float64)
    for row in range(len(logits)):
        top, total = np.float32(-np.inf), 0.0
        for column in range(logits.shape[1]):
            top = max(top, logits[row, column])
        for column in range(logits.shape[1]):
            logit = logits[row, column]
            result[row, column] = 1 / (1 + np.exp(-np.float64(logit))) if independent else np.exp(logit - top)
            total += result[row, column]
        for column in range(0 if independent else logits.shape[1]):
            result[row, column] /= total
    return result
