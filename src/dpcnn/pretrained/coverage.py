"""How much of the training text a source of vectors knows."""

import logging

import numpy as np

from dpcnn.errors import DPCNNError
from dpcnn.text.hashing import build_index, find_all
from dpcnn.text.ngrams import count_words
from dpcnn.text.tokenizer import Tokens

# English models cover 13% of Arabic tweets and 8 to 27% of Chinese headlines; a multilingual one, 54% and 99%.
_IMPLAUSIBLE = 0.15
_POOR = 0.4

log = logging.getLogger("dpcnn")


def check_coverage(name: str, keys: np.ndarray, tokens: Tokens, documents: np.ndarray) -> None:
    """Report the share of running words that are among `keys`, and stop if the source cannot be meant for them."""
    counts = count_words(tokens, documents)
    # Every source knows numbers and punctuation, whatever its language.
    words = np.array([word for word in counts.nonzero()[0] if tokens.spell(word)[:1].isalpha()], int)
    if not len(words):
        words = counts.nonzero()[0]
    known = find_all(build_index(keys), tokens.keys[words]) >= 0
    share = counts[words[known]].sum() / max(counts[words].sum(), 1)
    finding = (
        f"{name} covers {share:.1%} of the words in the training texts "
        f"({known.sum():,} of {len(words):,} distinct ones)."
    )
    if share < _IMPLAUSIBLE:
        raise DPCNNError(f"{finding} Choose a source in their language, or a multilingual one.")
    if share < _POOR:
        log.warning("%s A source made for their language would help more.", finding)
    else:
        log.info("%s", finding)
