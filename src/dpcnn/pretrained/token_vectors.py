"""Token vectors from a Hugging Face model, keyed so that our own tokenizer finds them."""

from itertools import pairwise
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
from safetensors import SafetensorError, safe_open

from dpcnn.errors import DPCNNError
from dpcnn.pretrained.hub import fetch
from dpcnn.text.ngrams import piece_keys
from dpcnn.text.tokenizer import Tokenizer, Tokens

_EMBEDDINGS = (
    *("word_embeddings.weight", "word_embedding.weight", "tok_embeddings.weight"),
    *("embed_tokens.weight", "embed_in.weight", "wte.weight", "shared.weight"),
)
_STATIC = ("embeddings", "embedding.weight")  # model2vec and sentence-transformers' static models
_SCRIPT_BLOCK = 128  # code points; letters in one such block count as one script
_PART_OF_A_CHARACTER = 0xFFFD


def read_token_vectors(name: str, tokenizer: Tokenizer, letters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys and vectors of a model's word pieces, in the scripts to which `letters` belong."""
    from dpcnn.pretrained.word_pieces import read_word_pieces  # it needs an extra

    folder = fetch(name)
    vectors, pieces = _read_embeddings(folder, name), read_word_pieces(folder, name)
    numbers, texts = np.array(list(pieces), int), list(pieces.values())
    (kept,) = (_usable(tokenizer(texts), letters) & (numbers < len(vectors))).nonzero()
    keys, sources = _key_pieces([texts[i] for i in kept], tokenizer)
    return keys, vectors[numbers[kept[sources]]]


def _usable(pieces: Tokens, letters: np.ndarray) -> np.ndarray:
    """Which pieces are one or two of our tokens, in the script of some of `letters`."""
    usable = (pieces.lengths > 0) & (pieces.lengths < 3)
    first_letters = pieces.letters[pieces.bounds[pieces.offsets[:-1][usable]]]
    in_script = np.isin(first_letters // _SCRIPT_BLOCK, np.unique(letters // _SCRIPT_BLOCK))
    usable[usable] = in_script & (first_letters != _PART_OF_A_CHARACTER)
    return usable


def _key_pieces(texts: list[str], tokenizer: Tokenizer) -> tuple[np.ndarray, np.ndarray]:
    """Distinct keys, and for each the place in `texts` of its piece."""
    pieces = tokenizer(texts)
    whole, continuing = piece_keys(pieces)
    inner = np.array([not text.startswith(" ") for text in texts], bool)
    # An inner piece also starts a word if it is one character, or never joins its neighbours: Chinese, punctuation.
    apart = (tokenizer([text * 2 for text in texts]).lengths > 1) | (np.fromiter(map(len, texts), int) == 1)
    groups = [(whole, ~inner), (continuing, inner), (whole, inner & apart)]
    keys = np.concatenate([group_keys[members] for group_keys, members in groups])
    sources = np.concatenate([members.nonzero()[0] for _, members in groups])
    # Of the pieces that fold to one key, the one spelt as we fold it wins: "movie" over "Movie", "," over "，".
    spellings = ["".join(map(pieces.spell, pieces.words[a:b])) for a, b in pairwise(pieces.offsets)]
    altered = np.array([normalize("NFD", text.strip()) != ours for text, ours in zip(texts, spellings, strict=True)])
    ranking = np.argsort(altered[sources], kind="stable")
    best = np.sort(ranking[np.unique(keys[ranking], return_index=True)[1]])
    return keys[best], sources[best]


def _read_embeddings(folder: Path, name: str) -> np.ndarray:
    """A row for each piece's number."""
    try:
        for path in sorted(folder.glob("*.safetensors")):
            with safe_open(path, "pt") as file:
                for key in file.keys():  # noqa: SIM118
                    if key in _STATIC:
                        return _static_vectors(file, key)
                    if key.endswith(_EMBEDDINGS):
                        return file.get_tensor(key).float().numpy()
    except (SafetensorError, IndexError, ValueError) as error:
        raise DPCNNError(f"The weights of {name} are damaged ({error}). Download them again.") from error
    raise DPCNNError(f"{name} has no token vectors in safetensors format. Name a text model that has.")


def _static_vectors(file: Any, key: str) -> np.ndarray:
    """In a model2vec file, pieces may share rows through `mapping`, and each may have a factor in `weights`."""
    vectors, tensors = file.get_tensor(key).float().numpy(), file.keys()
    if "mapping" in tensors:
        vectors = vectors[file.get_tensor("mapping").long().numpy()]
    if "weights" in tensors:
        vectors = vectors * file.get_tensor("weights").float().numpy().reshape(len(vectors), 1)
    return vectors
