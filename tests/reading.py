"""What the tests of reading and writing files share."""

import io
import logging
import zipfile

import pytest

from dpcnn.data.reader import Examples, Source, read_chunks


def zipped(name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def source(tmp_path):
    def write(name, content, **flags):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Source(str(tmp_path / name), **flags)

    return write


@pytest.fixture(autouse=True)
def announcements(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("dpcnn"), "propagate", True)
    caplog.set_level(logging.INFO, "dpcnn")


def read(source):
    examples = Examples(source)
    texts = [text for chunk in examples for text in chunk]
    labels = examples.labels
    rows = [[labels.classes[code] for code in row.nonzero()[0]] for row in labels.matrix()]
    return texts, rows if labels.multilabel else [label for (label,) in rows]


def texts_of(source):
    return [text for chunk in read_chunks(source) for text in chunk.texts]
