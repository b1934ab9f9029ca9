"""A Hugging Face model's vocabulary as plain text, with a leading space on each piece that starts a word."""

import json
from collections.abc import Callable
from pathlib import Path

import tokenizers

from dpcnn.errors import DPCNNError

_MARKED_SHARE = 0.01  # a vocabulary of whole words may still hold a stray mark

_from_bytes = tokenizers.decoders.ByteLevel().decode

_SPELLINGS: dict[str, Callable[[str], str]] = {
    "##": lambda piece: piece[2:] if piece.startswith("##") else f" {piece}",  # WordPiece
    "▁": lambda piece: piece.replace("▁", " "),  # SentencePiece, and model2vec
    "Ġ": lambda piece: _from_bytes([piece]),  # byte-level BPE
}


def read_word_pieces(folder: Path, name: str) -> dict[int, str]:
    """The pieces by their numbers. The marks say how to read them, as a converted model may lack a true decoder."""
    try:
        pieces, added = _read_vocabulary(folder)
    except Exception as error:  # tokenizers raises nothing narrower
        raise DPCNNError(
            f"{name} has no readable tokenizer.json, vocab.txt or vocab.json. Save it with a recent `transformers`."
        ) from error
    counts = {mark: sum(piece.startswith(mark) for piece in pieces) for mark in _SPELLINGS}
    mark = max(counts, key=counts.__getitem__)
    spell = _SPELLINGS[mark] if counts[mark] > _MARKED_SHARE * len(pieces) else _whole_word
    spelt = {number: spell(piece) for piece, number in pieces.items()}
    for number, token in added.items():
        spelt[number] = "" if token.special else _whole_word(token.content)
    return {number: spelt[number] for number in sorted(spelt) if spelt[number]}


def _whole_word(piece: str) -> str:
    return f" {piece}"


def _read_vocabulary(folder: Path) -> tuple[dict[str, int], dict[int, tokenizers.AddedToken]]:
    """The model's own pieces, and the tokens that were added to them."""
    if (path := folder / "tokenizer.json").exists():
        tokenizer = tokenizers.Tokenizer.from_file(str(path))
        return tokenizer.get_vocab(with_added_tokens=False), tokenizer.get_added_tokens_decoder()
    if (path := folder / "vocab.txt").exists():
        return tokenizers.models.WordPiece.read_file(str(path)), {}
    return {piece: int(number) for piece, number in json.loads((folder / "vocab.json").read_bytes()).items()}, {}
