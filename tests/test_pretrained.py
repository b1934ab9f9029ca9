import json
import logging
from fnmatch import fnmatch
from itertools import pairwise

import huggingface_hub
import numpy as np
import pytest
import torch
from networks import one_thread  # noqa: F401
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import dpcnn
from dpcnn.config import Config
from dpcnn.errors import DPCNNError
from dpcnn.export.conversion import to_light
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
    vocabulary = DPCNN.for_texts([training_text or text], 2, maps=2, pretrained=folder).tables["pretrained"].vocabulary
    assert np.array_equal(vocabulary.keys, keys)
    bags = vocabulary.features.of_regions(tokens, vocabulary.index, np.array([0, len(tokens.words) + 1]))
    return [[PIECES[int(vectors[row, 0])] for row in bags.rows[a:b]] for a, b in pairwise(bags.offsets[:-1])]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("PLAY, paris", [[" play"], [","], [" Paris"]]),
        ("unplayable playing un", [[" un", "play", "able"], [" play", "ing"], [" un"]]),
        ("Café cafés cafe", [[" cafe"], [" cafe"], [" cafe"]]),
        ("able sep un", [[], [], [" un"]]),
        ("我快递，が", [[" 我"], ["快", "快递"], ["递"], [","], ["が"]]),
    ],
)
def test_words_get_the_models_own_pieces(kind, text, expected, tmp_path):
    assert pieces_of(make_model(tmp_path, kind), text) == expected


TEXT, SPELT = "un playing 快递", [[" un"], [" play", "ing"], ["快", "快递"], ["递"]]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("decoder", [None, {"type": "WordPiece", "prefix": "##", "cleanup": True}])
def test_a_converted_tokenizer_needs_no_true_decoder(kind, decoder, tmp_path):
    folder, path = make_model(tmp_path, kind, "embeddings"), tmp_path / "tokenizer.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"decoder": decoder}))
    assert pieces_of(folder, TEXT) == SPELT


def test_model2vec_rows_are_mapped_and_weighted(tmp_path):
    folder, path = make_model(tmp_path, "sentencepiece", "embeddings"), tmp_path / "model.safetensors"
    tokenizer = make_tokenizer(Config())
    keys, plain = read_token_vectors(folder, tokenizer, letters := tokenizer([TEXT]).letters)
    numbers, count = plain[:, 0].astype(int), len(load_file(path)["embeddings"])
    shared, mapping, weights = np.int8([[1, 2], [-3, 4], [5, 6]]), np.arange(count) % 3, np.arange(count) / 2
    save_file({"embeddings": shared, "mapping": mapping, "weights": weights}, path)
    found_keys, found = read_token_vectors(folder, tokenizer, letters)
    assert np.array_equal(found_keys, keys) and np.array_equal(found, shared[numbers % 3] * numbers[:, None] / 2)
    save_file({"embeddings": shared, "mapping": mapping + 1}, path)
    with pytest.raises(DPCNNError, match="damaged"):
        read_token_vectors(folder, tokenizer, letters)


def test_a_model_in_a_subfolder_is_found_and_downloaded(monkeypatch, tmp_path):
    def download(name, allow_patterns):
        files = [path.relative_to(tmp_path).as_posix() for path in inner.iterdir()]
        assert all(any(fnmatch(file, pattern) for pattern in allow_patterns) for file in files)
        return tmp_path

    (inner := tmp_path / "0_StaticEmbedding").mkdir()
    make_model(inner, "wordpiece", "embedding.weight")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert pieces_of(str(tmp_path), TEXT) == pieces_of("some/model", TEXT) == SPELT


@pytest.mark.parametrize("kind", ["wordpiece", "bytes"])
def test_a_bare_vocabulary_file_is_enough(kind, tmp_path):
    folder, path = make_model(tmp_path, kind), tmp_path / "tokenizer.json"
    Tokenizer.from_file(str(path)).model.save(folder)  # vocab.txt, or vocab.json and merges.txt
    path.unlink()
    assert pieces_of(folder, TEXT) == SPELT


def test_whole_words_and_added_words_have_vectors(tmp_path):
    folder = make_model(tmp_path, "wordpiece")
    theirs = Tokenizer(models.WordLevel({"Play": 0, "play": 1, "un": 2}))
    theirs.add_tokens(["Paris"])
    theirs.save(str(tmp_path / "tokenizer.json"))
    assert pieces_of(folder, "play paris un") == [[" play"], [" Paris"], [" un"]]


def test_coverage_counts_running_words_and_not_punctuation(tmp_path, caplog):
    folder = make_model(tmp_path, "wordpiece")
    with caplog.at_level(logging.INFO, "dpcnn"):
        DPCNN.for_texts(["play, play, play, zzz"], 2, pretrained=folder)
        DPCNN.for_texts(["play zzz zzz zzz"], 2, pretrained=folder)
    assert [record.levelname for record in caplog.records] == ["INFO", "WARNING"]
    assert "covers 75.0% of the words in the training texts (1 of 2 distinct ones)" in caplog.messages[0]
    with pytest.raises(DPCNNError, match=r"covers 10\.0%"):
        DPCNN.for_texts(["play" + ", zzz" * 9], 2, pretrained=folder)


def test_views_of_another_language_are_refused(examples, tmp_path):
    views = dpcnn.pretrain([f"{word} кошка {word} собака дом" for word in "абвгдежз"] * 5, dim=2, epochs=1, threads=1)
    views.save(tmp_path / "russian.views")
    with pytest.raises(DPCNNError, match=r"russian\.views covers 0\.0%"):
        dpcnn.DPCNNClassifier(views=tmp_path / "russian.views").fit(*examples)


def test_only_the_scripts_of_the_training_texts_are_kept(tmp_path):
    folder = make_model(tmp_path, "sentencepiece", "embeddings")
    assert pieces_of(folder, "play да", "un words") == [[" play"], []]
    assert pieces_of(folder, "play да", "un слова") == [[" play"], [" да"]]
    with pytest.raises(DPCNNError, match=r"covers 0\.0% of the words"):
        DPCNN.for_texts(["مرحبا"], 2, pretrained=folder)


def test_the_vectors_are_frozen_and_exported(tmp_path):
    torch.manual_seed(0)
    texts = ["play 快递", "unplayable, cafés", "", "qqq"]
    network = DPCNN.for_texts(texts[:1], 2, maps=6, pretrained=make_model(tmp_path, "wordpiece")).eval()
    scores = to_light(network).scores(network.encoder.tokenizer(texts))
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
