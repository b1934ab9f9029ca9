"""The scikit-learn face of training, and pretraining from Python."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from dpcnn.config import configure
from dpcnn.data.columns import as_texts, frame_names
from dpcnn.data.labels import Scores, encode_labels
from dpcnn.data.scores import encode_scores
from dpcnn.errors import DPCNNError, needing_extras
from dpcnn.inference.archive import Readable
from dpcnn.inference.explanation import Explanation
from dpcnn.inference.model_file import write_model
from dpcnn.inference.predictor import Predictor, load
from dpcnn.pretrained.views import Views
from dpcnn.tasks import Regression
from dpcnn.training import pipeline
from dpcnn.training.continuing.run import continue_training
from dpcnn.training.corpus import InMemory
from dpcnn.training.runtime import Runtime

ViewsOrPath = Views | str | os.PathLike[str]

log = logging.getLogger("dpcnn")


class _Estimator(BaseEstimator):
    """What the classifier and the regressor share. `settings` holds any other setting, searched as `settings__maps`."""

    def __init__(
        self,
        preset: str = "auto",
        epochs: int | None = None,
        random_state: Any = 0,
        pretrained: str | None = None,
        teacher: str | None = None,
        *,
        start_from: Readable | Predictor | None = None,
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
        self.start_from = start_from
        self.views = views
        self.class_weight = class_weight
        self.time_budget = time_budget
        self.device = device
        self.threads = threads
        self.verbose = verbose
        self.settings = settings

    def set_params(self, **params: Any) -> Self:
        nested = {
            name.removeprefix("settings__"): params.pop(name) for name in list(params) if name.startswith("settings__")
        }
        super().set_params(**params)
        if nested:
            self.settings = (self.settings or {}) | nested
        return self

    def transform(self, X: Any) -> np.ndarray:
        """float32 `[texts, width]`: each text's vector."""
        check_is_fitted(self)
        return self.predictor_.embed(X)

    def explain(self, text: str, label: Any = None) -> Explanation:
        check_is_fitted(self)
        return self.predictor_.explain(text, label)

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        self.predictor_.save(path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, True, False
        return tags

    def _train(self, examples: InMemory, weights: np.ndarray | None, unlabeled: Any, valid: InMemory | None) -> None:
        runtime = Runtime.of(self.device, self.threads, self.time_budget)
        if not any(examples.texts):
            raise DPCNNError("Every text is empty or missing. Pass the column that holds the texts.")
        views = self.views if isinstance(self.views, list | tuple) else [self.views] if self.views else []
        data = pipeline.Data(
            examples,
            valid,
            None if unlabeled is None else [as_texts(unlabeled, _text_columns(examples))],
            weights,
            [view if isinstance(view, Views) else Views.load(view) for view in views],  # type: ignore[arg-type]
        )
        with _talking(self.verbose), needing_extras():
            if self.start_from is None:
                model = pipeline.train(configure(self._settings()), data, runtime)
            else:
                start = self.start_from if isinstance(self.start_from, Predictor) else load(self.start_from)
                model = continue_training(start.model, self._settings(), data, runtime)
        self.predictor_ = Predictor(write_model(model), self.threads)
        self.history_ = model.record["history"]

    def _settings(self) -> dict[str, Any]:
        """A parameter that is not at its default wins over `settings`, as the command's flags win over --set."""
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        named = {name: getattr(self, name) for name in ("preset", "epochs", "pretrained", "teacher", "class_weight")}
        unset = {"preset": "auto", "seed": 0}
        given = {name: value for name, value in (named | {"seed": seed}).items() if value != unset.get(name)}
        return (self.settings or {}) | given


class DPCNNClassifier(ClassifierMixin, _Estimator):
    """A text classifier. After `fit` it has `classes_`, `history_` and `predictor_`, through which it predicts."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, unlabeled: Any = None, *, valid: Any = None) -> Self:
        """Train on texts X and labels y. `valid` is a pair of texts and labels; without it, rows are held out of X."""
        _refuse_labels_as_text(X, y)
        examples = _examples(X, encode_labels(y))
        if valid is not None:
            texts, labels = _pair(valid)
            valid = _examples(texts, encode_labels(labels), _text_columns(examples))
        self._train(examples, _weights(sample_weight, len(examples.texts)), unlabeled, valid)
        self.classes_, self._indicator = self.predictor_.classes_, examples.labels.indicator
        return self

    def predict(self, X: Any) -> Any:
        """Labels in the form that `fit` got: one a text, a list a text, or a 0/1 matrix in the order of `classes_`."""
        check_is_fitted(self)
        return self._chosen(X).astype(int) if self._indicator else self.predictor_.predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.predictor_.predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of texts whose label, or whole set of labels, is right."""
        check_is_fitted(self)
        chosen, truth = self._chosen(X), encode_labels(y).matched(self.classes_).matrix()
        _check_rows(len(chosen), len(truth))
        known, unknown = np.split(truth, [len(self.classes_)], 1)
        return float(np.average((chosen == known).all(1) & ~unknown.any(1), weights=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _chosen(self, X: Any) -> np.ndarray:
        task = self.predictor_.task
        assert not isinstance(task, Regression)
        return task.chosen(self.predictor_.predict_proba(X))


class DPCNNRegressor(RegressorMixin, _Estimator):
    """Predicts a score for each text. After `fit` it has `history_` and `predictor_`, through which it predicts."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, unlabeled: Any = None, *, valid: Any = None) -> Self:
        """Train on texts X and scores y, skipping rows with no score. `valid` is a pair of texts and scores."""
        _refuse_labels_as_text(X, y)
        examples = _examples(X, encode_scores(y))
        weights = _weights(sample_weight, len(examples.texts))
        if valid is not None:
            texts, scores = _pair(valid)
            valid, _ = _with_scores(_examples(texts, encode_scores(scores), _text_columns(examples)))
        with _talking(self.verbose):
            examples, kept = _with_scores(examples)
        self._train(examples, None if weights is None else weights[kept], unlabeled, valid)
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.predictor_.predict(X)


def pretrain(texts: Any, dim: int = 100, epochs: int = 2, threads: int | None = None, **settings: Any) -> Views:
    """The paper's four tv-embeddings of `texts`. Give them to `DPCNNClassifier(views=...)`, or `save` them."""
    config = configure({"view_dim": dim, "view_epochs": epochs} | settings)
    return pipeline.pretrain(config, [as_texts(texts)], Runtime.of("cpu", threads))


def _examples(texts: Any, labels: Any, columns: Sequence[str] = ()) -> InMemory:
    names = frame_names(texts)
    examples = InMemory(as_texts(texts, columns), labels, {"text": list(map(str, names))} if names else None)
    _check_rows(len(examples.texts), len(labels))
    return examples


def _refuse_labels_as_text(texts: Any, labels: Any) -> None:
    names = frame_names(texts) or []
    shared = [name for name in frame_names(labels) or [getattr(labels, "name", None)] if name in names]
    if shared and len(names) > 1:
        raise DPCNNError(f"X has the column {shared[0]!r}, which holds the answers. Pass only the columns of text.")


def _text_columns(examples: InMemory) -> list[str]:
    return examples.columns["text"] if examples.columns else []


def _check_rows(texts: int, labels: int) -> None:
    if texts != labels or not texts:
        raise DPCNNError(f"Expected some texts with a label each, got {texts} texts and {labels} labels.")


def _pair(valid: Any) -> Sequence[Any]:
    if not (isinstance(valid, tuple | list) and len(valid) == 2):
        raise DPCNNError("valid must be a pair of texts and labels. For a share, use the setting validation_share.")
    return valid


def _with_scores(examples: InMemory) -> tuple[InMemory, np.ndarray]:
    """The rows that have a score, and which those are."""
    kept = ~np.isnan(examples.labels.values)
    if not kept.any():
        raise DPCNNError("Every score is missing. Pass the column that holds the scores.")
    if not kept.all():
        log.info("Skipped %s row(s) with no score.", f"{(~kept).sum():,}")
    return InMemory(list(compress(examples.texts, kept)), Scores(examples.labels.values[kept]), examples.columns), kept


def _weights(values: Any, rows: int) -> np.ndarray | None:
    if values is None:
        return None
    weights = np.asarray(values, float)
    if weights.shape != (rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise DPCNNError(f"sample_weight must be {rows} finite numbers, none of them negative.")
    return weights


@contextmanager
def _talking(verbose: bool) -> Iterator[None]:
    handler, level = logging.StreamHandler(), log.level
    if verbose:
        log.setLevel(logging.INFO)
        if not log.hasHandlers():
            log.addHandler(handler)
    try:
        yield
    finally:
        log.setLevel(level)
        log.removeHandler(handler)
