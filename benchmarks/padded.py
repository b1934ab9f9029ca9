"""`paper` and `tutorial` in everyday padded PyTorch: the baseline for training speed.

Id 0 is padding, and `vocabulary` counts it. As is usual, padding is not masked, which also spares the baseline that
work. Each network gives its own `pad`, `optimizer` and `batch_size`, so that one loop can time both.
"""

import torch
from torch import nn
from torch.nn import functional


def _pad(documents, length):
    return torch.tensor([[*ids[:length], *[0] * (length - len(ids))] for ids in documents])


class Paper(nn.Module):
    """Unknown words are id 0 too: they keep their position and add nothing."""

    batch_size = 100

    def __init__(self, vocabulary, classes, maps=250, size=3, blocks=7):
        super().__init__()
        self.size = size
        self.words = nn.Embedding(vocabulary, maps, padding_idx=0)
        self.bias = nn.Parameter(torch.zeros(maps))
        self.convolutions = nn.ModuleList(nn.Conv1d(maps, maps, 3, padding=1) for _ in range(2 * blocks))
        self.dropout, self.head = nn.Dropout(0.5), nn.Linear(maps, classes)
        for weight in self.parameters():
            nn.init.normal_(weight, std=0.01 if weight.ndim > 1 else 0)
        nn.init.zeros_(self.words.weight[0])

    def pad(self, documents):
        return _pad(documents, max(1, *map(len, documents)))

    def optimizer(self):
        weights, biases = ([w for w in self.parameters() if (w.ndim == 1) == bias] for bias in (False, True))
        return torch.optim.SGD([{"params": weights, "weight_decay": 1e-4}, {"params": biases}], 0.05, momentum=0.9)

    def forward(self, ids):
        length, ids = ids.shape[1], functional.pad(ids, ((self.size - 1) // 2, self.size // 2))
        rows, windows = self.words(ids), ids.unfold(1, self.size, 1)
        z = self.bias + rows[:, :length]
        for place in range(1, self.size):  # a word twice in a window counts once
            new = (windows[..., :place] != windows[..., place, None]).all(2, keepdim=True)
            z = z + rows[:, place : place + length] * new
        z = z.transpose(1, 2)
        for layer in range(0, len(self.convolutions), 2):
            if layer:
                z = functional.max_pool1d(z, 3, 2, padding=1, ceil_mode=True)
            z = z + self.convolutions[layer + 1](self.convolutions[layer](z.relu() if layer else z).relu())
        return self.head(self.dropout(z.amax(2)))


class Tutorial(nn.Module):
    batch_size = 128

    def __init__(self, vocabulary, classes, maps=250, dim=300, length=32):
        super().__init__()
        self.length = length
        self.words = nn.Embedding(vocabulary, dim, padding_idx=0)
        self.region = nn.Conv1d(dim, maps, 3)
        self.convolution = nn.Conv1d(maps, maps, 3, padding=1)
        self.head = nn.Linear(maps, classes)
        for layer in (self.region, self.convolution, self.head):
            nn.init.xavier_normal_(layer.weight)
            nn.init.zeros_(layer.bias)

    def pad(self, documents):
        return _pad(documents, self.length)

    def optimizer(self):
        return torch.optim.Adam(self.parameters(), 1e-3)

    def forward(self, ids):
        z = self._convolve_twice(self.region(self.words(ids).transpose(1, 2)))
        while z.shape[2] > 2:
            z = functional.max_pool1d(functional.pad(z, (0, 1)), 3, 2)
            z = z + self._convolve_twice(z)
        return self.head(z.amax(2))

    def _convolve_twice(self, z):
        return self.convolution(self.convolution(z.relu()).relu())
