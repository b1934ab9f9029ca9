"""What a frozen encoder makes of each text, kept on disk. The cells of a grid share most of their texts."""

import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
from corpora import RESULTS


class Readings:
    """Stands in for `Teacher.layer_means`. `saved` adds up the CPU seconds that the kept readings first took."""

    def __init__(self, encoder, read):
        RESULTS.mkdir(exist_ok=True)
        self.read, self.saved = read, 0.0
        self.database = sqlite3.connect(RESULTS / f"{Path(encoder).name}.sqlite", timeout=60)
        self.database.execute("create table if not exists readings (text primary key, layers, seconds)")

    def __call__(self, teacher, texts, *arguments):
        query = "select layers, seconds from readings where text = ?"
        found = {text: row for text in texts if (row := self.database.execute(query, [text]).fetchone())}
        self.saved += sum(seconds for _, seconds in found.values())
        if new := [text for text in texts if text not in found]:
            began = time.process_time()
            layers = self.read(teacher, new, *arguments)
            seconds = (time.process_time() - began) / len(new)
            rows = [(text, means.tobytes(), seconds) for text, means in zip(new, layers, strict=True)]
            with self.database:
                self.database.executemany("insert or ignore into readings values (?, ?, ?)", rows)
            found |= {text: row for text, *row in rows}
        width = teacher.model.config.hidden_size
        return np.stack([np.frombuffer(found[text][0], np.float16).reshape(-1, width) for text in texts])


@contextmanager
def kept_readings(encoder):
    from dpcnn.training.teaching.teacher import Teacher

    readings = Readings(encoder, Teacher.layer_means)
    with closing(readings.database), patch.object(Teacher, "layer_means", lambda *given: readings(*given)):
        yield readings


def sentence_vectors(texts, encoder):
    """The mean of the last layer, at a length of 1, as sentence-transformers gives it."""
    from dpcnn.config import Config
    from dpcnn.tasks import SingleLabel
    from dpcnn.training.runtime import Runtime
    from dpcnn.training.teaching.teacher import Teacher

    with kept_readings(encoder):
        layers = Teacher(encoder, SingleLabel([0, 1])).layer_means(texts, Config(), Runtime.of("cpu", 1))
    vectors = layers[:, -1].astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
