"""What each part of a text counts for: hide it, and see how far the evidence for the answer falls.

A hidden token keeps its place. Deleting it would shorten the text, and both paths scale their sums by the length, so in
a long text every deletion would strengthen what is left.
"""

import math

import numpy as np

from dpcnn.inference.model import Model
from dpcnn.text.encoder import crop
from dpcnn.text.tokenizer import Tokens, batch_bounds

_EFFORT = 300_000  # tokens read for one explanation. Past about 550, a text is hidden in runs of several tokens
_FEWEST_PARTS = 8


def weigh_parts(model: Model, tokens: Tokens, places: np.ndarray, output: int) -> list[tuple[int, int, float]]:
    """The start, end and weight of each part of one text, whose tokens lie at `places` in the string."""
    _, reached_pyramid = model.route(tokens)
    model = model.with_exit_margin(None if len(reached_pyramid) else 0.0)  # every variant takes the text's own route
    known_shares = model.known_shares(tokens)
    if model.linear is None:  # the rest was never read
        tokens = crop(tokens, model.architecture.fixed_length)
    length = len(tokens.words)
    if not length:
        return []
    starts = _part_starts(places[:length])
    ends = np.append(starts[1:], length)

    # A repeated word covers for itself, so its copies are also hidden together, and share what that adds.
    identities = tokens.keys[tokens.words] if len(starts) == length else starts
    _, kinds, copies = np.unique(identities, return_inverse=True, return_counts=True)
    (repeated,) = (copies > 1).nonzero()
    nothing, each_part = np.zeros((1, len(starts)), bool), np.eye(len(starts), dtype=bool)
    hidden_parts = np.concatenate([nothing, each_part, kinds == repeated[:, None]])

    evidence = []
    for first, last in batch_bounds(np.full(len(hidden_parts), length), _EFFORT):
        variants = _hide(tokens, hidden_parts[first:last].repeat(ends - starts, 1))
        logits = model.calibration.apply(model.logits(variants), known_shares)
        evidence.append(model.task.evidence(logits, output))
    falls = evidence[0][0] - np.concatenate(evidence)[1:]
    alone, together = falls[: len(starts)], falls[len(starts) :]
    shared = np.zeros(len(copies))
    shared[repeated] = (together - np.bincount(kinds, alone)[repeated]) / copies[repeated]
    weights = alone + shared[kinds]
    return list(zip(places[starts, 0].tolist(), places[ends - 1, 1].tolist(), weights.tolist(), strict=True))


def _part_starts(places: np.ndarray) -> np.ndarray:
    """The first token of each part. Tokens from one character, like the dots of an ellipsis, stay together."""
    previous_ends = np.append(0, places[:-1, 1])
    (starts,) = (places[:, 0] >= previous_ends).nonzero()
    most_parts = max(_EFFORT // len(places), _FEWEST_PARTS)
    return starts[:: math.ceil(len(starts) / most_parts)]


def _hide(text: Tokens, hidden: np.ndarray) -> Tokens:
    """A copy of the text for each row of `hidden`, with a word of no letters in place of the tokens that it marks."""
    blank = np.int32(len(text.keys))
    words = np.where(hidden, blank, text.words).ravel()
    offsets = np.arange(len(hidden) + 1) * len(text.words)
    return Tokens(
        offsets, words, np.append(text.keys, np.uint64(0)), text.letters, np.append(text.bounds, text.bounds[-1])
    )
