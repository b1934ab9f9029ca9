"""Token vectors from a Hugging Face model, keyed so that our own tokenizer finds them."""

from itertools import pairwise
from pathlib import Path
from unicodedata import normalize

import numpy as np
from safetensors import SafetensorError, safe_open

from dpcnn.errors import DPCNNError
from dpcnn.text.ngrams import piece_keys
from dpcnn.text.tokenizer import Tokenizer

_EMBEDDINGS = ("word_embeddings.weight", "tok_embeddings.weight", "embed_tokens.weight", "wte.weight", "shared.weight")
_STATIC = ("embeddings", "embedding.weight")  # model2vec and sentence-transformers' static models


def fetch(name: str) -> Path:
    """The folder of a local or downloaded model. Only data is downloaded: no code and no pickles."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=["*.json", "model*.safetensors", "*.txt"]))
    except Exception as error:  # the hub, its HTTP client and its validators share no narrower base
        raise DPCNNError(
            f"Cannot fetch {name!r}: it is no local path, and Hugging Face gave {type(error).__name__}. Check the name "
            "(such as sentence-transformers/all-MiniLM-L6-v2) and the connection, or name a local folder."
        ) from error


def read_token_vectors(name: str, tokenizer: Tokenizer, letters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys and vectors of a model's word pieces, in the scripts to which `letters` belong."""
    import tokenizers

    folder = fetch(name)
    vectors = _read_embeddings(folder, name)
    try:
        theirs = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # it raises nothing narrower
        raise DPCNNError(f"{name} has no readable tokenizer.json. Save it with a recent `transformers`.") from error
    special = theirs.get_added_tokens_decoder()
    numbers = np.array([n for n in sorted(theirs.get_vocab().values()) if n not in special and n < len(vectors)])
    # Decoded after itself, a piece shows whether it starts a word, whatever mark its tokenizer uses for that.
    alone, twice = (theirs.decode_batch([[n] * times for n in numbers.tolist()]) for times in (1, 2))
    texts = [both[len(one) :] for one, both in zip(alone, twice, strict=True)]
    pieces = tokenizer(texts)
    usable = (pieces.lengths > 0) & (pieces.lengths < 3)
    first_letters = pieces.letters[pieces.bounds[pieces.offsets[:-1][usable]]]
    usable[usable] = np.isin(first_letters >> 7, np.unique(letters >> 7)) & (first_letters != 0xFFFD)
    (kept,) = usable.nonzero()
    texts, numbers, pieces = [texts[i] for i in kept], numbers[kept], pieces.take(kept)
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
    return keys[best], vectors[numbers[sources[best]]]


def _read_embeddings(folder: Path, name: str) -> np.ndarray:
    try:
        for path in sorted(folder.glob("*.safetensors")):
            with safe_open(path, "pt") as file:
                for key in file.keys():  # noqa: SIM118
                    if key.endswith(_EMBEDDINGS) or key in _STATIC:
                        return file.get_tensor(key).float().numpy()
    except SafetensorError as error:
        raise DPCNNError(f"The weights of {name} are damaged ({error}). Download them again.") from error
    raise DPCNNError(f"{name} has no token vectors in safetensors format. Name a text model that has.")
