"""The words that a view is not asked to predict, found from the text itself, so that it works in any language."""

import unicodedata

import numpy as np
from scipy import sparse

from dpcnn.text.ngrams import count_words, most_frequent, sample
from dpcnn.text.tokenizer import Tokenizer, Tokens

_REMOVED, _CANDIDATES, _CONTEXT_WORDS = 130, 250, 2_000
_LEAST = 20  # occurrences, below which nothing can be told about a word
_PASSAGE = 250  # tokens that count as one context
# They are as frequent and as evenly spread as function words, but they turn the meaning round.
_NEGATIONS = """
    no not never nor neither none nothing nobody without cannot t dont cant didnt doesnt isnt wont
    nicht kein keine keinen nie ohne niet geen nooit ikke inte ej ei ne pas jamais rien sans non mai senza
    ni nunca nada sin não nem sem nu není değil yok tidak bukan tak không chưa hindi si
    не нет ни без ні няма δεν μη όχι לא אין لا لم لن ليس ما مش نه نیست نہیں नहीं न मत না নয়
    不 没 沒 无 無 未 非 别 別 안 못 아니
"""


def function_words(tokens: Tokens, documents: np.ndarray, tokenizer: Tokenizer) -> np.ndarray:
    """The numbers of up to 130 words: frequent punctuation, and the frequent words that say least about their passage.

    Frequency alone would also remove a corpus's topic words, such as "bad" or "oil".
    """
    counted = sample(tokens, documents, 2_000_000)
    counts = count_words(counted, np.arange(len(counted.lengths)))
    common = most_frequent(counts, _CONTEXT_WORDS)
    candidates = most_frequent(counts, _CANDIDATES, _LEAST)  # the first of `common`
    places = np.arange(len(counted.words)) - counted.offsets[:-1].repeat(counted.lengths)
    passages = (places % _PASSAGE == 0).cumsum()
    shape = passages.max(initial=0) + 2, len(counts)
    present = sparse.csr_array((np.ones(len(passages)), (passages, counted.words)), shape)[:, common].sign()
    # A chi-squared distance. It multiplies two halves of the text, as a square would count a rare word's noise.
    distances = np.abs((_surprise(present[::2], len(candidates)) * _surprise(present[1::2], len(candidates))).sum(1))
    distances[[unicodedata.category(tokens.spell(word)[0])[0] in "PZ" for word in candidates]] = -1
    ranked = candidates[np.argsort(distances, kind="stable")]
    ranked = ranked[~np.isin(tokens.keys[ranked], tokenizer([_NEGATIONS]).keys)]
    return ranked[: min(_REMOVED, 2 * len(candidates) // 3, np.count_nonzero(counts) // 10)]


def _surprise(present: sparse.csr_array, candidates: int) -> np.ndarray:
    """How much more often than by chance each of the first words shares a passage with each other word."""
    together = (present[:, :candidates].T @ present).toarray()
    np.fill_diagonal(together, 0)
    totals = together.sum(1, keepdims=True) + 1
    expected = (together.sum(0) + 1) / (totals.sum() + 1)
    surprise = (together / totals - expected) / np.sqrt(expected)
    np.fill_diagonal(surprise, 0)
    return surprise
