"""Runs of different lengths, laid end to end. Run r lies from `offsets[r]` to `offsets[r + 1]`."""

from collections.abc import Callable

import numpy as np

from dpcnn.export.standalone.values import Value

_GROUP = 8  # rows that one step of a reduction takes together


def offsets_of(sizes: Value) -> Value:
    return sizes.like([0]).joined(sizes).cumsum()


def sizes_of(offsets: Value) -> Value:
    return offsets[1:] - offsets[:-1]


def owners_of(offsets: Value) -> Value:
    """The run that each member belongs to."""
    runs_ended = offsets.graph.full(offsets[-1] + 1, 0).put(offsets[1:], 1, "add")
    return runs_ended[:-1].cumsum()


def spread(sizes: Value) -> tuple[Value, Value]:
    """For every member of runs with these sizes, its run and its place in that."""
    offsets = offsets_of(sizes)
    owners = owners_of(offsets)
    return owners, sizes.graph.arange(owners.size) - offsets[owners]


def ranges(starts: Value, sizes: Value) -> Value:
    """`sizes[r]` numbers from each `starts[r]` on, end to end."""
    offsets = offsets_of(sizes)
    owners = owners_of(offsets)
    return sizes.graph.arange(owners.size) + (starts - offsets[:-1])[owners]


def first_occurrences(keys: Value) -> Value:
    """Which of some uint64 keys have not come before. The operator Unique takes fifty times as long.

    Keys compete for the slots of a hash table, and the earliest wins. Those that lose to another key try again.
    """
    graph = keys.graph

    def compete(first: Value, places: Value, waiting: Value) -> list[Value]:
        slots_in_all = places.size * 4 + 1
        slots = (waiting % slots_in_all).cast(np.int64)
        turns = graph.arange(places.size).cast(np.int32)
        winners = graph.full(slots_in_all, np.iinfo(np.int32).max, np.int32).put(slots, turns, "min")[slots]
        losers = (winners != turns).nonzero()
        repeated = waiting[winners[losers]] == waiting[losers]
        again = losers[~repeated]
        return [first.put(places[losers[repeated]], False), places[again], waiting[again]]

    state = [graph.full(keys.size, True, bool), graph.arange(keys.size), keys]
    return graph.repeat(lambda _, places, __: places.size > 0, compete, state)[0]


def in_batches(sizes: Value, limit: int, step: Callable[[Value, Value], Value], width: int) -> Value:
    """The rows `step(start, end)` for consecutive items of about `limit` in all, which bounds the memory."""
    numbers = offsets_of(sizes)[:-1] // limit
    bounds = (numbers != numbers.like([-1]).joined(numbers[:-1])).joined([True]).nonzero()
    nothing = sizes.graph.constant(np.empty((0, width), np.float32))
    return sizes.graph.collect(bounds.size - 1, lambda turn: step(bounds.rows(turn), bounds.rows(turn + 1)), nothing)


def reduce_runs(kind: str, fetch: Callable[[Value], Value], offsets: Value, width: int | Value) -> Value:
    """The "add" or the "max" of each run of rows.

    `fetch` gives the rows at some places, counted from 1. For place 0 it gives a row that changes nothing.

    ScatterND would do this in one node, but when ONNX Runtime has several threads they race for the same output row.
    """

    def merge(rows: Value, offsets: Value) -> list[Value]:
        return _reduce_groups(kind, with_neutral_row(kind, rows).rows, offsets, width)

    def unfinished(_: Value, offsets: Value) -> Value:
        return offsets[-1] >= offsets.size

    return offsets.graph.repeat(unfinished, merge, _reduce_groups(kind, fetch, offsets, width))[0]


def with_neutral_row(kind: str, rows: Value) -> Value:
    lowest = -np.inf if rows.dtype.kind == "f" else np.iinfo(rows.dtype).min
    return rows.graph.full((1, rows.width), 0 if kind == "add" else lowest, rows.dtype).joined(rows)


def _reduce_groups(kind: str, fetch: Callable[[Value], Value], offsets: Value, width: int | Value) -> list[Value]:
    """One row for each group of a run's rows, at least one a run; and the offsets of the runs that these form."""
    groups = (sizes_of(offsets) - 1) // _GROUP + 1
    owners, numbers = spread(groups)
    places = offsets[owners] + numbers * _GROUP + np.arange(1, _GROUP + 1)[:, None]
    rows = fetch((places * (places <= offsets[1:][owners])).reshape(-1))
    layers = rows.reshape(_GROUP, owners.size * width)
    reduced = layers.like(np.ones((1, _GROUP))) @ layers if kind == "add" else layers.op("ReduceMax", [0])
    return [reduced.reshape(owners.size, width), offsets_of(groups)]
