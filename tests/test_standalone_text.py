"""The stand-alone graph's tokens and table sums, against the compiled code that they spell a second time."""

import random
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from awkward import SINGLE_TEXTS, awkward_batches

from dpcnn.export.standalone.bags import Regions
from dpcnn.export.standalone.builder import Graph
from dpcnn.export.standalone.check import as_inputs, open_session
from dpcnn.export.standalone.index import Index
from dpcnn.export.standalone.linear import linear_scores
from dpcnn.export.standalone.runs import first_occurrences, reduce_runs, with_neutral_row
from dpcnn.export.standalone.tables import StoredTable
from dpcnn.export.standalone.tokenizer import tokenize
from dpcnn.export.standalone.utf8 import END, decode
from dpcnn.inference.linear import LinearPath, SparseTable
from dpcnn.inference.tables import EmbeddingTable
from dpcnn.text.alphabet import build_alphabet
from dpcnn.text.bags import Features
from dpcnn.text.encoder import Vocabulary, learn_vocabulary
from dpcnn.text.ngrams import piece_keys
from dpcnn.text.tokenizer import Tokenizer

TOKENIZER = Tokenizer(build_alphabet(False))
TEXT = {"bytes": np.uint8, "lengths": np.int64}


def compile_graph(spell, **dtypes):
    """A function from vectors of these types to whatever `spell` makes of them."""
    graph = Graph()
    results = spell(*(graph.input(name, dtype, [None]) for name, dtype in dtypes.items()))
    session = open_session(graph.serialise({f"out{i}": (value, None) for i, value in enumerate(results)}, {}))
    return lambda **inputs: session.run(None, inputs)


def assert_same_tokens(run, tokenizer, texts):
    offsets, keys, starts, sizes, letters = run(**as_inputs(texts))
    expected = tokenizer(texts)
    found = ["".join(map(chr, letters[start : start + size])) for start, size in zip(starts, sizes, strict=True)]
    assert found == [expected.spell(word) for word in expected.words], ascii(texts)[:500]
    assert offsets.tolist() == expected.offsets.tolist()
    assert keys.tolist() == expected.keys.tolist()


def compile_tokenizer(tokenizer):
    return compile_graph(lambda *text: tokenize(decode(*text), tokenizer), **TEXT)


def test_every_code_point_is_decoded():
    codes = np.arange(0x110000)
    (found,) = compile_graph(lambda *text: [decode(*text)], **TEXT)(**as_inputs(["", "".join(map(chr, codes))]))
    assert np.array_equal(found, [END, *codes, END])


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([b"a\x80b"], "ab|"),
        ([b"caf\xe9 x"], "caf\ufffd x|"),
        ([b"\xe4\xb8", b"\xad"], "\ufffd||"),
        ([b"\xf4\x90\x80\x80", b"\xff\xbf\xbf\xbf"], "\ufffd|\ufffd|"),
        ([b"\xf0"], "\ufffd|"),
    ],
)
def test_broken_bytes_stay_in_their_own_text(parts, expected):
    run = compile_graph(lambda *text: [decode(*text)], **TEXT)
    (codes,) = run(bytes=np.frombuffer(b"".join(parts), np.uint8), lengths=np.array(list(map(len, parts))))
    assert "".join("|" if code == END else chr(code) for code in codes) == expected


@pytest.mark.parametrize("mode", ["words", "characters", "spaces"])
@pytest.mark.parametrize("keep_case", [False, True])
def test_tokens_agree(mode, keep_case):
    tokenizer = Tokenizer(build_alphabet(keep_case), mode, drops_dots=not keep_case)
    run = compile_tokenizer(tokenizer)
    for texts in [*awkward_batches(150), *([text] for text in SINGLE_TEXTS)]:
        assert_same_tokens(run, tokenizer, texts)


def test_every_assigned_character_folds_alike():
    characters = [chr(code) for code in [*range(0x3500), *range(0xA000, 0x20000), *range(0xE0000, 0xE0200), 0x10FFFF]]
    texts = ["a" + "\u0323".join(characters[start : start + 50]) for start in range(0, len(characters), 50)]
    assert_same_tokens(compile_tokenizer(TOKENIZER), TOKENIZER, texts)


@pytest.mark.parametrize("count", [0, 1, 2, 64, 20_000])
def test_the_index_finds_its_keys_and_no_others(count):
    keys, strangers = np.random.default_rng(count).integers(0, 2**64, (2, count + 100), np.uint64)
    index = Index.of(Vocabulary(keys[:count], Features()))
    run = compile_graph(lambda keys: [index.find(keys)], keys=np.uint64)
    assert index.sources[run(keys=keys[:count])[0]].tolist() == list(range(count))
    assert not run(keys=strangers)[0].any()


def test_first_occurrences():
    run = compile_graph(lambda keys: [first_occurrences(keys)], keys=np.uint64)
    for count in [0, 1, 2, 5, 100, 5_000]:
        generator = np.random.default_rng(count)
        keys = generator.choice(generator.integers(0, 2**64, count + 1, np.uint64), count)
        assert run(keys=keys)[0].nonzero()[0].tolist() == sorted(np.unique(keys, return_index=True)[1])


@pytest.mark.parametrize(("kind", "reference", "neutral"), [("add", np.sum, 0), ("max", np.max, -np.inf)])
def test_runs_of_any_size_are_reduced(kind, reference, neutral):
    offsets = np.cumsum([0, 0, 1, 7, 8, 9, 0, 64, 65, 700, 0])
    rows = np.random.default_rng(0).integers(-99, 9, (offsets[-1], 3)).astype(np.float32)

    def spell(offsets):
        return [reduce_runs(kind, with_neutral_row(kind, offsets.graph.constant(rows)).rows, offsets, 3)]

    (found,) = compile_graph(spell, offsets=np.int64)(offsets=offsets)
    assert np.array_equal(found, [reference(rows[a:b], 0, initial=neutral) for a, b in pairwise(offsets)])


def make_texts(seed, count):
    """Few letters, so that words, n-grams and parts repeat within a text, and some are unknown."""
    generator = random.Random(seed)

    def word():
        return "".join(generator.choices("abé中", [4, 4, 2, 1], k=generator.choice([1, 1, 1, 2, 2, 3, 6, 35, 200])))

    return [" ".join(word() for _ in range(generator.choice([0, 1, 2, 3, 9, 30]))) for _ in range(count)]


def make_table(features, width=3, projected=False):
    tokens = TOKENIZER(make_texts(0, 30))
    if features.pieces:
        keys = np.concatenate(piece_keys(TOKENIZER(["a", "ab", "e", "bé", "bbe", "中", "中 a", "a" * 24, "b" * 25])))
        keys = np.delete(keys, 9)  # "a" may start a word, and not continue one
    else:
        keys = np.unique(learn_vocabulary(tokens, np.arange(30), features, 400, 300, 1).keys)[::2].copy()
    vocabulary = Vocabulary(keys, replace(features, unknown=len(keys)) if features.unknown >= 0 else features)
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(len(vocabulary), 2 if projected else features.slots * width)).astype(np.float32)
    projection = generator.normal(size=(2, features.slots * width)).astype(np.float32) if projected else None
    return EmbeddingTable(vocabulary, rows, np.ones(len(rows), np.float32), projection)


BATCHES = [make_texts(1, 40), make_texts(2, 3), [""], ["", ""], ["a"], ["zz"], ["abab" * 100]]


@pytest.mark.parametrize(
    ("features", "projected"),
    [
        (Features(order=2, ordered=True, subwords=3, folded=True), False),
        (Features((1, 3), order=2, ordered=True, subwords=3), False),
        (Features((2, 5), ordered=True, unknown=0), True),
        (Features((1, 4), order=3, binary=True), False),
        (Features((3,), unknown=0), False),
        (Features((3,), order=2, pieces=True), True),
        (Features(order=2, pieces=True), False),
    ],
)
def test_region_sums_agree(features, projected):
    table = make_table(features, projected=projected).quantised()

    def spell(data, lengths, *regions):
        return [
            StoredTable(data.graph, table).sum_regions(tokenize(decode(data, lengths), TOKENIZER), Regions(*regions))
        ]

    run = compile_graph(spell, **TEXT, centres=np.int64, first=np.int64, end=np.int64)
    for texts in BATCHES:
        tokens = TOKENIZER(texts)
        starts = np.append(0, np.cumsum(tokens.lengths + 5))  # two regions hang over each end, and one is the gap
        bags = table.vocabulary.features.of_regions(tokens, table.vocabulary.index, starts, -2)
        first, end = (np.repeat(bounds, np.diff(starts)) for bounds in (tokens.offsets[:-1], tokens.offsets[1:]))
        centres = first + np.arange(starts[-1]) - np.repeat(starts[:-1], np.diff(starts)) - 2
        end[starts[1:] - 1] = 0
        (found,) = run(**as_inputs(texts), centres=centres, first=first, end=end)
        np.testing.assert_allclose(found, table.sum(bags), rtol=1e-4, atol=1e-4)


def as_sparse(table):
    kept = np.abs(table.rows) > 0.7
    starts = np.append(0, kept.sum(1).cumsum()).astype(np.uint32)
    columns = kept.nonzero()[1].astype(np.uint16)
    return SparseTable(table.vocabulary, starts, columns, table.rows[kept], table.scales, kept.shape[1]).quantised()


@pytest.mark.parametrize(
    "form", [lambda table: table, EmbeddingTable.quantised, as_sparse], ids=["float32", "int8", "sparse"]
)
@pytest.mark.parametrize("features", [Features(order=3, subwords=2, folded=True), Features(subwords=2), Features()])
def test_linear_scores_agree(features, form):
    path = LinearPath(form(make_table(features)), np.array([1, 2, 3], np.float32))
    run = compile_graph(lambda *text: [linear_scores(path, tokenize(decode(*text), TOKENIZER))], **TEXT)
    for texts in BATCHES:
        np.testing.assert_allclose(run(**as_inputs(texts))[0], path.scores(TOKENIZER(texts)), rtol=1e-4, atol=1e-4)
