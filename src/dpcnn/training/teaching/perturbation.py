"""Near copies of texts, for a teacher to label. They need not be grammatical: the teacher says what they now mean."""

import random

import numpy as np

from dpcnn.text.alphabet import stands_alone
from dpcnn.text.tokenizer import Tokenizer

_LONGEST = 2_000  # characters; the teacher reads no further


class Perturber:
    def __init__(
        self,
        texts: list[str],
        tokenizer: Tokenizer,
        neighbours: dict[str, list[str]],
        changed: float = 0.25,
        strange: float = 0.0,
    ) -> None:
        """`neighbours` lists words of similar meaning, which bring in words that the texts lack.

        A share of the tokens is `changed`: dropped or replaced. A `strange` share is followed by any word's neighbour.
        """
        self.changed, self.strange = changed, strange
        self.strangers = sorted({word for near in neighbours.values() for word in near})
        self.texts, self.tokenizer, self.neighbours = texts, tokenizer, neighbours

    def copies(self, count: int, seed: int) -> list[str]:
        generator = random.Random(seed)
        return [self._copy(generator) for _ in range(count)]

    def _copy(self, generator: random.Random) -> str:
        words, other = self._draw(generator), self._draw(generator)
        kind = generator.random()
        if kind < 0.25:  # a stretch of the text
            words = _stretch(words, generator)
        elif kind < 0.45:  # one text's start and another's end
            cut = generator.uniform(0.2, 0.8)
            words = words[: round(cut * len(words))] + other[round(cut * len(other)) :]
        changed = []
        for word in words:
            bare, chance = word.lstrip(), generator.random() / self.changed
            if chance >= 1:
                changed.append(word)
            elif chance > 0.4:
                changed.append(word.removesuffix(bare) + generator.choice(self.neighbours.get(bare.casefold(), [bare])))
            elif chance > 0.25:
                changed.append(generator.choice(other or [word]))
            if self.strange and self.strangers and generator.random() < self.strange:
                changed.append(word.removesuffix(bare) + generator.choice(self.strangers))
        return self._joined(changed).strip()

    def _joined(self, tokens: list[str]) -> str:
        """Two words that now meet stay two: as one, they would put a phrase of one text into the vocabulary."""
        text = ""
        for token in tokens:
            ends = text[-1:] + token[:1]
            glued = self.tokenizer.mode == "words" and ends.isalnum() and not any(map(stands_alone, ends))
            text += " " * glued + token
        return text

    def _draw(self, generator: random.Random) -> list[str]:
        """The tokens of a random text as they were written, each with the space before it."""
        text = " " + generator.choice(self.texts)[:_LONGEST]
        ends = self.tokenizer.locate(text)[1][:, 1].tolist()
        return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _stretch(words: list[str], generator: random.Random) -> list[str]:
    length = round(len(words) * generator.uniform(0.2, 0.8)) or 1
    start = generator.randint(0, max(len(words) - length, 0))
    return words[start : start + length]


def nearest_words(words: list[str], vectors: np.ndarray, wanted: set[str], count: int = 15) -> dict[str, list[str]]:
    """For each `wanted` word that has a vector, the words closest to it."""
    vectors = vectors - vectors.mean(0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    rows = [row for row, word in enumerate(words) if word in wanted]
    neighbours: dict[str, list[str]] = {}
    for start in range(0, len(rows) if len(words) > count + 1 else 0, 256):
        some = rows[start : start + 256]
        closest = np.argpartition(-(vectors[some] @ vectors.T), count + 1, axis=1)[:, : count + 1]
        neighbours |= {
            words[row]: [words[n] for n in sorted(near) if n != row] for row, near in zip(some, closest, strict=True)
        }
    return neighbours
