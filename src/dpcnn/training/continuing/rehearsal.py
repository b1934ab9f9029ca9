"""Stand-ins for the old rows, so that classes with few new rows, or none, are not forgotten (Robins 1995).

The old model says which class each of its words suggests, and Bayes' rule turns that into each class's word
frequencies. A stand-in is a random draw of such words, labelled with the old model's answer to it.
"""

from dataclasses import replace

import numpy as np

from dpcnn.data.labels import Labels
from dpcnn.inference.model import Model
from dpcnn.tasks import MultiLabel, SingleLabel
from dpcnn.text.tokenizer import Tokens
from dpcnn.training.continuing.words import known_words, with_words, zipf_shares
from dpcnn.training.corpus import Corpus
from dpcnn.training.targets import class_totals

_MOST_WEIGHT = 10  # of a real row; what its class still lacks is made up of stand-ins
_MOST_STAND_INS = 200  # of a class
_TEMPERATURE = 2  # mixes in other classes' words; without it, classes that have no rows get 3 points more error
_SHORTEST, _LONGEST = 6, 30  # tokens
_MOST_SCORES = 10_000_000  # words times classes; rarer words are left out
_SCORES_AT_ONCE = 2_000_000


def rehearsing(
    corpus: Corpus, model: Model, places: np.ndarray, old_rows: np.ndarray, balanced: bool, seed: int
) -> Corpus:
    """`corpus` with its classes in the proportions of the old and new rows together, or else `balanced`.

    `places` gives each old class's place among the corpus's classes, and `old_rows` each class's earlier rows.
    """
    labels = corpus.labels
    assert isinstance(labels, Labels)
    new_rows = class_totals(labels, corpus.labelled)
    totals = np.ones_like(new_rows) if balanced else old_rows + new_rows
    wanted = totals * (new_rows / np.maximum(totals, 1)).max()  # the best supplied class needs no more than it has
    factors = np.ones_like(new_rows)
    if labels.offsets is None:  # a row with several labels cannot be weighted for one of them
        factors = np.clip(wanted / np.maximum(new_rows, 1), 1, _MOST_WEIGHT)
        corpus = replace(corpus, weights=corpus.weights * factors[labels.codes].astype(np.float32))
    lacking = np.rint(wanted - factors * new_rows).clip(0, _MOST_STAND_INS).astype(np.int64)[places]
    if lacking.any() and len(known_words(model)):
        texts = _stand_ins(model, corpus, lacking, np.random.default_rng(seed))
        rows, classes = _answers(model, texts)
        corpus = _appended(corpus, texts, rows, places[classes])
    return replace(corpus, weights=corpus.weights / corpus.weights[corpus.everything].mean())


def _stand_ins(model: Model, corpus: Corpus, counts: np.ndarray, random: np.random.Generator) -> Tokens:
    """`counts[c]` texts of each old class c in turn, about as long as the new texts."""
    tokens, numbers = with_words(corpus.tokens, known_words(model)[: _MOST_SCORES // len(counts)])
    words = tokens.alone(numbers)
    likelihoods = model.task.predictions(model.logits(words) / _TEMPERATURE) * zipf_shares(len(numbers))[:, None]
    lengths = random.choice(tokens.lengths[corpus.train], counts.sum()).clip(_SHORTEST, _LONGEST)
    offsets = np.append(0, lengths.cumsum())
    tokens_of_class = np.diff(offsets[np.append(0, counts.cumsum())])
    drawn = [
        random.choice(numbers, count, p=column / column.sum())
        for column, count in zip(likelihoods.T, tokens_of_class, strict=True)
    ]
    return words._replace(offsets=offsets, words=np.concatenate(drawn))


def _answers(model: Model, texts: Tokens) -> tuple[np.ndarray, np.ndarray]:
    """Each label that the model gives, as the number of its text and that of its class."""
    task = model.task
    assert isinstance(task, SingleLabel | MultiLabel)
    numbers, rows, classes = np.arange(len(texts.lengths)), [], []
    for some in np.array_split(numbers, len(numbers) * task.outputs // _SCORES_AT_ONCE + 1):
        chosen = task.chosen(model.predictions(texts.take(some))).nonzero()
        rows.append(some[chosen[0]])
        classes.append(chosen[1])
    return np.concatenate(rows), np.concatenate(classes)


def _appended(corpus: Corpus, texts: Tokens, rows: np.ndarray, codes: np.ndarray) -> Corpus:
    own, labels, count = corpus.tokens, corpus.labels, len(texts.lengths)
    assert isinstance(labels, Labels)
    offsets = np.append(own.offsets, own.offsets[-1] + texts.offsets[1:])
    tokens = texts._replace(offsets=offsets, words=np.append(own.words, texts.words))
    if labels.offsets is not None:
        ends = len(labels.codes) + np.bincount(rows, minlength=count).cumsum()
        labels = replace(labels, offsets=np.append(labels.offsets, ends))
    labels = replace(labels, codes=np.append(labels.codes, codes.astype(np.int32)))
    train = np.append(corpus.train, len(own.lengths) + np.arange(count))
    weights = np.append(corpus.weights, np.ones(count, np.float32))
    return replace(corpus, tokens=tokens, labels=labels, weights=weights, train=train, stand_ins=count)
