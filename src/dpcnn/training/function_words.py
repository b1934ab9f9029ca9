"""The words that a view is not asked to predict, found from the text itself, so that it works in any language."""

import unicodedata

import numpy as np
from scipy import sparse

from dpcnn.text.ngrams import count_words, most_frequent, sample
from dpcnn.text.tokenizer import Tokenizer, Tokens

_REMOVED, _CANDIDATES = 130, 300
_PASSAGE = 50  # tokens that count as one context
# They are as frequent and as evenly spread as function words, but they turn the meaning round.
_NEGATIONS = """
    no not never nor neither none nothing nobody without cannot t dont cant didnt doesnt isnt wont
    nicht kein keine keinen nie ohne niet geen nooit ikke inte ej ei ne pas jamais rien sans non mai senza
    ni nunca nada sin não nem sem nu nem sem není ne değil yok tidak bukan tak không chưa hindi si
    не нет ни без ні няма δεν μη όχι לא אין لا لم لن ليس ما مش نه نیست نہیں नहीं न मत না নয়
    不 没 沒 无 無 未 非 别 別 안 못 아니
"""


def function_words(tokens: Tokens, documents: np.ndarray, tokenizer: Tokenizer) -> np.ndarray:
    """The numbers of about 130 words: frequent punctuation, and the frequent words that say least about their passage.

    Frequency alone would also remove a corpus's topic words, such as "film" or "oil".
    """
    counted = sample(tokens, documents, 2_000_000)
    counts = count_words(counted, np.arange(len(counted.lengths)))
    common = most_frequent(counts, 5_000)
    columns = np.full(len(counts), len(common))
    columns[common] = np.arange(len(common))
    passages = np.repeat(np.arange(len(counted.lengths)), counted.lengths)
    passages += ((np.arange(len(passages)) - counted.offsets[passages]) // _PASSAGE > 0).cumsum() // _PASSAGE
    shape = (passages.max(initial=0) + 1, len(common) + 1)
    present = sparse.csc_array((np.ones(len(passages)), (passages, columns[counted.words])), shape).sign()[:, :-1]
    # How far the words beside each candidate are from the corpus's words at large (Kullback-Leibler divergence).
    beside = (present[:, :_CANDIDATES].T @ present).toarray()
    np.fill_diagonal(beside, 0)
    overall = beside.sum(0) + 1
    beside = beside + 0.1 * len(common) * overall / overall.sum()
    beside /= beside.sum(1, keepdims=True)
    divergence = (beside * np.log(beside * overall.sum() / overall)).sum(1)
    candidates = common[:_CANDIDATES]
    divergence[[unicodedata.category(tokens.spell(word)[0])[0] in "PZ" for word in candidates]] = -1
    ranked = candidates[np.argsort(divergence, kind="stable")]
    ranked = ranked[~np.isin(tokens.keys[ranked], tokenizer([_NEGATIONS]).keys)]
    return ranked[: min(_REMOVED, np.count_nonzero(counts) // 20)]
