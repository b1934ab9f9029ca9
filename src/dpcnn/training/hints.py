"""Hints (Romero et al. 2015): beside its answers, a student learns to predict its teacher's sentence vector.

Among many classes an answer says only which one or two a text is near, and the vector says where it lies among all of
them. On 1,000 rows of 77 intents that takes an eighth off the student's error. The hints are further outputs of the
network, which the finished model lacks.
"""

import copy

from torch import Tensor, nn

from dpcnn.network import DPCNN
from dpcnn.sizing import MANY_OUTPUTS
from dpcnn.training.corpus import Corpus

_FEWEST_OUTPUTS = 10  # they bought nothing with 2 and 4 classes, and nothing with 273
_MOST_TEXTS = 50_000  # unlabelled ones. Hints stay in memory, and so many answers teach enough
_SCALE = 10  # brings a unit vector to about the size of logits, which the same layer gives
_WEIGHT = 0.2  # for each class. With 77 classes, 0.13 to 0.26 do alike, and 0.04 and 0.8 worse
_MOST_WEIGHT = 20


def hints_pay(corpus: Corpus) -> bool:
    return _FEWEST_OUTPUTS <= corpus.task.outputs <= MANY_OUTPUTS and len(corpus.unlabeled) <= _MOST_TEXTS


def hint_losses(guesses: Tensor, hints: Tensor, outputs: int) -> Tensor:
    """For each row, the weighted squared distance."""
    return min(_WEIGHT * outputs, _MOST_WEIGHT) * (guesses / _SCALE - hints).square().sum(1)


def without_hints(network: DPCNN, outputs: int) -> DPCNN:
    """The network with only its first `outputs`. The two share their encoder."""
    if network.head.get_submodule("output").out_features == outputs:
        return network
    narrowed = copy.deepcopy(network, {id(network.encoder): network.encoder})
    layer = narrowed.head.get_submodule("output")
    assert isinstance(layer, nn.Linear)
    layer.weight, layer.bias = (nn.Parameter(values.data[:outputs].clone()) for values in (layer.weight, layer.bias))
    layer.out_features = outputs
    return narrowed
