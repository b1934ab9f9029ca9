"""The words that a model knows. Its file holds their keys and not their letters, so they are words with no letters."""

import numpy as np

from dpcnn.inference.model import Model
from dpcnn.text.tokenizer import Tokens

_ZIPF_OFFSET = 10  # Mandelbrot's, which keeps the first few words from taking most of a text


def known_words(model: Model) -> np.ndarray:
    """Their keys, the most frequent first."""
    tables = model.pyramid.tables
    vocabulary = tables.get("words", next(iter(tables.values()))).vocabulary
    spelt = len(vocabulary.words.words) if vocabulary.words else None
    return vocabulary.keys[: model.record.get("words", spelt)]


def zipf_shares(count: int) -> np.ndarray:
    """About what share of a text each of that many words makes up, by its rank."""
    shares = 1 / (np.arange(count) + _ZIPF_OFFSET)
    return shares / shares.sum()


def with_words(tokens: Tokens, keys: np.ndarray) -> tuple[Tokens, np.ndarray]:
    """`tokens` with a word for each of `keys`, and those words' numbers. The ones that it had keep their letters."""
    missing = keys[~np.isin(keys, tokens.keys)]
    all_keys = np.append(tokens.keys, missing)
    bounds = np.append(tokens.bounds, np.full(len(missing), tokens.bounds[-1]))
    order = np.argsort(all_keys)
    numbers = order[np.searchsorted(all_keys, keys, sorter=order)].astype(np.int32)
    return tokens._replace(keys=all_keys, bounds=bounds), numbers
