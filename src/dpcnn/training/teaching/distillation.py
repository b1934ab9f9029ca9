"""The student's corpus: the training texts, any unlabelled ones and near copies, with a teacher's answers."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from dpcnn.config import Config
from dpcnn.tasks import SingleLabel
from dpcnn.text.store import TokenStore
from dpcnn.training.corpus import Corpus
from dpcnn.training.finishing.mixing import fit_weights
from dpcnn.training.finishing.truth import Truth, affordable
from dpcnn.training.hints import hints_pay
from dpcnn.training.parallel import from_first_process
from dpcnn.training.progress import show_progress
from dpcnn.training.pseudo_labels import Answers, with_answers
from dpcnn.training.runtime import Runtime
from dpcnn.training.teaching.frozen import Prototypes, Space, Stack, only_names
from dpcnn.training.teaching.perturbation import Perturber, nearest_words
from dpcnn.training.teaching.teacher import Teacher

Reader = Callable[[list[str]], dict[str, np.ndarray]]  # texts to named arrays, with a row a text


@dataclass(frozen=True)
class _Copying:
    tokens: int  # in all the copies, where there is no unlabelled text
    least_tokens: int  # that stay, however much there is
    most_each: int  # copies of each text
    changed: float  # the share of a copy's tokens that are dropped or replaced
    strange: float  # the share that are followed by a word which no text need have


_FEWEST_TO_FINE_TUNE = 2_500  # rows
_FOR_FINE_TUNED = _Copying(1_500_000, 500_000, 25, 0.25, 0.0)
_FOR_FROZEN = _Copying(100_000, 0, 50, 0.3, 0.1)  # few texts hold few of the words that the student will meet
_MORE_FOR_HINTS = 1.5  # times the copies: a student of many classes has more to learn from each
_POOL_WORTH = 2  # the copies that an unlabelled text stands for. 4,800 teach more than 13,500 copies do
_MOST_KNOWN = 10_000  # unlabelled texts among which a frozen teacher looks for neighbours
_TEMPERATURE_SPREAD = 0.5  # of its logarithm, so that few rows cannot move it far from 1
_CHUNK = 20_000  # about this many tokens are read between looks at the clock

log = logging.getLogger("dpcnn")


def distil(config: Config, corpus: Corpus, store: TokenStore, runtime: Runtime) -> tuple[Corpus, float | None]:
    """The student's corpus, and the teacher's validation score. `store` must have kept its texts."""
    assert store.texts is not None and config.teacher
    teacher, texts = Teacher(config.teacher, corpus.task), store.texts
    frozen = teacher.head is not None and len(corpus.train) < _FEWEST_TO_FINE_TUNE
    hinted = frozen and hints_pay(corpus)
    copying = _FOR_FROZEN if frozen else _FOR_FINE_TUNED
    if hinted:
        copying = replace(copying, tokens=int(_MORE_FOR_HINTS * copying.tokens))
    copies = _copies(teacher, store, corpus, copying, config.seed)
    repeated = len(corpus.labels) if hinted else 0  # the labelled texts, which are read again only for their hints
    asked = texts[len(corpus.labels) - repeated :] + copies

    def teach() -> dict[str, Any]:
        state = runtime.checkpoint.load("answers") or {"parts": [], "score": None, "complete": False}
        if not state["complete"]:
            teacher.to(runtime.device)
            if frozen:
                answer = _frozen(teacher, texts, corpus, config, runtime.part(0.5), hinted)
            else:
                answer = _fine_tuned(teacher, texts, corpus, config, runtime.part(0.5))
            if len(valid := corpus.valid):
                logits = answer([texts[row] for row in valid])["held"]
                state["score"] = corpus.task.figure(logits, corpus.truth(valid))
            _in_chunks(answer, asked, _chunk(corpus), "answers", state, runtime, needed=repeated + 1)
        return state

    taught = from_first_process(teach)
    found = _joined(taught["parts"])
    held = found["held"][repeated:]
    final = found["final"][repeated:] if "final" in found else held
    store.add([copies[: max(len(held) - len(corpus.unlabeled), 0)]])
    log.info("The teacher labelled %s more texts.", f"{len(held):,}")
    answers = Answers(held, final, calibrated=frozen, hints=found.get("hints"))
    return with_answers(replace(corpus, tokens=store.tokens()), answers), taught["score"]


def _copies(teacher: Teacher, store: TokenStore, corpus: Corpus, copying: _Copying, seed: int) -> list[str]:
    assert store.texts is not None
    rows = np.append(corpus.train, corpus.unlabeled)  # never the validation rows
    room, least = (int(tokens / _mean_length(corpus)) for tokens in (copying.tokens, copying.least_tokens))
    count = min(max(room - _POOL_WORTH * len(corpus.unlabeled), least), copying.most_each * len(rows))
    if not count:
        return []
    known = {corpus.tokens.spell(word) for word in range(1, min(len(corpus.tokens.keys), 100_000))}
    neighbours = nearest_words(*teacher.words(), known)
    perturber = Perturber(
        [store.texts[row] for row in rows], store.tokenizer, neighbours, copying.changed, copying.strange
    )
    return perturber.copies(count, seed)


def _fine_tuned(teacher: Teacher, texts: list[str], corpus: Corpus, config: Config, runtime: Runtime) -> Reader:
    temperature = 1.0
    if teacher.head is not None:
        teacher.fine_tune(texts, corpus, config, runtime)
        temperature = _temperature(teacher, texts, corpus, config, runtime)
    return lambda some: {"held": teacher.answer(some, config, runtime) / temperature}


def _temperature(teacher: Teacher, texts: list[str], corpus: Corpus, config: Config, runtime: Runtime) -> float:
    """Fine-tuning leaves a teacher too sure, which hides how clear each text is (Hinton et al. 2015)."""
    if not (len(corpus.valid) and isinstance(corpus.task, SingleLabel)):
        return 1.0
    rows = corpus.valid[affordable(corpus, corpus.valid)]
    logits = teacher.answer([texts[row] for row in rows], config, runtime)
    no_bias = np.zeros(corpus.task.outputs)
    (scale,), _ = fit_weights([logits], Truth.of(corpus, rows), [1.0], _TEMPERATURE_SPREAD, no_bias)
    return 1 / scale


def _frozen(
    teacher: Teacher, texts: list[str], corpus: Corpus, config: Config, runtime: Runtime, hinted: bool
) -> Reader:
    labelled = len(corpus.labels)

    def read(some: list[str]) -> dict[str, np.ndarray]:
        return {"layers": teacher.layer_means(some, config, runtime)}

    state = runtime.checkpoint.load("layers") or {"parts": [], "complete": False}
    if not state["complete"]:
        _in_chunks(read, texts[: labelled + _MOST_KNOWN], _chunk(corpus), "layers", state, runtime, needed=labelled)
    layers = _joined(state["parts"])["layers"]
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

    def answer(some: list[str]) -> dict[str, np.ndarray]:
        found = layers[[places.get(text, 0) for text in some]]
        if new := [place for place, text in enumerate(some) if text not in places]:
            found[new] = read([some[place] for place in new])["layers"]
        features = space.features(found, teacher.encode(some))
        answers = {name: twin.logits(features) for name, twin in zip(("held", "final"), twins, strict=False)}
        return answers | {"hints": features["last"]} if hinted else answers

    return answer


def _in_chunks(
    compute: Reader, texts: list[str], size: int, name: str, state: dict[str, Any], runtime: Runtime, needed: int = 0
) -> None:
    """Complete `state["parts"]`, and keep it in the checkpoint. When time runs out, stop after the `needed` texts."""
    with show_progress("Labelling" if name == "answers" else "Reading") as bar:
        for start in range(len(state["parts"]) * size, len(texts), size):
            found = compute(texts[start : start + size])
            state["parts"].append({key: torch.from_numpy(array).half() for key, array in found.items()})
            bar.reach(min((start + size) / len(texts), 1))
            runtime.checkpoint.offer(name, lambda: state)
            if runtime.seconds_left < 0 and start + size >= needed:
                break
    runtime.checkpoint.save(name, state | {"complete": True})


def _joined(parts: list[dict[str, torch.Tensor]]) -> dict[str, np.ndarray]:
    return {key: torch.cat([part[key] for part in parts]).numpy() for key in parts[0]}


def _chunk(corpus: Corpus) -> int:
    return math.ceil(_CHUNK / _mean_length(corpus))


def _mean_length(corpus: Corpus) -> float:
    return corpus.tokens.lengths[np.append(corpus.train, corpus.unlabeled)].clip(max=400).mean() + 1
