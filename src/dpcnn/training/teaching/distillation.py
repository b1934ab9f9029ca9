"""The student's corpus: the training texts, any unlabelled ones and near copies, with a teacher's answers."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from dpcnn.config import Config
from dpcnn.text.store import TokenStore
from dpcnn.training.corpus import Corpus
from dpcnn.training.parallel import from_first_process
from dpcnn.training.progress import show_progress
from dpcnn.training.pseudo_labels import Answers, with_answers
from dpcnn.training.runtime import Runtime
from dpcnn.training.teaching.frozen import Prototypes, Space, Stack, only_names
from dpcnn.training.teaching.perturbation import Perturber, nearest_words
from dpcnn.training.teaching.teacher import Teacher

Answerer = Callable[[list[str]], np.ndarray]  # texts to logits [texts, twins, outputs], the held twin first


@dataclass(frozen=True)
class _Copying:
    tokens: int  # in unlabelled texts and copies together; copies always get a third of it
    most: int  # copies of each text
    changed: float  # the share of a copy's tokens that are dropped or replaced
    strange: float  # the share that are followed by a word which no text need have


_FEWEST_TO_FINE_TUNE = 2_500  # rows
_FOR_FINE_TUNED = _Copying(1_500_000, 25, 0.25, 0.0)
_FOR_FROZEN = _Copying(200_000, 50, 0.3, 0.1)  # few texts hold few of the words that the student will meet
_MOST_KNOWN = 10_000  # unlabelled texts among which a frozen teacher looks for neighbours
_CHUNK = 20_000  # about this many tokens are read between looks at the clock

log = logging.getLogger("dpcnn")


def distil(config: Config, corpus: Corpus, store: TokenStore, runtime: Runtime) -> tuple[Corpus, float | None]:
    """The student's corpus, and the teacher's validation score. `store` must have kept its texts."""
    assert store.texts is not None and config.teacher
    teacher, texts = Teacher(config.teacher, corpus.task), store.texts
    frozen = teacher.head is not None and len(corpus.train) < _FEWEST_TO_FINE_TUNE
    copies = _copies(teacher, store, corpus, _FOR_FROZEN if frozen else _FOR_FINE_TUNED, config.seed)
    pool = [texts[row] for row in corpus.unlabeled]

    def teach() -> dict[str, Any]:
        state = runtime.checkpoint.load("answers") or {"parts": [], "score": None, "complete": False}
        if not state["complete"]:
            teacher.to(runtime.device)
            answer = (_frozen if frozen else _fine_tuned)(teacher, texts, corpus, config, runtime.part(0.5))
            if len(valid := corpus.valid):
                state["score"] = corpus.task.figure(answer([texts[row] for row in valid])[:, 0], corpus.truth(valid))
            _in_chunks(answer, pool + copies, _chunk(corpus), "answers", state, runtime)
        return state

    taught = from_first_process(teach)
    twins = list(torch.cat(taught["parts"]).numpy().swapaxes(0, 1))
    store.add([copies[: max(len(twins[0]) - len(pool), 0)]])
    log.info("The teacher labelled %s more texts.", f"{len(twins[0]):,}")
    return with_answers(replace(corpus, tokens=store.tokens()), Answers(twins[0], twins[-1], frozen)), taught["score"]


def _copies(teacher: Teacher, store: TokenStore, corpus: Corpus, copying: _Copying, seed: int) -> list[str]:
    assert store.texts is not None
    rows = np.append(corpus.train, corpus.unlabeled)  # never the validation rows
    known = {corpus.tokens.spell(word) for word in range(1, min(len(corpus.tokens.keys), 100_000))}
    neighbours = nearest_words(*teacher.words(), known)
    room = int(copying.tokens / _mean_length(corpus))
    count = min(max(room - len(corpus.unlabeled), room // 3), copying.most * len(rows))
    perturber = Perturber(
        [store.texts[row] for row in rows], store.tokenizer, neighbours, copying.changed, copying.strange
    )
    return perturber.copies(count, seed)


def _fine_tuned(teacher: Teacher, texts: list[str], corpus: Corpus, config: Config, runtime: Runtime) -> Answerer:
    if teacher.head is not None:
        teacher.fine_tune(texts, corpus, config, runtime)
    return lambda some: teacher.answer(some, config, runtime)[:, None]


def _frozen(teacher: Teacher, texts: list[str], corpus: Corpus, config: Config, runtime: Runtime) -> Answerer:
    labelled = len(corpus.labels)

    def read(some: list[str]) -> np.ndarray:
        return teacher.layer_means(some, config, runtime)

    state = runtime.checkpoint.load("layers") or {"parts": [], "complete": False}
    if not state["complete"]:
        _in_chunks(read, texts[: labelled + _MOST_KNOWN], _chunk(corpus), "layers", state, runtime, needed=labelled)
    layers = torch.cat(state["parts"]).numpy()
    pieces, places = teacher.encode(texts[: len(layers)]), dict(zip(texts, range(len(layers)), strict=False))
    familiar = np.append(corpus.train, np.arange(labelled, len(layers)))  # never the validation rows
    space = Space(layers[familiar], [pieces[row] for row in familiar])
    known = space.features(layers[:labelled], pieces[:labelled])
    twins: list[Any]
    if only_names(corpus) and len(layers) > labelled:
        twins = [Prototypes(corpus, known, corpus.train, space.features(layers[labelled:], pieces[labelled:]))]
    else:
        subsets = [corpus.train, corpus.everything] if corpus.refit and len(corpus.valid) else [corpus.train]
        twins = [Stack(corpus, known, rows) for rows in subsets]

    def answer(some: list[str]) -> np.ndarray:
        found = layers[[places.get(text, 0) for text in some]]
        if new := [place for place, text in enumerate(some) if text not in places]:
            found[new] = read([some[place] for place in new])
        features = space.features(found, teacher.encode(some))
        return np.stack([twin.logits(features) for twin in twins], 1)

    return answer


def _in_chunks(
    compute: Answerer, texts: list[str], size: int, name: str, state: dict[str, Any], runtime: Runtime, needed: int = 0
) -> None:
    """Complete `state["parts"]`, and keep it in the checkpoint. When time runs out, stop after the `needed` texts."""
    with show_progress("Labelling" if name == "answers" else "Reading") as bar:
        for start in range(len(state["parts"]) * size, len(texts), size):
            state["parts"].append(torch.from_numpy(compute(texts[start : start + size])).half())
            bar.reach(min((start + size) / len(texts), 1))
            runtime.checkpoint.offer(name, lambda: state)
            if runtime.seconds_left < 0 and start + size >= needed:
                break
    runtime.checkpoint.save(name, state | {"complete": True})


def _chunk(corpus: Corpus) -> int:
    return math.ceil(_CHUNK / _mean_length(corpus))


def _mean_length(corpus: Corpus) -> float:
    return corpus.tokens.lengths[np.append(corpus.train, corpus.unlabeled)].clip(max=400).mean() + 1
