"""The one training loop: shuffle, step, validate, keep the best weights, stop."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from dpcnn.config import Config
from dpcnn.errors import DPCNNError
from dpcnn.network import DPCNN
from dpcnn.network.batch import to_device
from dpcnn.training.corpus import Corpus
from dpcnn.training.losses import row_errors, row_losses
from dpcnn.training.optimizers import Optimizer
from dpcnn.training.parallel import mean_over_processes, require_agreement
from dpcnn.training.progress import show_progress
from dpcnn.training.runtime import Pace, Runtime, rank, world_size
from dpcnn.training.step import parts_of, train_step

_WARM_UP = 0.1  # the share of a `triangle` run in which the rate rises
_CHECK_EVERY = 200  # steps between looks at the loss, each of which waits for the GPU

Watch = Callable[[float, dict[str, float]], None]  # is given the share of the run that is done, and its figures


def drop_point(config: Config) -> float:
    """The share of the run after which the `step` schedule lowers its rate: 4/5 of the epochs, rounded down."""
    epochs = config.epochs or 1
    return epochs * 4 // 5 / epochs if config.schedule == "step" else 0.0


def triangle(progress: float) -> float:
    """Up from 0 to 1, and then down to 0 at the end."""
    return min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))


def learning_rate(config: Config, progress: float) -> float:
    if config.schedule == "triangle":
        return config.learning_rate * triangle(progress)
    return config.learning_rate * (0.1 if 0 < drop_point(config) <= progress else 1)


class Loop:
    def __init__(self, network: DPCNN, corpus: Corpus, runtime: Runtime, name: str = "pyramid") -> None:
        self.network, self.corpus, self.runtime, self.name = network.to(runtime.device), corpus, runtime, name
        self.config, self.optimizer = network.config, Optimizer(network)
        assert self.config.batch_size and self.config.epochs
        self.batch_size = self.config.batch_size
        self.steps_an_epoch = math.ceil(len(corpus.train) / self.batch_size)
        self.steps = self.steps_an_epoch * self.config.epochs
        self.learnt = {name: weight.data for name, weight in network.named_parameters() if weight.requires_grad}
        self.state: dict[str, Any] = {
            "step": 0, "progress": 0.0, "loss": torch.zeros(()), "history": [], "best": None, "best_weights": None
        }  # fmt: skip
        if stored := runtime.checkpoint.load(name):
            self._restore(stored.pop("weights"))
            self.optimizer.load_state_dict(stored.pop("optimizer"))
            self.state = stored
        self.history: list[dict[str, Any]] = self.state["history"]

    def estimate_seconds(self) -> float:
        """How long `run` would take, from a few steps that leave this loop fit only for throwing away."""
        times = []
        for step in range(12):
            documents = np.random.default_rng(step).choice(self.corpus.train, self.batch_size)
            began = time.monotonic()
            float(train_step(self.network, self.optimizer, self.corpus, documents, step, 0.0, self.runtime))
            times.append(time.monotonic() - began)
        return float(np.quantile(times, 0.25)) * self.steps

    def run(self, watch: Watch | None = None) -> list[dict[str, Any]]:
        """Train, leave the best weights in the network, and return the history. `watch` sees each validation."""
        config, state, runtime = self.config, self.state, self.runtime
        pace = Pace(runtime, state["progress"])
        require_agreement(state["step"], "have different checkpoints. Resume from a folder that all of them share")
        order, state["loss"] = None, state["loss"].to(runtime.device)
        with show_progress(self.name.capitalize()) as bar:
            while state["progress"] < 1:
                epoch, place = divmod(state["step"], self.steps_an_epoch)
                if order is None or place == 0:
                    order = np.random.default_rng([config.seed, epoch]).permutation(self.corpus.train)
                documents = order[place * self.batch_size :][: self.batch_size]
                rate = learning_rate(config, max(state["progress"], (state["step"] + 0.5) / self.steps))
                state["loss"] += train_step(
                    self.network, self.optimizer, self.corpus, documents, state["step"], rate, runtime
                )
                state["step"] += 1
                state["progress"] = state["step"] / self.steps
                if math.isfinite(runtime.deadline):
                    state["progress"] = max(state["progress"], *mean_over_processes(pace.progress(state["progress"])))
                if state["step"] % _CHECK_EVERY == 0:
                    self._check(*mean_over_processes(float(state["loss"])))
                if state["step"] % (config.validate_every or self.steps_an_epoch) == 0 or state["progress"] >= 1:
                    bar.note(self._review())
                    if watch:
                        watch(state["progress"], self.history[-1])
                bar.reach(min(state["progress"], 1))
                runtime.checkpoint.offer(self.name, self._snapshot)
        runtime.checkpoint.save(self.name, self._snapshot())
        if state["best"] is not None:
            self._restore(state["best_weights"])
            self.history[state["best"]]["kept"] = True
        return self.history

    def _review(self) -> str:
        """Validate, remember the best weights, and end the run if they are too long ago."""
        config, state, history = self.config, self.state, self.history
        self.optimizer.settle()
        steps = state["step"] - (history[-1]["step"] if history else 0)
        (loss,) = mean_over_processes(float(state["loss"]) * world_size() / steps)
        state["loss"].zero_()
        history.append(entry := {"step": state["step"], "epoch": state["step"] / self.steps_an_epoch, "loss": loss})
        note = f"epoch {entry['epoch']:.3g}/{config.epochs}, loss {loss:.3f}"
        self._check(loss + sum(float(weight.sum()) for weight in self.learnt.values()))
        if not len(self.corpus.valid):
            return note
        entry |= self._validate()
        self._check(entry["valid_loss"])
        figure, best = f"valid_{config.monitor}", None if state["best"] is None else history[state["best"]]
        if state["progress"] > drop_point(config) + 1e-9 and (best is None or entry[figure] <= best[figure]):
            state.update(best=len(history) - 1, best_weights={name: w.clone() for name, w in self.learnt.items()})
        elif best and config.patience and state["step"] - best["step"] >= config.patience:
            state["progress"] = 1.0
        task = self.corpus.task
        return f"{note}, validation {task.figure_name} {task.spell(task.error_as_figure(entry['valid_error']))}"

    @torch.no_grad()
    def _validate(self) -> dict[str, float]:
        corpus, device = self.corpus, self.runtime.device
        totals = torch.zeros(4, device=device)
        self.network.eval()
        for documents, tokens in parts_of(self.network, corpus, corpus.valid[rank() :: world_size()]):
            with self.runtime.autocast(self.config):
                logits = self.network(self.network.pack(tokens))[:, : corpus.task.outputs].float()  # without hints
            truth = to_device(corpus.truth(documents), device)
            losses = row_losses(corpus.task, logits, truth)
            terms = torch.stack([losses, torch.ones_like(losses), *row_errors(corpus.task, logits, truth)])
            totals += terms @ to_device(corpus.weights[documents], device)
        self.network.train()
        loss, rows, errors, chances = mean_over_processes(*totals.tolist())
        return {"valid_loss": loss / rows, "valid_error": errors / (chances or 1)}

    def _check(self, value: float) -> None:
        if not abs(value) < 1e15:
            self.runtime.checkpoint.clear()
            raise DPCNNError(
                f"The loss diverged by step {self.state['step']}. Lower the rate, for example with "
                f"--set learning_rate={min(self.config.learning_rate / 10, 0.01):g}."
            )

    def _snapshot(self) -> dict[str, Any]:
        return self.state | {"weights": self.learnt, "optimizer": self.optimizer.state_dict()}

    def _restore(self, weights: dict[str, torch.Tensor]) -> None:
        for name, weight in weights.items():
            self.learnt[name].copy_(weight)
