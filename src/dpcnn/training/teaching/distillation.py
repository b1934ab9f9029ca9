"""The student's corpus: the training texts, any unlabelled ones and near copies, with a teacher's answers."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from dpcnn.config import Config
from dpcnn.text.store import TokenStore
from dpcnn.training.corpus import Corpus
from dpcnn.training.parallel import from_first_process
from dpcnn.training.progress import show_progress
from dpcnn.training.runtime import Runtime
from dpcnn.training.teaching.perturbation import Perturber, nearest_words
from dpcnn.training.teaching.teacher import Teacher

_EXTRA_TOKENS = 1_500_000  # in unlabelled texts and copies together; copies always get a third of it
_MOST_COPIES = 25  # of each text
_CHUNK = 20_000  # about this many tokens are labelled between looks at the clock

log = logging.getLogger("dpcnn")


def distil(config: Config, corpus: Corpus, store: TokenStore, runtime: Runtime) -> tuple[Corpus, float | None]:
    """The student's corpus, and the teacher's validation score. `store` must have kept its texts."""
    assert store.texts is not None and config.teacher
    teacher = Teacher(config.teacher, corpus.task)
    texts, labelled = store.texts, len(corpus.weights)
    sources = [texts[row] for row in np.append(corpus.train, corpus.unlabeled)]  # never the validation rows
    known = {corpus.tokens.spell(word) for word in range(1, min(len(corpus.tokens.keys), 100_000))}
    perturber = Perturber(sources, store.tokenizer, nearest_words(*teacher.words(), known))
    room = int(_EXTRA_TOKENS / _mean_length(corpus))
    copies = min(max(room - len(corpus.unlabeled), room // 3), _MOST_COPIES * len(sources))
    extra = sources[len(corpus.train) :] + perturber.copies(copies, config.seed)
    taught = from_first_process(lambda: _teach(teacher, texts, extra, config, corpus, runtime))
    answers = np.concatenate([chunk.numpy() for chunk in taught["answers"]])
    store.add([extra[len(corpus.unlabeled) : len(answers)]])
    soft = np.concatenate([corpus.truth(np.arange(labelled)), answers], dtype=np.float16)
    weights = np.append(corpus.weights, np.ones(len(answers), np.float32))
    train = np.append(corpus.train, np.arange(labelled, len(soft)))
    log.info("The teacher labelled %s more texts.", f"{len(answers):,}")
    return replace(corpus, tokens=store.tokens(), train=train, weights=weights, soft=soft), taught["score"]


def _mean_length(corpus: Corpus) -> float:
    return corpus.tokens.lengths[corpus.train].clip(max=400).mean() + 1


def _teach(
    teacher: Teacher, texts: list[str], extra: list[str], config: Config, corpus: Corpus, runtime: Runtime
) -> dict[str, Any]:
    checkpoint, task = runtime.checkpoint, corpus.task
    state = checkpoint.load("answers") or {"answers": [], "score": None, "complete": False}
    if state["complete"]:
        return state
    teacher.to(runtime.device)
    if teacher.head is not None:
        teacher.fine_tune(texts, corpus, config, runtime.part(0.5))
    if len(valid := corpus.valid):
        logits = teacher.answer([texts[row] for row in valid], config, runtime)
        state["score"] = task.figure(logits, corpus.truth(valid))
    size = math.ceil(_CHUNK / _mean_length(corpus))
    with show_progress("Labelling") as bar:
        for start in range(len(state["answers"]) * size, len(extra), size):
            logits = teacher.answer(extra[start : start + size], config, runtime)
            state["answers"].append(torch.from_numpy(task.targets(task.predictions(logits))).half())
            bar.reach(min((start + size) / len(extra), 1))
            checkpoint.offer("answers", lambda: state)
            if runtime.seconds_left < 0:
                break
    checkpoint.save("answers", state | {"complete": True})
    return state
