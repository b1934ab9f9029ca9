"""Where each document lies in a packed batch: `text/layout.py`. What the network does not read is pruned."""

import numpy as np

from dpcnn.config import Architecture
from dpcnn.export.standalone.bags import Regions
from dpcnn.export.standalone.runs import offsets_of, owners_of, spread
from dpcnn.export.standalone.tokenizer import Tokens
from dpcnn.export.standalone.values import Value
from dpcnn.text.layout import SUM_SCALE, Level, first_centre


def crop(tokens: Tokens, length: int | None) -> Tokens:
    return tokens if length is None else tokens.cut(tokens.offsets[:-1], tokens.lengths.minimum(length))


def count_regions(architecture: Architecture, lengths: Value) -> Value:
    if architecture.fixed_length:
        lengths = lengths.graph.full(lengths.size, architecture.fixed_length)
    return (lengths + (lengths > 0).cast(np.int64) * architecture.extra_regions).maximum(1)


def regions_of(architecture: Architecture, tokens: Tokens) -> Regions:
    counts = count_regions(architecture, tokens.lengths)
    owners, places = spread(counts + 1)
    first, end = tokens.offsets[owners], tokens.offsets[1:][owners]
    return Regions(first + places + first_centre(architecture), first, end * (places < counts[owners]))


def lay_out(architecture: Architecture, lengths: Value) -> list[Level[Value]]:
    centred = architecture.pooling == "centred"
    rows = count_regions(architecture, lengths)
    levels = [_level(rows, lengths.graph.vector())]
    for _ in range(1, architecture.blocks):
        below, rows = rows, rows // 2 + 1 if centred else (rows // 2).maximum(1)
        levels.append(_level(rows, _pool(below, rows, centred)))
    return levels


def _level(lengths: Value, pool: Value) -> Level[Value]:
    graph, starts = lengths.graph, offsets_of(lengths + 1)
    gaps, roots = starts[1:] - 1, lengths.cast(np.float32).op("Sqrt")
    return Level(
        starts=starts,
        gaps=gaps.column(),
        mask=graph.full(starts[-1], 1, np.float32).put(gaps, 0).column(),
        owners=owners_of(starts).put(gaps, lengths.size.op("Expand", graph.vector(gaps.size))).column(),
        bounds=starts.like([0]).joined((gaps.column() + np.arange(2)).reshape(-1)),
        shares=(roots.like(SUM_SCALE) / roots).column(),
        pool=pool,
    )


def _pool(below: Value, lengths: Value, centred: bool) -> Value:
    owners, places = spread((lengths + 1) * 2)
    positions = (places - 1).maximum(0).minimum((below - 1)[owners]) if centred else places.minimum(below[owners])
    used = places <= (lengths * 2)[owners]
    return ((offsets_of(below + 1)[owners] + positions) * used).joined([0])
