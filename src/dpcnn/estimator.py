"""The scikit-learn face of training, and pretraining from Python."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from dpcnn.config import Config, configure
from dpcnn.data.columns import as_texts
from dpcnn.data.labels import encode_labels
from dpcnn.errors import DPCNNError, needing_extras
from dpcnn.inference.explanation import Explanation
from dpcnn.inference.predictor import Predictor
from dpcnn.pretrained.views import Views
from dpcnn.training import pipeline
from dpcnn.training.corpus import InMemory
from dpcnn.training.runtime import Runtime

ViewsOrPath = Views | str | os.PathLike[str]


class DPCNNClassifier(ClassifierMixin, BaseEstimator):
    """A text classifier. `settings` holds any other field of `dpcnn.config.Config`, searched as `settings__maps`.

    After `fit` it has `classes_`, `history_` and `predictor_`, through which it predicts.
    """

    def __init__(
        self,
        preset: str = "auto",
        epochs: int | None = None,
        random_state: Any = 0,
        pretrained: str | None = None,
        teacher: str | None = None,
        *,
        views: ViewsOrPath | Sequence[ViewsOrPath] | None = None,
        class_weight: str | dict[Any, float] | None = None,
        time_budget: float | None = None,
        device: str | None = None,
        threads: int | None = None,
        verbose: bool = False,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.preset = preset
        self.epochs = epochs
        self.random_state = random_state
        self.pretrained = pretrained
        self.teacher = teacher
        self.views = views
        self.class_weight = class_weight
        self.time_budget = time_budget
        self.device = device
        self.threads = threads
        self.verbose = verbose
        self.settings = settings

    def set_params(self, **params: Any) -> "DPCNNClassifier":
        nested = {
            name.removeprefix("settings__"): params.pop(name) for name in list(params) if name.startswith("settings__")
        }
        super().set_params(**params)
        if nested:
            self.settings = (self.settings or {}) | nested
        return self

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, unlabeled: Any = None, *, valid: Any = None
    ) -> "DPCNNClassifier":
        """Train on texts X and labels y. `valid` is a pair of texts and labels; without it, rows are held out of X."""
        runtime, examples = Runtime.of(self.device, self.threads, self.time_budget), _examples(X, y)
        if not any(examples.texts):
            raise DPCNNError("Every text is empty or missing. Pass the column that holds the texts.")
        if valid is not None and not (isinstance(valid, tuple | list) and len(valid) == 2):
            raise DPCNNError("valid must be a pair of texts and labels. For a share, use the setting validation_share.")
        views = self.views if isinstance(self.views, list | tuple) else [self.views] if self.views else []
        data = pipeline.Data(
            examples,
            None if valid is None else _examples(*valid),
            None if unlabeled is None else [as_texts(unlabeled)],
            None if sample_weight is None else _weights(sample_weight, len(examples.texts)),
            [view if isinstance(view, Views) else Views.load(view) for view in views],  # type: ignore[arg-type]
        )
        with _talking(self.verbose), needing_extras():
            model = pipeline.train(self._config(), data, runtime)
        self.predictor_ = Predictor(model.to_archive(), self.threads)
        self.classes_, self.history_ = self.predictor_.classes_, model.record["history"]
        self._indicator = examples.labels.indicator
        return self

    def predict(self, X: Any) -> Any:
        """Labels in the form that `fit` got: one a text, a list a text, or a 0/1 matrix in the order of `classes_`."""
        check_is_fitted(self)
        if self._indicator:
            return self.predictor_.decide(self.predictor_.predict_proba(X)).astype(int)
        return self.predictor_.predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.predictor_.predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of texts whose label, or whole set of labels, is right."""
        examples = _examples(X, y)
        answers, truth = self.predict_proba(examples.texts), examples.labels.matched(self.classes_).matrix()
        chosen, decided = np.zeros_like(truth), self.predictor_.decide(answers)
        chosen[decided.nonzero() if decided.ndim == 2 else (np.arange(len(truth)), decided)] = True
        return float(np.average((chosen == truth).all(1), weights=sample_weight))

    def explain(self, text: str, label: Any = None) -> Explanation:
        check_is_fitted(self)
        return self.predictor_.explain(text, label)

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        self.predictor_.save(path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, True, False
        tags.classifier_tags.multi_label = True
        return tags

    def _config(self) -> Config:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        named = {name: getattr(self, name) for name in ("epochs", "pretrained", "teacher", "class_weight")}
        given = {name: value for name, value in named.items() if value is not None}
        return configure({"preset": self.preset, "seed": seed} | given | (self.settings or {}))


def pretrain(texts: Any, dim: int = 100, epochs: int = 2, threads: int | None = None, **settings: Any) -> Views:
    """The paper's four tv-embeddings of `texts`. Give them to `DPCNNClassifier(views=...)`, or `save` them."""
    config = configure({"view_dim": dim, "view_epochs": epochs} | settings)
    return pipeline.pretrain(config, [as_texts(texts)], Runtime.of("cpu", threads))


def _examples(texts: Any, labels: Any) -> InMemory:
    examples = InMemory(as_texts(texts), encode_labels(labels))
    if len(examples.texts) != len(examples.labels) or not examples.texts:
        raise DPCNNError(
            f"Expected some texts with a label each, got {len(examples.texts)} texts and {len(examples.labels)} labels."
        )
    return examples


def _weights(values: Any, rows: int) -> np.ndarray:
    weights = np.asarray(values, float)
    if weights.shape != (rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise DPCNNError(f"sample_weight must be {rows} finite numbers, none of them negative.")
    return weights


@contextmanager
def _talking(verbose: bool) -> Iterator[None]:
    log, handler = logging.getLogger("dpcnn"), logging.StreamHandler()
    level = log.level
    if verbose:
        log.setLevel(logging.INFO)
        if not log.hasHandlers():
            log.addHandler(handler)
    try:
        yield
    finally:
        log.setLevel(level)
        log.removeHandler(handler)
