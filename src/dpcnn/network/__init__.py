"""The network's arithmetic, in PyTorch."""

from dpcnn.network.convolution import Convolution
from dpcnn.network.dpcnn import DPCNN
from dpcnn.network.encoder import Encoder
from dpcnn.network.pyramid import Block

__all__ = ["DPCNN", "Block", "Convolution", "Encoder"]
