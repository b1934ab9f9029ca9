"""The network's arithmetic, in PyTorch."""

from dpcnn.network.dpcnn import DPCNN

__all__ = ["DPCNN"]
