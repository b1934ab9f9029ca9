import gzip
import logging
import tracemalloc

import numpy as np
import pytest
import torch
from networks import one_thread  # noqa: F401
from reference import key, rows_of

from dpcnn.config import Config
from dpcnn.errors import DPCNNError
from dpcnn.export.conversion import to_light
from dpcnn.network import DPCNN
from dpcnn.pretrained.vector_files import read_vectors
from dpcnn.text.encoder import make_tokenizer

ENTRIES = ["</s>", "The", "the", "new york", "café", "中", "12", "unused", ","]
VALUES = np.random.default_rng(0).normal(size=(len(ENTRIES), 4)).round(4).astype(np.float32)
FOUND = {"the": 1, "cafe\u0301": 4, "中": 5, "12": 6, ",": 8}
TEXTS = ["The café, 中 12", "the missing york"]


def glove(words=ENTRIES, values=VALUES, end="\n"):
    return "".join(f"{word} {' '.join(map(str, row))}{end}" for word, row in zip(words, values, strict=True)).encode()


def text(words=ENTRIES, values=VALUES, end="\n"):
    return b"%d %d\n" % values.shape + glove(words, values, end)


def binary(words=ENTRIES, values=VALUES, end=b"\n"):
    entries = (f"{w.replace(' ', '_')} ".encode() + row.tobytes() + end for w, row in zip(words, values, strict=True))
    return b"%d %d\n" % values.shape + b"".join(entries)


FILES = {
    "word2vec.txt": text(),
    "word2vec.bin": binary(),
    "no-line-ends.bin": binary(end=b""),
    "glove.txt": glove(),
    "windows.txt": b"\xef\xbb\xbf" + glove(end="\r\n") + b"\r\n",
    "fasttext.vec": text(end=" \n"),
    "fasttext.vec.gz": gzip.compress(text(end=" \n")),
    "word2vec.bin.gz": gzip.compress(binary()),
}


def write(folder, content, name="vectors.txt"):
    (folder / name).write_bytes(content)
    return str(folder / name)


def read(path, wanted=(*FOUND, "missing", "york"), leading=0):
    keys, vectors = read_vectors(path, make_tokenizer(Config()), np.array(list(map(key, wanted)), np.uint64), leading)
    return dict(zip(keys.tolist(), vectors.tolist(), strict=True))


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_gives_the_wanted_words(name, tmp_path):
    assert read(write(tmp_path, FILES[name], name)) == {key(word): VALUES[n].tolist() for word, n in FOUND.items()}


def test_leading_words_come_too(tmp_path):
    assert set(read(write(tmp_path, text()), [","], 5)) == set(map(key, ["the", "cafe\u0301", ","]))


def test_a_large_file_is_streamed(tmp_path):
    values = np.random.default_rng(0).standard_normal((50_000, 100), np.float32)
    path = write(tmp_path, binary([f"w{n}" for n in range(len(values))], values))
    read(path, ["w0"])  # compiling is not to be counted
    tracemalloc.start()
    found = read(path, ["w4096", "w49999"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == {key(f"w{n}"): values[n].tolist() for n in (4096, 49_999)}
    assert peak < values.nbytes * 0.6


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.txt", b"", "neither a header nor a vector"),
        ("data.csv", b"text,label\nthe parcel is late,delivery\n", "is not a word2vec"),
        ("prose.txt", b"the parcel is late\n", "is not a word2vec"),
        ("noise.bin", np.random.default_rng(0).bytes(3000), "is not a word2vec"),
        ("short.vec", text()[: text().index(b"unused")], "promises 9 words, and it has 7"),
        ("cut.txt", glove()[:-15], "entry 9 has fewer than 4"),
        ("cut.bin", binary()[:-5], "middle of a vector"),
        ("cut.vec.gz", gzip.compress(text())[:-20], "damaged"),
        ("plain.vec.gz", text(), "gzip"),
        ("letters.txt", glove() + b"york 1 2 x 4\n", "damaged"),
        ("nan.txt", glove() + b"york 1 2 nan 4\n", "not finite"),
        ("flat.bin", b"1 0\nthe \n", "damaged"),
        ("foreign.txt", glove(["eins", "zwei"], VALUES[:2]), "none of the words"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_are_refused(name, content, message, tmp_path):
    with pytest.raises(DPCNNError, match="Cannot read the word vectors"):
        read(str(tmp_path / name))
    with pytest.raises(DPCNNError, match=message):
        read(write(tmp_path, content, name))


@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize("region_input", ["vectors", "mean"])
def test_the_network_starts_from_them_frozen_or_tuned(region_input, tuned, tmp_path, caplog):
    settings = {"region_input": region_input, "vectors": write(tmp_path, glove()), "tune_vectors": tuned}
    torch.manual_seed(0)
    with caplog.at_level(logging.INFO, "dpcnn"):
        network = DPCNN.for_texts(TEXTS, 2, preset="paper", maps=6, depth=3, dropout=0.0, **settings)
    assert "covers 66.7% of the words in the training texts (3 of 5 distinct ones)" in caplog.text
    table, rows = network.tables["words"].weight, rows_of(network.tables["words"].vocabulary.keys)
    before = table.detach().clone()
    assert np.array_equal(before[[rows[key(word)] for word in FOUND]], VALUES[list(FOUND.values())])
    assert before[rows[key("missing")]].isfinite().all()
    network(TEXTS).square().sum().backward()
    torch.optim.Adam(network.parameters()).step()
    assert torch.equal(table, before) != tuned


def test_as_pretrained_input_they_cover_words_that_training_never_saw(tmp_path):
    torch.manual_seed(0)
    network = DPCNN.for_texts(TEXTS, 2, maps=6, region_input="none", pretrained=write(tmp_path, text())).eval()
    texts = ["unused", "nowhere", "absent"]
    scores = to_light(network).scores(network.encoder.tokenizer(texts))
    np.testing.assert_allclose(scores, network(texts).detach(), atol=1e-4)
    assert not network.tables["pretrained"].weight.requires_grad
    assert scores[0].tolist() != scores[1].tolist() == scores[2].tolist()
