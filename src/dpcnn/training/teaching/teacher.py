"""A transformer that answers for the user's labels: fine-tuned here, or taken as the user fine-tuned it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dpcnn.config import Config
from dpcnn.data.labels import encode_labels
from dpcnn.errors import DPCNNError
from dpcnn.network.batch import to_device
from dpcnn.tasks import Task
from dpcnn.text.tokenizer import batch_bounds
from dpcnn.training.corpus import Corpus
from dpcnn.training.loop import triangle
from dpcnn.training.losses import row_losses
from dpcnn.training.progress import show_progress
from dpcnn.training.runtime import Pace, Runtime
from dpcnn.training.teaching.loading import load_transformer

_LONGEST = 256  # word pieces that the teacher reads
_BATCH, _STEPS, _LEARNT_PIECES = 32, 1_200, 700_000  # it trains for about this many steps or pieces, whichever is less
# Pieces read at once; a larger batch adds up its gradient in parts. With so few a processor reads a quarter quicker,
# and fine-tunes as quickly in a gigabyte less.
_PIECES_ON_CPU, _PIECES_ON_GPU = 512, 2_048
_DEPTHS = (2, 3, 4, 5, 6)  # in sixths: the layers that a frozen teacher is read at


class Teacher(nn.Module):
    """A fine-tuned classifier as it is, or an encoder under a new linear head on its mean token vector."""

    def __init__(self, name: str, task: Task) -> None:
        super().__init__()
        self.task = task
        self.model, self.tokenizer, tuned = load_transformer(name)
        config = self.model.config
        self.columns = _match_labels(name, config.id2label, task.classes) if tuned else None
        self.head = None if tuned else nn.Linear(config.hidden_size, task.outputs)
        # A classifier that reads a text's last piece finds it only if texts are padded as in its own training.
        self.pad = config.pad_token_id
        self.pads = not tuned or (self.pad is not None and self.tokenizer.padding_side == "right")
        if self.pad is None:
            config.pad_token_id = -1  # it refuses a batch without one
        self.longest = min(_LONGEST, getattr(config, "max_position_embeddings", _LONGEST + 2) - 2)

    def words(self) -> tuple[list[str], np.ndarray]:
        """The whole words of its vocabulary, with their vectors."""
        numbers = range(min(len(self.tokenizer), len(table := self.model.get_input_embeddings().weight)))
        twice = [text.split() for text in self.tokenizer.batch_decode([[n, n] for n in numbers])]
        whole = {n: pair[0] for n, pair in enumerate(twice) if len(pair) == 2 and pair[0].isalpha()}
        return list(whole.values()), table.detach().cpu().numpy()[list(whole)]

    def encode(self, texts: list[str]) -> list[list[int]]:
        whole = [text[: 20 * _LONGEST].encode(errors="replace").decode() for text in texts]  # no lone surrogates
        rows = self.tokenizer(whole, truncation=True, max_length=self.longest)["input_ids"] if texts else []
        return [row or [self.tokenizer.eos_token_id or 0] for row in rows]  # some tokenizers add no piece of their own

    def forward(self, pieces: list[list[int]]) -> Tensor:
        ids, mask = self._padded(pieces)
        output = self.model(input_ids=ids, attention_mask=mask)
        if self.head is None:
            return output.logits[:, self.columns].float()
        return self.head(_mean(output.last_hidden_state, mask)).float()

    def answer(self, texts: list[str], config: Config, runtime: Runtime) -> np.ndarray:
        """Logits `[texts, outputs]`."""
        logits = self._read(self, texts, config, runtime)
        # A regressor that the user fine-tuned answers in the scores' own units.
        return self.task.targets(logits) if self.head is None and not self.task.classes else logits

    def layer_means(self, texts: list[str], config: Config, runtime: Runtime) -> np.ndarray:
        """float16 `[texts, layers, width]`: the mean token vectors of some middle layers, and of the last."""

        def means(pieces: list[list[int]]) -> Tensor:
            ids, mask = self._padded(pieces)
            states = self.model(input_ids=ids, attention_mask=mask, output_hidden_states=True).hidden_states
            layers = [states[math.ceil(sixths * (len(states) - 1) / 6)] for sixths in _DEPTHS]
            return torch.stack([_mean(layer.float(), mask) for layer in layers], 1).half()

        return self._read(means, texts, config, runtime)

    @torch.no_grad()
    def _read(
        self, compute: Callable[[list[list[int]]], Tensor], texts: list[str], config: Config, runtime: Runtime
    ) -> np.ndarray:
        """`compute` of every text, in batches of like length."""
        self.eval()
        pieces = self.encode(texts)
        lengths = np.array([len(row) for row in pieces])
        order = np.argsort(lengths, kind="stable")
        groups = [order] if self.pads else np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1)
        batches = [batch for group in groups for batch in _parts(group, lengths, runtime)]
        with runtime.autocast(config):
            results = [compute([pieces[i] for i in batch]) for batch in batches]
        return torch.cat(results).cpu().numpy()[np.argsort(order)]

    def _padded(self, pieces: list[list[int]]) -> tuple[Tensor, Tensor]:
        width = max(map(len, pieces))
        if self.pads and torch.is_autocast_enabled(self.model.device.type):  # bfloat16 keeps a kernel for each shape
            width = min(math.ceil(width / 4) * 4, self.longest)
        ids = torch.tensor([row + [self.pad or 0] * (width - len(row)) for row in pieces], device=self.model.device)
        mask = torch.arange(width, device=ids.device) < ids.new_tensor([len(row) for row in pieces])[:, None]
        return ids, mask.long()

    def fine_tune(self, texts: list[str], corpus: Corpus, config: Config, runtime: Runtime) -> None:
        """Learn the training rows, of which `texts` holds the strings by document number."""
        assert self.head is not None
        rows, pieces = corpus.train, self.encode([texts[row] for row in corpus.train])
        lengths = np.array([len(row) for row in pieces])
        epochs = min(max(round(min(_STEPS * _BATCH / len(rows), _LEARNT_PIECES / lengths.sum())), 2), 10)
        batches = _batches(lengths, epochs, config.seed)
        self.model.get_input_embeddings().requires_grad_(False)  # half of a small model, and the student's input
        peak = 1e-4 * (384 / self.head.in_features) ** 2
        groups = [{"params": [w for w in self.model.parameters() if w.requires_grad], "peak": peak}]
        optimizer = torch.optim.AdamW([*groups, {"params": list(self.head.parameters()), "peak": 3e-3}], fused=True)
        state = runtime.checkpoint.load("teacher") or {"step": 0, "progress": 0.0}
        if state["step"]:
            self.load_state_dict(state.pop("weights"))
            optimizer.load_state_dict(state.pop("optimizer"))
        pace = Pace(runtime, state["progress"])

        def snapshot() -> dict[str, Any]:
            return state | {"weights": self.state_dict(), "optimizer": optimizer.state_dict()}

        self.train()
        with show_progress("Teacher") as bar:
            while state["progress"] < 1:
                batch = batches[state["step"]]
                runtime.seed(config.seed + state["step"])
                for group in optimizer.param_groups:
                    group["lr"] = group["peak"] * triangle(max(state["progress"], (state["step"] + 0.5) / len(batches)))
                for part in _parts(batch, lengths, runtime):
                    with runtime.autocast(config):
                        scores = self([pieces[i] for i in part])
                    targets, weights = (
                        to_device(a, runtime.device) for a in (corpus.targets(rows[part]), corpus.weights[rows[part]])
                    )
                    (row_losses(self.task, scores, targets) @ weights / _BATCH).backward()
                nn.utils.clip_grad_norm_(self.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
                state["step"] += 1
                state["progress"] = pace.progress(state["step"] / len(batches))
                bar.reach(min(state["progress"], 1))
                if state["step"] % math.ceil(len(batches) / epochs) == 0:
                    bar.note(f"epoch {state['step'] * epochs / len(batches):.0f}/{epochs}")
                runtime.checkpoint.offer("teacher", snapshot)
        runtime.checkpoint.save("teacher", snapshot())


def _mean(states: Tensor, mask: Tensor) -> Tensor:
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def _parts(texts: np.ndarray, lengths: np.ndarray, runtime: Runtime) -> list[np.ndarray]:
    limit = _PIECES_ON_CPU if runtime.device.type == "cpu" else _PIECES_ON_GPU
    return [texts[start:end] for start, end in batch_bounds(lengths[texts], limit)]


def _batches(lengths: np.ndarray, epochs: int, seed: int) -> list[np.ndarray]:
    """Shuffled batches of texts of roughly one length, which need little padding."""
    random, batches = np.random.default_rng(seed), []
    for _ in range(epochs):
        order = np.argsort(lengths * random.uniform(0.8, 1.2, len(lengths)))
        batches += [order[start : start + _BATCH] for start in random.permutation(range(0, len(order), _BATCH))]
    return batches


def _match_labels(name: str, theirs: dict[int, str], classes: list[Any]) -> list[int]:
    """The teacher's output for each class. Case does not matter, and LABEL_3 is the label 3."""
    if not classes:
        if len(theirs) > 1:
            raise DPCNNError(f"The teacher {name} was fine-tuned for labels, not for a score. Name a plain encoder.")
        return [0]
    spelt = [str(theirs[n]).removeprefix("LABEL_").casefold() for n in range(len(theirs))]
    try:
        codes = encode_labels([str(label).casefold() for label in classes]).matched(spelt).codes.tolist()
    except DPCNNError:
        codes = []
    if sorted(codes) != list(range(len(spelt))):
        raise DPCNNError(
            f"The teacher {name} was fine-tuned for the labels {list(theirs.values())[:10]}, but the data has "
            f"{classes[:10]}. Rename the data's labels to match, or name a plain encoder to fine-tune."
        )
    return codes
