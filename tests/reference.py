"""The networks in plain, dense PyTorch, one document at a time: what the packed network must equal.

`paper` follows Johnson and Zhang (2017), `tutorial` the popular PyTorch variant, and `auto` docs/architecture.md.
Nothing here calls the package: weights come as a dictionary under the network's parameter names,
and a document as a list of words.
"""

import random
from dataclasses import dataclass

import torch
from torch.nn import functional

WORDS = list("abcdefghijkl")  # one letter each, so that they are tokens whichever way a text is split
UNSEEN = "z"


@dataclass(frozen=True)
class Shape:
    """The defaults are the paper's network."""

    region_input: str = "bow"
    region_sizes: tuple = (3,)
    padding: str = "same"
    fixed_length: int | None = None
    depth: int | None = 15
    share_weights: bool = False
    first_relu: bool = False
    first_shortcut: bool = True
    pooling: str = "centred"
    hidden: int = 0
    sum_shortcut: bool = False


SHAPES = {
    "paper": Shape(),
    "tutorial": Shape("vectors", (3,), "narrow", 32, None, True, True, False, "trailing"),
    "auto": Shape("subword", (1,), depth=5, sum_shortcut=True),
}


def make_documents(lengths, seed=0, words=(*WORDS, UNSEEN)):
    generator = random.Random(seed)
    return [generator.choices(words, k=length) for length in lengths]


def key(*words, start=0x243F6A8885A308D3):
    """The 64-bit key under which model files list a word or an n-gram."""
    odd = 0x9E3779B97F4A7C15

    def extend(key, part):
        mixed = (key + part) * odd % 2**64
        return mixed ^ mixed >> 32

    if len(words) > 1:
        return extend(key(*words[:-1]) * odd, key(words[-1]))
    for letter in words[0]:
        start = extend(start, ord(letter))
    return start


def rows_of(keys):
    return {key: row for row, key in enumerate(keys.tolist())}


def window(words, centre, size):
    """The `size` words round `centre`, with None outside the document."""
    return [words[i] if 0 <= i < len(words) else None for i in range(centre - (size - 1) // 2, centre + size // 2 + 1)]


def bags(words, centres, size, rows, longest):
    """`[centres, vocabulary]`: 1 for each n-gram, up to `longest` words, that lies wholly inside the window."""
    x = torch.zeros(len(centres), len(rows), dtype=torch.float64)
    for position, centre in enumerate(centres):
        inside = [word for word in window(words, centre, size) if word is not None]
        grams = {key(*inside[i : i + n]) for n in range(1, longest + 1) for i in range(len(inside) - n + 1)}
        x[position, [rows[gram] for gram in grams if gram in rows]] = 1
    return x


def one_hots(words, centres, size, rows):
    """`[centres, size, vocabulary + 1]`. The last column stands for unknown words; padding is all zeros."""
    numbers = [rows.get(key(word), len(rows)) for word in words]
    windows = [[len(rows) + 1 if n is None else n for n in window(numbers, centre, size)] for centre in centres]
    return functional.one_hot(torch.tensor(windows), len(rows) + 2)[..., :-1].double()


def subwords(word):
    """The keys of the character 3- to 5-grams of a word between two spaces. A lone character has none."""
    marked = f" {word[:30]} " if len(word) > 1 else ""
    parts = [marked[i : i + n] for n in (3, 4, 5) for i in range(len(marked) - n + 1)]
    return [key(part, start=0x13198A2E03707344) for part in parts]


def subword_counts(words, centres, rows):
    """`[centres, vocabulary]`: how often each feature is the word, the bigram that starts at it, or a part of it."""
    x = torch.zeros(len(centres), len(rows), dtype=torch.float64)
    for i, word in enumerate(words):
        bigram = [key(word, words[i + 1])] if i + 1 < len(words) else []
        for feature in [key(word), *bigram, *subwords(word)]:
            if feature in rows:
                x[i, rows[feature]] += 1
    return x


def region_centres(shape, length):
    size = max(shape.region_sizes)
    before, after = (size - 1) // 2, size // 2
    if length == 0:
        return [0]
    if shape.padding == "narrow":
        return range(before, max(length, size) - after)
    return range(length) if shape.padding == "same" else range(-after, length + before)


def hidden_layer(x, weight, bias):
    """A tv-embedding of dense regions x."""
    z = torch.relu(x @ weight + bias)
    return z / torch.sqrt(1 + z.square().sum(1, keepdim=True))


def region_embedding(shape, weights, vocabularies, words):
    """`[positions, maps]`. A view's name ends in its kind and size, as in `ngram5`."""
    words = words[: shape.fixed_length]
    centres, kind = region_centres(shape, shape.fixed_length or len(words)), shape.region_input
    maps = len(weights["encoder.regions.bias"])
    regions = weights["encoder.regions.bias"].expand(len(centres), maps)
    used = 0  # each size has its own matrices, stored side by side
    for size in shape.region_sizes if kind != "none" else ():
        rows, table = vocabularies["words"], weights["encoder.regions.tables.words.weight"]
        count = size if kind in ("sequence", "vectors") else 1
        if kind in ("vectors", "mean"):
            x = one_hots(words, centres, size, rows) @ table
            x = x.mean(1, keepdim=True) if kind == "mean" else x
            matrices = weights["encoder.regions.tables.words.projection.weight"].unflatten(0, (-1, maps)).mT
        else:
            matrices = table.unflatten(1, (-1, maps)).transpose(0, 1)
            if kind == "sequence":
                x = one_hots(words, centres, size, rows)[..., :-1]
            elif kind == "subword":
                x = subword_counts(words, centres, rows)[:, None]
            else:
                x = bags(words, centres, size, rows, 3 if kind == "ngram" else 1)[:, None]
        regions = regions + x.flatten(1) @ matrices[used : used + count].flatten(0, 1)
        used += count
    for name in [name for name in vocabularies if name != "words"]:
        x = bags(words, centres, int(name[-1]), vocabularies[name], 3 if "ngram" in name else 1)
        z = hidden_layer(
            x, weights[f"encoder.regions.tables.{name}.weight"], weights[f"encoder.regions.views.{name}.bias"]
        )
        regions = regions + z @ weights[f"encoder.regions.views.{name}.projection.weight"].T
    return regions


def pyramid(shape, weights, z):
    """`[maps, positions]` to `[maps]`."""

    def convolve(layer, x):
        block, second = divmod(0 if shape.share_weights else layer, 2)
        name = f"encoder.pyramid.blocks.{block}.{'second' if second else 'first'}"
        return functional.conv1d(x, weights[f"{name}.weight"].mT, weights[f"{name}.bias"], padding=1)

    if shape.depth == 1:
        return z.relu().amax(1)
    x = convolve(1, convolve(0, z.relu() if shape.first_relu else z).relu())
    z, blocks = z + x if shape.first_shortcut else x, 1
    summed = [0.4 * z.sum(1) / z.shape[1] ** 0.5] if shape.sum_shortcut else []
    while 1 + 2 * blocks < shape.depth if shape.depth else z.shape[1] > 2:
        if shape.pooling == "centred":
            z = functional.max_pool1d(z, 3, 2, padding=1, ceil_mode=True)
        else:
            z = functional.max_pool1d(functional.pad(z, (0, 1 if z.shape[1] > 1 else 2)), 3, 2)
        z = z + convolve(2 * blocks + 1, convolve(2 * blocks, z.relu()).relu())
        blocks += 1
    return torch.cat([z.amax(1), *summed])


def scores(shape, weights, vocabularies, documents):
    """`[documents, classes]`, with no dropout."""
    x = torch.stack([pyramid(shape, weights, region_embedding(shape, weights, vocabularies, d).T) for d in documents])
    if shape.hidden:
        x = torch.relu(x @ weights["head.hidden.weight"].T + weights["head.hidden.bias"])
    return x @ weights["head.output.weight"].T + weights["head.output.bias"]


def view_loss(x, present, absent, hidden, hidden_bias, output, output_bias):
    """The tv loss of one batch. `present` and `absent` are booleans `[regions, outputs]`."""
    guesses = hidden_layer(x, hidden, hidden_bias) @ output.T + output_bias
    importance = torch.where(present, 1, 0.2 * absent.double())
    return (importance * (guesses - present.double()).square()).sum() / 2 / len(x)
