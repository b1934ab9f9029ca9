"""The old network with more words and more outputs. Until it is trained, it gives the old outputs the old logits."""

from dataclasses import replace

import numpy as np
import torch

from dpcnn.config import Config
from dpcnn.export.conversion import stored_inputs
from dpcnn.inference.model import Model
from dpcnn.inference.tables import EmbeddingTable
from dpcnn.network import DPCNN
from dpcnn.text.encoder import Vocabulary, region_vocabulary
from dpcnn.text.hashing import find_all
from dpcnn.text.inputs import Input
from dpcnn.training.continuing.words import known_words, with_words, zipf_shares
from dpcnn.training.corpus import Corpus


def grown_inputs(config: Config, model: Model, corpus: Corpus) -> dict[str, Input]:
    """Pretrained vectors and views are frozen, and stay as they are."""
    inputs = stored_inputs(model)
    if "words" in inputs and not inputs["words"].frozen:
        vocabulary, rows = _grown_table(config, model, corpus)
        inputs["words"] = replace(inputs["words"], vocabulary=vocabulary, rows=rows)
    return inputs


@torch.no_grad()
def copy_weights(old: DPCNN, network: DPCNN, places: np.ndarray) -> None:
    """All but the tables, which came with the inputs. The old outputs go to these `places`."""
    network.encoder.tokenizer = old.encoder.tokenizer
    tables = [table.weight for table in old.tables.values()]
    for name, weight in old.named_parameters():
        if name.startswith("head.output."):
            network.get_parameter(name)[torch.from_numpy(places).long()] = weight[: len(places)]
        elif not any(weight is table for table in tables):
            network.get_parameter(name).copy_(weight)


def _grown_table(config: Config, model: Model, corpus: Corpus) -> tuple[Vocabulary, np.ndarray]:
    """A new entry starts as it was read while unknown: as the row of unknown words, as its subwords, or as nothing."""
    table, rows = model.pyramid.tables["words"], corpus.true_train
    old, new = table.vocabulary, region_vocabulary(config, corpus.tokens, rows, corpus.sources)
    new_words = new.keys[: len(new.words.words)] if new.words else new.keys
    old_words = known_words(model)
    # A table may not say which of its keys are words, but those that the new texts have must be.
    old_words = np.append(old_words, np.setdiff1d(np.intersect1d(old.keys, corpus.tokens.keys), old_words))
    words = _merged_by_frequency(old_words, new_words, corpus.earlier_rows, len(rows))
    keys = np.append(words, np.setdiff1d(np.append(old.keys, new.keys), words))
    features = replace(old.features, unknown=len(keys) if old.features.unknown >= 0 else -1)
    tokens, numbers = with_words(corpus.tokens, words)
    vocabulary = Vocabulary(keys, features, tokens.alone(numbers))

    old_rows = np.full(len(vocabulary), -1)
    old_rows[: len(keys)] = find_all(old.index, keys)
    known = old_rows >= 0
    folded = np.zeros((len(vocabulary), table.rows.shape[1]), np.float32)
    folded[known] = table.rows[old_rows[known]] * table.scales[old_rows[known], None]
    # Words that the new texts spell get their subwords taken out again. The others will not be read in training.
    vocabulary, weights = EmbeddingTable(vocabulary, folded, np.ones(len(folded), np.float32)).unfolded()
    weights[~known] = table.rows[-1] * table.scales[-1] if features.unknown >= 0 else 0
    return vocabulary, weights


def _merged_by_frequency(old: np.ndarray, new: np.ndarray, old_rows: int, new_rows: int) -> np.ndarray:
    """Two lists of words as one, each with the most frequent first."""
    keys, places = np.unique(np.append(old, new), return_inverse=True)
    frequencies = np.bincount(places, np.append(old_rows * zipf_shares(len(old)), new_rows * zipf_shares(len(new))))
    return keys[np.argsort(-frequencies, kind="stable")]
