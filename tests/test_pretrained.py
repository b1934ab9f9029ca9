from itertools import pairwise

import huggingface_hub
import numpy as np
import pytest
import torch
from networks import one_thread  # noqa: F401
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from dpcnn.config import Config
from dpcnn.errors import DPCNNError
from dpcnn.export.graph import export
from dpcnn.network import DPCNN
from dpcnn.pretrained.token_vectors import read_token_vectors
from dpcnn.text.encoder import make_tokenizer

# A leading space marks a piece that starts a word. Rivals for one key come before the piece that should win.
PIECES = [
    " Play",
    " play",
    " un",
    " Paris",
    " cafe",
    "play",
    "ing",
    "able",
    " ，",
    ",",
    " 我",
    "快",
    "递",
    "快递",
    "が",
    " да",
]
KINDS = ["wordpiece", "sentencepiece", "bytes"]


def make_model(folder, kind, weights="embeddings.word_embeddings.weight"):
    """Each vector starts with its piece's number, so that a test can tell which piece it got."""
    if kind == "wordpiece":
        names = [piece[1:] if piece[0] == " " else "," if piece == "," else f"##{piece}" for piece in PIECES]
        theirs = Tokenizer(models.WordPiece({name: n for n, name in enumerate(names)}))
        theirs.decoder = decoders.WordPiece()
    elif kind == "sentencepiece":
        theirs = Tokenizer(models.Unigram([(piece.replace(" ", "▁"), -1.0) for piece in PIECES]))
        theirs.decoder = decoders.Metaspace()
    else:
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        names = [as_bytes.pre_tokenize_str(piece)[0][0] for piece in PIECES]
        names.append(names[PIECES.index("快")][:2])  # part of a character
        theirs = Tokenizer(models.BPE({name: n for n, name in enumerate(names)}, []))
        theirs.decoder = decoders.ByteLevel()
    theirs.add_special_tokens(["sep"])
    theirs.save(str(folder / "tokenizer.json"))
    vectors = np.random.default_rng(0).standard_normal((theirs.get_vocab_size(), 8), np.float32)
    vectors[:, 0] = np.arange(len(vectors))
    save_file({weights: vectors, "other": vectors[:2]}, folder / "model.safetensors")
    return str(folder)


def pieces_of(folder, text, training_text=None):
    tokenizer = make_tokenizer(Config())
    tokens = tokenizer([text])
    keys, vectors = read_token_vectors(folder, tokenizer, tokenizer([training_text or text]).letters)
    vocabulary = DPCNN.for_texts([training_text or text], 2, maps=2, pretrained=folder).vocabularies["pretrained"]
    assert np.array_equal(vocabulary.keys, keys)
    bags = vocabulary.features.of_regions(tokens, vocabulary.index, np.array([0, len(tokens.words) + 1]))
    return [[PIECES[int(vectors[row, 0])] for row in bags.rows[a:b]] for a, b in pairwise(bags.offsets[:-1])]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("PLAY, paris", [[" play"], [","], [" Paris"]]),
        ("unplayable playing", [[" un", "play", "able"], [" play", "ing"]]),
        ("Café cafés", [[" cafe"], [" cafe"]]),
        ("able sep", [[], []]),
        ("我快递，が", [[" 我"], ["快", "快递"], ["递"], [","], ["が"]]),
    ],
)
def test_words_get_the_models_own_pieces(kind, text, expected, tmp_path):
    assert pieces_of(make_model(tmp_path, kind), text) == expected


def test_only_the_scripts_of_the_training_texts_are_kept(tmp_path):
    folder = make_model(tmp_path, "sentencepiece", "embeddings")
    assert pieces_of(folder, "play да", "other words") == [[" play"], []]
    assert pieces_of(folder, "play да", "other слова") == [[" play"], [" да"]]
    with pytest.raises(DPCNNError, match="no vectors for the language"):
        DPCNN.for_texts(["مرحبا"], 2, pretrained=folder)


def test_the_vectors_are_frozen_and_exported(tmp_path):
    torch.manual_seed(0)
    texts = ["play 快递", "unplayable, cafés", "", "qqq"]
    network = DPCNN.for_texts(texts[:1], 2, maps=6, pretrained=make_model(tmp_path, "wordpiece")).eval()
    scores = export(network).scores(network.tokenizer(texts))
    np.testing.assert_allclose(scores, network(texts).detach(), atol=1e-4)
    table = network.tables["pretrained"]
    assert (table.weight.requires_grad, table.projection.weight.requires_grad) == (False, True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", None, "no readable tokenizer"),
        ("tokenizer.json", b"{", "no readable tokenizer"),
        ("model.safetensors", None, "no token vectors"),
        ("model.safetensors", b"cut short", "damaged"),
    ],
)
def test_unusable_folders_are_refused(name, content, message, tmp_path):
    folder = make_model(tmp_path, "wordpiece")
    (tmp_path / name).unlink()
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(DPCNNError, match=message):
        DPCNN.for_texts(["play"], 2, pretrained=folder)


def test_a_failed_download_is_explained(monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    with pytest.raises(DPCNNError, match=r"Cannot fetch 'some/model'.*ConnectionError"):
        DPCNN.for_texts(["play"], 2, pretrained="some/model")
