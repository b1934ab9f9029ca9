"""A whole training run, from labelled texts to a model."""

import logging
import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch

from dpcnn.config import Config
from dpcnn.data.labels import Labelled
from dpcnn.errors import DPCNNError
from dpcnn.export.conversion import to_light
from dpcnn.inference.model import Model
from dpcnn.network import DPCNN
from dpcnn.pretrained.inputs import check_views, gather_inputs, ngram_vectors, split_like_views, view_inputs
from dpcnn.pretrained.views import Views
from dpcnn.sizing import for_student_of_views, sized
from dpcnn.tasks import MultiLabel, SingleLabel
from dpcnn.text.encoder import make_tokenizer
from dpcnn.text.inputs import Input
from dpcnn.text.store import TokenStore
from dpcnn.training.corpus import Corpus, read_corpus
from dpcnn.training.finishing.assembly import assemble
from dpcnn.training.finishing.compression import Snapshot
from dpcnn.training.hints import without_hints
from dpcnn.training.linear.trainer import TrainedLinear, folds_of, train_linear
from dpcnn.training.loop import Loop, Watch
from dpcnn.training.parallel import require_agreement, run_stage
from dpcnn.training.pseudo_labels import Answers, sharpened, with_answers
from dpcnn.training.runtime import Runtime, world_size
from dpcnn.training.self_training import answer_pool, path_scores
from dpcnn.training.step import LONGEST_TEXT
from dpcnn.training.targets import class_totals
from dpcnn.training.views.pretraining import pretrain_views
from dpcnn.training.views.stages import corpus_views, views_and_scores, views_pay

_SMALL_STEP = 10_000_000  # positions times maps squared
_REFIT_REPEATS = 3  # of each held-out row
_REFIT_LENGTH, _REFIT_RATE = 1 / 6, 0.6  # as shares of the first run's epochs and rate

log = logging.getLogger("dpcnn")


@dataclass(frozen=True)
class Data:
    train: Labelled
    valid: Labelled | None = None
    unlabeled: Iterable[list[str]] | None = None
    sample_weight: np.ndarray | None = None
    views: Sequence[Views] = ()


def train(config: Config, data: Data, runtime: Runtime) -> Model:
    config = split_like_views(config, data.views)
    with runtime.active(config.seed):
        store, corpus, inputs = prepare(config, data, runtime)
        views, record = list(data.views), {}
        if config.teacher:
            from dpcnn.training.teaching.distillation import distil

            corpus, score = distil(config, corpus, store, runtime.part(0.6))
            record = {} if score is None else {"validation": {"teacher": score}}
        elif data.unlabeled is not None and _trains_views(config, corpus):
            views.append(corpus_views(config, corpus, runtime.part(0.4)))
        elif len(corpus.unlabeled):
            config, inputs, corpus = _self_train(config, inputs, corpus, runtime.part(0.35))
        if corpus.soft is not None:  # its texts bring new words
            inputs |= gather_inputs(replace(config, pretrained=None), corpus.tokens, corpus.train, corpus.sources)
        linear = None
        if config.linear:
            # A teacher's doubts are worth learning, but the linear path takes nothing from a probability under a half.
            linear = train_linear(sharpened(corpus) if config.teacher else corpus, config, runtime.part(0.4))
        return train_pyramid(size(config, corpus), inputs | view_inputs(views), corpus, linear, runtime, record)


def train_pyramid(
    config: Config,
    inputs: dict[str, Input],
    corpus: Corpus,
    linear: TrainedLinear | None,
    runtime: Runtime,
    record: dict[str, Any],
    watch: Watch | None = None,
    make_network: Callable[[Config, dict[str, Input], Corpus], DPCNN] | None = None,
) -> Model:
    with replace(runtime, threads=_useful_threads(config, corpus, runtime)).active(config.seed):
        network = (make_network or new_network)(config, inputs, corpus)
        # Where there are proxies, the true rows are too few to pick an epoch by, and the last is kept.
        watched = corpus if len(corpus.true_valid) == len(corpus.valid) else replace(corpus, valid=corpus.valid[:0])
        history = Loop(network, watched, runtime.part(0.72 if corpus.refit else 0.85)).run(watch)
        if history[-1]["epoch"] < 1 and math.isfinite(runtime.deadline):
            log.warning("The time budget let the network see only %.0f%% of its texts.", 100 * history[-1]["epoch"])
        held = Snapshot.of(without_hints(network, corpus.task.outputs), corpus)
        if corpus.refit and len(corpus.valid):
            _refit(network, corpus.for_refit, history[-1]["epoch"], runtime.part(0.45))
    return assemble(without_hints(network, corpus.task.outputs), held, linear, corpus, record | {"history": history})


def new_network(config: Config, inputs: dict[str, Input], corpus: Corpus) -> DPCNN:
    """Independent labels start at their log-odds. From even odds, learning that most are absent ruins the features."""
    outputs = corpus.task.outputs
    network = DPCNN(config, inputs, outputs if corpus.hints is None else outputs + corpus.hints.shape[1])
    if isinstance(corpus.task, MultiLabel):
        rows = corpus.true_train
        present = class_totals(corpus.labels, rows)
        log_odds = np.log((present + 0.5) / (len(rows) - present + 0.5))
        network.head.get_parameter("output.bias").data[:outputs] = torch.from_numpy(log_odds)
    return network


def _refit(network: DPCNN, corpus: Corpus, epochs_done: float, runtime: Runtime) -> None:
    """Learn the held-out rows too. A short second run that meets them more often gives most of a whole one's gain."""
    config = network.config
    rows = np.append(corpus.train, corpus.valid.repeat(_REFIT_REPEATS))
    rows = np.random.default_rng(config.seed).permutation(rows)
    rows = np.resize(rows, int(len(rows) * epochs_done * _REFIT_LENGTH) + 1)
    network.config = replace(config, epochs=1, learning_rate=_REFIT_RATE * config.learning_rate, validate_every=None)
    Loop(network, replace(corpus, train=rows, valid=rows[:0]), runtime, "refit").run()
    network.config = config


def prepare(config: Config, data: Data, runtime: Runtime) -> tuple[TokenStore, Corpus, dict[str, Input]]:
    """Read and check all that a run was given, and open its checkpoint."""
    vectors = config.pretrained or config.teacher
    if config.region_input == "none" and not (data.views or data.unlabeled or vectors):
        raise DPCNNError("region_input=none leaves the network no input. Add --views, --unlabeled or --pretrained.")
    store = TokenStore(make_tokenizer(config), keep_texts=bool(config.teacher))
    corpus = read_corpus(config, store, data.train, data.valid, data.unlabeled or (), data.sample_weight)
    inputs = gather_inputs(replace(config, pretrained=vectors), corpus.tokens, corpus.train)
    check_views(data.views, corpus.tokens, corpus.train)
    views = [zlib.crc32(file.archive.content) for file in data.views]
    rows = [zlib.crc32(source.rows.tobytes()) for source in inputs.values() if source.rows is not None]
    begin(config, corpus, runtime, {"views": views, "word vectors": rows})
    return store, corpus, inputs


def begin(config: Config, corpus: Corpus, runtime: Runtime, checksums: dict[str, Any]) -> None:
    """Open the checkpoint. `checksums` are of whatever else the run starts from."""
    _announce_cuts(config, corpus)
    identity = asdict(config) | checksums | {"data": corpus.checksum, "numbers of processes": world_size()}
    runtime.checkpoint.begin(identity)
    require_agreement(identity, "read different data or settings. Give every machine the same")


def pretrain(config: Config, texts: Iterable[list[str]], runtime: Runtime) -> Views:
    store = TokenStore(make_tokenizer(config))
    documents = store.add(texts)
    return pretrain_views(config, store.tokens(), documents, runtime)


def size(config: Config, corpus: Corpus) -> Config:
    tokens, task = int(corpus.tokens.lengths[corpus.train].sum()), corpus.task
    rows, multilabel = len(corpus.train), isinstance(task, MultiLabel)
    mostly_answers = rows > 2 * len(corpus.true_train)  # long texts or a time budget leave too few to regularise with
    return sized(config, rows, tokens, task.outputs, multilabel, mostly_answers, corpus.calibrated)


def _useful_threads(config: Config, corpus: Corpus, runtime: Runtime) -> int:
    """Small steps gain a tenth from a second thread, and take many times longer if another program holds its core."""
    assert config.batch_size and config.maps
    positions = config.batch_size * (config.fixed_length or corpus.tokens.lengths[corpus.train].mean())
    return runtime.threads if positions * config.maps**2 > _SMALL_STEP else 1


def _trains_views(config: Config, corpus: Corpus) -> bool:
    """Otherwise unlabelled text is for self-training, which needs competing classes and a linear path."""
    both_paths = config.preset == "auto" and config.linear and config.region_input != "none"
    return not (both_paths and isinstance(corpus.task, SingleLabel))


def _self_train(
    config: Config, inputs: dict[str, Input], corpus: Corpus, runtime: Runtime
) -> tuple[Config, dict[str, Input], Corpus]:
    """The student's settings, inputs and corpus. Given rows enough, a first network helps to answer the pool."""
    many_rows, scores, through_views = len(corpus.valid) and not folds_of(corpus), None, False
    if many_rows and views_pay(corpus):
        views, scores = views_and_scores(size(config, corpus), corpus, runtime.part(0.7))
        if through_views := scores is not None:
            config, inputs = for_student_of_views(config), inputs | {"ngrams": ngram_vectors(views)}
    elif many_rows:
        scores = _first_pyramid_scores(size(config, corpus), inputs, corpus, runtime.part(0.7))

    def compute() -> list[torch.Tensor]:
        answers = answer_pool(corpus, config, runtime, scores)
        return [torch.from_numpy(answers.held), torch.from_numpy(answers.final)]

    held, final = run_stage(runtime, "answers", compute)
    corpus = with_answers(corpus, Answers(held.numpy(), final.numpy(), calibrated=True))
    return config, inputs, corpus if through_views else sharpened(corpus)


def _first_pyramid_scores(config: Config, inputs: dict[str, Input], corpus: Corpus, runtime: Runtime) -> np.ndarray:
    with replace(runtime, threads=_useful_threads(config, corpus, runtime)).active(config.seed):
        network = new_network(config, inputs, corpus)
        Loop(network, corpus, runtime, "labeller").run()
    return path_scores(to_light(network), corpus.tokens)


def _announce_cuts(config: Config, corpus: Corpus) -> None:
    limit = config.fixed_length or LONGEST_TEXT
    if longer := int((corpus.tokens.lengths[corpus.train] > limit).sum()):
        fate = (
            "and are cut there (fixed_length)" if config.fixed_length else "so each step learns from a window of them"
        )
        log.info("%s training text(s) have more than %s tokens, %s.", f"{longer:,}", f"{limit:,}", fate)
