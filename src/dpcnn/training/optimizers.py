"""Optimisers whose cost follows the table rows in a batch, and not the size of the tables."""

from typing import Any

import torch
from torch import Tensor

from dpcnn.network import DPCNN
from dpcnn.network.batch import Batch
from dpcnn.sizing import MANY_OUTPUTS

_LONGEST_WAIT = 1024  # steps after which every row is brought up to date
_FLOOR = 10  # every row starts as if it had had this many typical gradients
# Times the others' rate, for a layer of very many classes or hints: each gets too little gradient to learn its weights.
_WIDE_HEAD_RATE = 5


class LazyMomentum:
    """SGD with momentum and decay, exactly. A row that no batch uses still decays and coasts.

    Such a step is one linear map of (weight, velocity), so a row gets the power of it that it missed when next used.
    """

    def __init__(self, table: Tensor, momentum: float, decay: float) -> None:
        self.table, self.momentum, self.decay = table, momentum, decay
        self.state: dict[str, Any] = {
            "velocity": torch.zeros_like(table),
            "updated": torch.zeros(len(table), dtype=torch.long, device=table.device),
            "powers": torch.eye(2, device=table.device)[None],
            "now": 0,
            "rate": None,
        }

    def catch_up(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        state = self.state
        maps = state["powers"][state["now"] - state["updated"][rows]]
        weight, velocity = self.table.index_select(0, rows), state["velocity"].index_select(0, rows)
        return (
            (weight * maps[:, 0, :1]).addcmul_(velocity, maps[:, 0, 1:]),
            (velocity * maps[:, 1, 1:]).addcmul_(weight, maps[:, 1, :1]),
        )

    def prepare(self, rows: Tensor) -> None:
        self._store(rows, *self.catch_up(rows))

    def settle(self) -> None:
        if self.state["now"]:
            self.prepare(torch.arange(len(self.table), device=self.table.device))
            self.state["now"] = 0
            self.state["updated"].zero_()

    def step(self, rows: Tensor, gradient: Tensor, rate: float) -> None:
        state = self.state
        if rate != state["rate"] or state["now"] == _LONGEST_WAIT:
            self.settle()
        if rate != state["rate"]:
            entries = [[1 - rate * self.decay, -rate * self.momentum], [self.decay, self.momentum]]
            idle, powers = torch.tensor(entries, dtype=torch.float64), torch.eye(2, dtype=torch.float64)[None]
            while len(powers) <= _LONGEST_WAIT:
                powers = torch.cat([powers, powers @ (powers[-1] @ idle)])
            powers[powers.abs() < 1e-20] = 0  # denormal numbers are very slow
            state.update(rate=rate, powers=powers.to(self.table))
        weight, velocity = self.catch_up(rows)
        velocity.mul_(self.momentum).add_(gradient).add_(weight, alpha=self.decay)
        state["now"] += 1
        self._store(rows, weight.sub_(velocity, alpha=rate), velocity)

    def _store(self, rows: Tensor, weight: Tensor, velocity: Tensor) -> None:
        self.table.index_copy_(0, rows, weight)
        self.state["velocity"].index_copy_(0, rows, velocity)
        self.state["updated"].index_fill_(0, rows, self.state["now"])


class RowAdagrad:
    """Adagrad with one accumulator a row. A shared floor keeps a word seen once from being learnt by heart."""

    def __init__(self, table: Tensor, factor: float) -> None:
        self.table, self.factor = table, factor
        self.state: dict[str, Any] = {"squares": table.new_zeros(len(table)), "floor": table.new_zeros(()), "steps": 0}

    def step(self, rows: Tensor, gradient: Tensor, rate: float) -> None:
        state, squares = self.state, gradient.square().mean(1)
        state["steps"] += 1
        state["floor"].lerp_(squares.sum() / max(len(rows), 1), max(1 / state["steps"], 0.001))
        state["squares"].index_add_(0, rows, squares)
        scale = (state["squares"][rows] + _FLOOR * state["floor"] + 1e-30).rsqrt()
        self.table.index_add_(0, rows, gradient * (scale * (-rate * self.factor))[:, None])


class Optimizer:
    """PyTorch's optimiser for the dense weights, and one of the above for each table.

    `adam` is as published, which moves every row at every step, so its tables stay dense.
    """

    def __init__(self, network: DPCNN) -> None:
        config = network.config
        self.sparse: dict[str, LazyMomentum | RowAdagrad] = {}
        self.tables = {name: table.weight for name, table in network.tables.items() if table.weight.requires_grad}
        if config.optimizer == "adam":
            self.tables = {}
        for name, weight in self.tables.items():
            network.tables[name].sparse = True
            lazy = config.optimizer == "sgd"
            self.sparse[name] = (
                LazyMomentum(weight.data, config.momentum, config.weight_decay)
                if lazy
                else RowAdagrad(weight.data, config.table_rate or 0)
            )
        self.weights = [
            weight
            for weight in network.parameters()
            if weight.requires_grad and not any(weight is table for table in self.tables.values())
        ]
        output = network.head.get_parameter("output.weight")
        wide = config.optimizer == "rowwise" and len(output) > MANY_OUTPUTS
        matrices = [weight for weight in self.weights if weight.ndim > 1 and weight is not output]
        groups = [
            {"params": matrices, "weight_decay": config.weight_decay, "factor": 1},
            {"params": [output], "weight_decay": config.weight_decay, "factor": _WIDE_HEAD_RATE if wide else 1},
            {"params": [weight for weight in self.weights if weight.ndim == 1], "weight_decay": 0.0, "factor": 1},
        ]
        self.dense: torch.optim.Optimizer
        if config.optimizer == "sgd":
            self.dense = torch.optim.SGD(groups, momentum=config.momentum, fused=True)
        else:
            self.dense = torch.optim.Adam(groups, decoupled_weight_decay=config.optimizer == "rowwise", fused=True)

    def prepare(self, batch: Batch) -> None:
        """Bring the rows that this batch reads up to date."""
        for name, sparse in self.sparse.items():
            if isinstance(sparse, LazyMomentum):
                sparse.prepare(batch.lookups[name].entries)

    def settle(self) -> None:
        """Bring every row up to date."""
        for sparse in self.sparse.values():
            if isinstance(sparse, LazyMomentum):
                sparse.settle()

    def step(self, rate: float, distinct: bool = True) -> None:
        """`distinct` says that one lookup made each table's gradient. Merging several waits for the GPU."""
        for group in self.dense.param_groups:
            group["lr"] = rate * group["factor"]
        self.dense.step()
        for name, table in self.tables.items():
            assert table.grad is not None
            gradient = table.grad if distinct else table.grad.coalesce()
            self.sparse[name].step(gradient._indices()[0], gradient._values(), rate)
        for weight in [*self.weights, *self.tables.values()]:
            weight.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"dense": self.dense.state_dict(), "sparse": {name: rows.state for name, rows in self.sparse.items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.dense.load_state_dict(state["dense"])
        for name, sparse in self.sparse.items():
            stored = state["sparse"][name].items()
            sparse.state = {key: v.to(sparse.table.device) if isinstance(v, Tensor) else v for key, v in stored}
