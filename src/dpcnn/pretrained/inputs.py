"""The terms of the region embedding that a configuration asks for: the region input, pretrained vectors and views."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dpcnn.config import PRESETS, Config
from dpcnn.errors import DPCNNError
from dpcnn.pretrained.coverage import check_coverage
from dpcnn.pretrained.token_vectors import read_token_vectors
from dpcnn.pretrained.vector_files import read_vectors
from dpcnn.pretrained.views import Views
from dpcnn.text.bags import Features
from dpcnn.text.encoder import Vocabulary, make_tokenizer, region_vocabulary
from dpcnn.text.hashing import find_all
from dpcnn.text.inputs import Input
from dpcnn.text.ngrams import count_words
from dpcnn.text.privacy import are_private
from dpcnn.text.tokenizer import Tokens

_UNSEEN_WORDS = 100_000  # taken from the head of a vector file, for words that training never saw
_NGRAM_VECTORS = 100_000  # twice as many do no better
_VECTOR_FILES = (".vec", ".txt", ".bin", ".gz")

log = logging.getLogger("dpcnn")


def gather_inputs(
    config: Config, tokens: Tokens, documents: np.ndarray, sources: np.ndarray | None = None
) -> dict[str, Input]:
    """`sources` are the user's own texts, if some of `documents` were derived from them."""
    inputs = {}
    if config.region_input != "none":
        inputs["words"] = _words(config, tokens, documents, sources)
    if name := config.pretrained:
        inputs["pretrained"] = _pretrained(config, name, tokens, documents)
    return inputs


def view_inputs(views: Sequence[Views]) -> dict[str, Input]:
    return {f"view{n}_{name}": view for n, file in enumerate(views, 1) for name, view in file.inputs().items()}


def ngram_vectors(views: Views) -> Input:
    """The n-gram views' rows as plain vectors, one for each frequent n-gram. Unlike a view, they fold into a table."""
    inputs = [view for view in views.inputs().values() if view.vocabulary.features.order > 1]
    keys, order = inputs[0].vocabulary.keys[:_NGRAM_VECTORS], inputs[0].vocabulary.features.order
    vectors = np.hstack([np.asarray(view.rows)[: len(keys)] for view in inputs])
    return _frozen_vectors(Vocabulary(keys, Features(order=order)), vectors)


def split_like_views(config: Config, views: Sequence[Views]) -> Config:
    """A view is read at the network's own positions, so both must split a text alike."""
    for file in views:
        theirs, preset = file.archive.description["splitting"], replace(Config(), **PRESETS[config.preset])
        for name in [name for name, value in theirs.items() if value != getattr(config, name)]:
            if file is not views[0] or getattr(config, name) != getattr(preset, name):
                raise DPCNNError(
                    f"Some views were pretrained with {name}={theirs[name]}, but this run has "
                    f"{name}={getattr(config, name)}. Pretrain them with the same setting."
                )
            log.info("Using %s=%s, as the views do.", name, theirs[name])
        config = replace(config, **theirs)
    return config


def check_views(views: Sequence[Views], tokens: Tokens, documents: np.ndarray) -> None:
    for file in views:
        if file.archive.description["format"] == 1:
            log.warning(
                "%s may hold numbers and phrases of single texts. Pretrain again to share the model.", file.archive.name
            )
        keys = np.unique(np.concatenate([view.vocabulary.keys for view in file.inputs().values()]))
        check_coverage(file.archive.name, keys, tokens, documents)


def _words(config: Config, tokens: Tokens, documents: np.ndarray, sources: np.ndarray | None) -> Input:
    vocabulary = region_vocabulary(config, tokens, documents, sources)
    averaged = config.region_input == "mean"
    if config.region_input not in ("vectors", "mean"):
        return Input(vocabulary)
    if not config.vectors:
        return Input(vocabulary, config.vector_dim, averaged=averaged)
    keys, vectors = read_vectors(config.vectors, make_tokenizer(config), vocabulary.keys)
    check_coverage(config.vectors, keys, tokens, documents)
    rows = np.full((len(vocabulary), vectors.shape[1]), np.nan, np.float32)
    rows[find_all(vocabulary.index, keys)] = vectors
    return Input(vocabulary, vectors.shape[1], rows, not config.tune_vectors, averaged)


def _pretrained(config: Config, name: str, tokens: Tokens, documents: np.ndarray) -> Input:
    if Path(name).is_file() or name.endswith(_VECTOR_FILES):
        seen = tokens.keys[count_words(tokens, documents) > 0]
        seen = seen[~are_private(tokens, documents, seen, np.ones(len(seen), np.int8))]
        keys, vectors = read_vectors(name, make_tokenizer(config), seen, _UNSEEN_WORDS)
        features = Features()
    else:
        keys, vectors = read_token_vectors(name, make_tokenizer(config), tokens.letters)
        features = Features(order=2, pieces=True)
    check_coverage(name, keys, tokens, documents)
    return _frozen_vectors(Vocabulary(keys, features), vectors)


def _frozen_vectors(vocabulary: Vocabulary, vectors: np.ndarray) -> Input:
    """Centred, and of about unit length."""
    vectors = vectors - vectors.mean(0)
    vectors /= np.sqrt(np.square(vectors).sum(1).mean()) or 1
    return Input(vocabulary, vectors.shape[1], vectors, frozen=True)
