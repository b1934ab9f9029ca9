"""Views as stages of a training run, which a checkpoint keeps."""

import math
from dataclasses import replace

import numpy as np
import torch

from dpcnn.config import Config
from dpcnn.inference.archive import Archive
from dpcnn.pretrained.views import Views
from dpcnn.training.corpus import Corpus
from dpcnn.training.parallel import run_stage
from dpcnn.training.runtime import Runtime
from dpcnn.training.views.labeller import label_by_views
from dpcnn.training.views.pretraining import pretrain_views

# Stacked with the linear path on IMDB, a labeller on views takes a fifth off the error, and a pyramid on words 2%.
_TOKENS_FOR_VIEWS = 2_000_000
_VIEW_TOKENS = 10_000_000  # a labeller's views begin no further pass once they have read so many


def corpus_views(config: Config, corpus: Corpus, runtime: Runtime) -> Views:
    """Pretrained on the training and the unlabelled texts."""

    def compute() -> torch.Tensor:
        views = pretrain_views(config, corpus.tokens, _texts(corpus), runtime)
        return torch.frombuffer(views.archive.content, dtype=torch.uint8)

    content = bytearray(run_stage(runtime, "views", compute).numpy())
    return Views(Archive.parse(content, "views", "The checkpoint"))


def views_pay(corpus: Corpus) -> bool:
    """They need much text, and reach a student only through answers, which must outweigh the labels."""
    return _token_count(corpus) >= _TOKENS_FOR_VIEWS and len(corpus.unlabeled) >= len(corpus.train)


def views_and_scores(config: Config, corpus: Corpus, runtime: Runtime) -> tuple[Views, np.ndarray | None]:
    """New views, and every document's logits from a labeller that reads them, if time allows."""
    passes = min(config.view_epochs, math.ceil(_VIEW_TOKENS / _token_count(corpus)))
    views = corpus_views(replace(config, view_epochs=passes), corpus, runtime.part(0.6))

    def compute() -> torch.Tensor:
        runtime.seed(config.seed)  # a resumed run may have skipped what drew numbers before
        return label_by_views(views, corpus, config, runtime)

    scores = run_stage(runtime, "labeller", compute).numpy()
    return views, scores if len(scores) else None


def _texts(corpus: Corpus) -> np.ndarray:
    return np.append(corpus.train, corpus.unlabeled)


def _token_count(corpus: Corpus) -> int:
    return int(corpus.tokens.lengths[_texts(corpus)].sum())
