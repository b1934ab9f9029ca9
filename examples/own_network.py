"""Change the network, train it in a loop of your own, and save it for `dpcnn predict`, `serve` and `export`.

python examples/own_network.py tickets.jsonl own.dpcnn
"""

import json
import sys
from pathlib import Path

import torch
from torch import nn

from dpcnn.network import DPCNN, Convolution
from dpcnn.network.operations import activate, zero_gaps


class GatedBlock(nn.Module):
    """z + conv(relu(z)) * sigmoid(conv(z)). A convolution's input must have its gap rows zeroed."""

    def __init__(self, maps):
        super().__init__()
        self.value, self.gate = Convolution(maps), Convolution(maps)

    def forward(self, z, level):
        return z + self.value(activate(z, level)) * self.gate(zero_gaps(z, level)).sigmoid()


class GatedDPCNN(DPCNN):
    """Changes go in `__init__`, so that `GatedDPCNN.load` builds the same layers."""

    def __init__(self, config, inputs, outputs):
        super().__init__(config, inputs, outputs)
        self.encoder.pyramid.blocks = nn.ModuleList(GatedBlock(config.maps) for _ in range(config.blocks))


def main(data, output):
    rows = [json.loads(line) for line in Path(data).read_text("utf-8").splitlines()]
    texts, classes = [row["text"] for row in rows], sorted({row["label"] for row in rows})
    labels = torch.tensor([classes.index(row["label"]) for row in rows])

    network = GatedDPCNN.for_texts(texts, len(classes), maps=32)
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(5):
        for batch in torch.randperm(len(texts)).split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network([texts[row] for row in batch]), labels[batch]).backward()
            optimizer.step()
    network.save(output, classes=classes)


if __name__ == "__main__":
    main(*sys.argv[1:])
