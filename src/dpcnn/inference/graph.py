"""The network after its table lookups, as an ONNX graph on one thread of ONNX Runtime. export/graph.py writes it.

inputs    sums.TABLE         float32 [positions, width]: that table's rows, summed at each position
          levels.DEPTH.FIELD that field of that `Level` (see text/layout.py)
          carry.N            optional: what a reduction over a document starts from, to read a long one in windows
outputs   scores             float32 [documents, outputs]
          vectors            float32 [documents, width]: the encoder's output
          next_carry.N       [documents + 1, width]: where that reduction ended
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from dpcnn.errors import DPCNNError


@dataclass(frozen=True, eq=False)
class Graph:
    """`weights` have the network's own names. An int8 weight has a factor for each output beside it, as NAME.scale."""

    content: bytes
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    uses: Sequence[str] = ()  # the weights that the graph declares, with no data, as weight.0, weight.1, ...

    def __post_init__(self) -> None:
        if b"location" in self.content:  # the key with which an ONNX tensor points to another file
            raise ValueError("its graph refers to other files")

    @property
    def initializers(self) -> dict[str, np.ndarray]:
        return {f"weight.{number}": self.weights[name] for number, name in enumerate(self.uses)}

    @property
    def quantised(self) -> bool:
        return any(weight.dtype == np.int8 for weight in self.weights.values())

    @cached_property
    def inputs(self) -> list[str]:
        """Those that must be given."""
        return [node.name for node in self._session.get_inputs()]

    @cached_property
    def outputs(self) -> list[str]:
        return [node.name for node in self._session.get_outputs()]

    def run(self, outputs: list[str], inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        return self._session.run(outputs, inputs)

    @cached_property
    def _session(self) -> Any:
        import onnxruntime  # only now: a text that exits early need not wait for it

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # no pool of its own, so a fork is safe
        options.enable_mem_pattern = False  # it would keep a plan for every shape that it has seen
        options.log_severity_level = 4
        try:
            values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(a) for name, a in self.initializers.items()}
            if values:
                options.add_external_initializers(list(values), list(values.values()))
            session = onnxruntime.InferenceSession(
                self.content, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # its errors share no narrower base
            raise DPCNNError(f"The model's network is damaged ({error}). Copy or make the model again.") from error
        session.borrowed_values = values  # it may read them for as long as it lives
        return session
