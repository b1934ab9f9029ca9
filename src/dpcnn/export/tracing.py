"""A network's own `forward` as a list of steps, with the width and the range of each step's result."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn

from dpcnn.errors import DPCNNError
from dpcnn.network import DPCNN, Convolution
from dpcnn.network.batch import Batch
from dpcnn.network.embedding import BagEmbedding


@dataclass(frozen=True)
class Observed:
    width: int
    low: float
    high: float


@dataclass(frozen=True)
class Trace:
    """`module` takes a batch's lookups and levels, and returns the scores and the encoder's vectors."""

    module: fx.GraphModule
    observed: dict[fx.Node, Observed]
    names: dict[str, str]  # from every name of a parameter to its first, since layers may share one


def trace(network: DPCNN, samples: Sequence[Batch]) -> Trace:
    """`samples` are run through the steps, to observe them."""
    with evaluating(network), torch.no_grad():
        observer = _Observer(_steps(network))
        for batch in samples:
            observer.run(*batch)
    first_names = {weight: name for name, weight in network.named_parameters()}
    names = {name: first_names[weight] for name, weight in network.named_parameters(remove_duplicate=False)}
    return Trace(observer.steps, observer.observed, names)


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Put every layer in evaluation mode, and afterwards back as it was."""
    modes = {layer: layer.training for layer in network.modules()}
    network.eval()
    try:
        yield
    finally:
        for layer, training in modes.items():
            layer.training = training


def _steps(network: DPCNN) -> fx.GraphModule:
    root, tracer = _Root(network), _Tracer()
    try:
        return fx.GraphModule(root, tracer.trace(root))
    except (fx.proxy.TraceError, RuntimeError, TypeError) as error:
        layer = tracer.entered[-1].removeprefix("network").lstrip(".") if tracer.entered else ""
        culprit = f"layer {layer}" if layer else "network"
        raise DPCNNError(
            f"The {culprit} cannot be exported: its forward must be the same steps for "
            f"every batch ({str(error).splitlines()[0][:120]})."
        ) from error


class _Root(nn.Module):
    def __init__(self, network: DPCNN) -> None:
        super().__init__()
        self.network = network

    def forward(self, lookups: Any, levels: Any) -> tuple[Tensor, Tensor]:
        network, vectors = self.network, []
        depths = range(max(network.encoder.architecture.blocks, 1))
        batch = Batch({name: lookups[name] for name in network.tables}, [levels[depth] for depth in depths])
        with network.encoder.register_forward_hook(lambda _encoder, _batch, output: vectors.append(output)):
            scores = network(batch)
        return scores, vectors[0] if vectors else scores


class _Tracer(fx.Tracer):
    def __init__(self) -> None:
        super().__init__()
        self.entered: list[str] = []  # the layers under way, so that an error can name the innermost

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, Convolution | BagEmbedding) or super().is_leaf_module(module, name)

    def call_module(self, module: nn.Module, *arguments: Any) -> Any:
        self.entered.append(self.path_of_module(module))
        result = super().call_module(module, *arguments)
        self.entered.pop()
        return result


class _Observer(fx.Interpreter):
    def __init__(self, steps: fx.GraphModule) -> None:
        super().__init__(steps)
        self.steps, self.observed = steps, dict[fx.Node, Observed]()

    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        if isinstance(result, Tensor) and result.ndim == 2 and result.is_floating_point():
            low, high = map(float, torch.aminmax(result))
            if before := self.observed.get(node):
                low, high = min(low, before.low), max(high, before.high)
            self.observed[node] = Observed(result.shape[1], low, high)
        return result
