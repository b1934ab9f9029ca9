"""Texts and labels handed over from Python."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dpcnn.data.columns import as_texts
from dpcnn.data.labels import encode_labels
from dpcnn.data.scores import encode_scores
from dpcnn.errors import DPCNNError

CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "generator": lambda values: (value for value in values),
    "numpy": np.array,
    "numpy scalars": lambda values: list(np.array(values)),
    "numpy column": lambda values: np.array(values)[:, None],
    "pandas": lambda values: pd.Series(values, index=[7, 3, 5]),
    "pandas category": lambda values: pd.Series(values, dtype="category"),
    "pandas frame": lambda values: pd.DataFrame({0: values}),
    "polars": pl.Series,
    "polars frame": lambda values: pl.DataFrame({"x": values}),
    "arrow": lambda values: pa.chunked_array([values]),
    "arrow table": lambda values: pa.table({"x": values}),
    "hugging face": lambda values: datasets.Dataset.from_dict({"x": values})["x"],
    "hugging face set": lambda values: datasets.Dataset.from_dict({"x": values}),
}


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container(wrap):
    assert repr(as_texts(wrap(["b", "NA", ""]))) == "['b', 'NA', '']"
    for values in ["b", "007", "b"], [1, -1, 1], [True, False, True], [2.0, 1.0, 2.0]:
        labels = encode_labels(wrap(values))
        assert repr(labels.classes) == repr(sorted(set(values)))
        assert (labels.codes.tolist(), labels.codes.dtype, labels.multilabel) == ([1, 0, 1], np.int32, False)


def test_missing_texts_are_empty():
    assert as_texts(["a", None, np.nan, pd.NA, 12, b"caf\xc3\xa9"]) == ["a", "", "", "", "12", "café"]


@pytest.mark.parametrize("values", ["one text", None, {"a": "b"}, [["to", "kens"]]])
def test_what_is_not_a_column_of_texts(values):
    with pytest.raises(DPCNNError, match="Expected"):
        as_texts(values)


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        ([["b", "a", "b"], [], ("b",)], ["a", "b"]),
        (pl.Series([["b", "a"], [], ["b"]]), ["a", "b"]),
        (pd.DataFrame({"b": [True, False, False], "a": [1, 0, 1]}), ["b", "a"]),
        (np.array([[1, 1], [0, 0], [0, 1]]), [0, 1]),
        ([[1, 1], [0, 0], [0, 1]], [0, 1]),
    ],
)
def test_several_labels_per_row(values, classes):
    labels = encode_labels(values)
    assert (labels.classes, len(labels), labels.offsets.tolist()) == (classes, 3, [0, 2, 2, 3])
    assert labels.matrix().tolist() == [[True, True], [False, False], [False, True]]
    assert labels.matrix(np.array([2, 0])).tolist() == [[False, True], [True, True]]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["a", None], "missing"),
        (pd.Series([1, None]), "missing"),
        (pd.Series([1, None], dtype="Int64"), "missing"),
        (["a", ["a", "b"]], "single label and others a list"),
        (np.array([[0, 2], [1, 0]]), "0 or 1"),
        ([{"name": "a"}], "must be a string"),
        (np.array(["2024-01-01", "2024-02-01"], "datetime64[ns]"), r"astype\(str\)"),
        (list(np.array([1, 2], "timedelta64[ns]")), r"astype\(str\)"),
        (pd.Series(pd.to_datetime(["2024-01-01"])), r"astype\(str\)"),
        (np.arange(16) + 0.5, "DPCNNRegressor"),
        (range(10_001), "an id"),
    ],
)
def test_bad_labels(values, message):
    with pytest.raises(DPCNNError, match=message):
        encode_labels(values)


def test_matching_a_models_classes():
    labels = encode_labels(["1", "2.0", "007", "2"]).matched(np.array([1, 2, 7]))
    assert (repr(labels.classes), labels.codes.tolist()) == ("[1, 2, 7, '007']", [0, 1, 3, 1])
    assert encode_labels([2.0, 1.0]).matched(["1", "2"]).codes.tolist() == [1, 0]
    assert encode_labels(["TRUE"]).matched([False, True]).codes.tolist() == [1]
    assert encode_labels([["c", "b"]]).matched(["a", "c"]).matrix().tolist() == [[False, True, True]]
    with pytest.raises(DPCNNError, match="shares no label"):
        encode_labels(["x"]).matched([0, 1])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frames_columns_are_joined_in_the_order_of_training(frame):
    tickets = frame({"subject": ["Hi", None], "body": ["there", "alone"]})
    assert as_texts(tickets) == ["Hi there", "alone"]
    assert as_texts(tickets, ["body", "subject"]) == ["there Hi", "alone"]
    assert as_texts(tickets, ["body"]) == ["there", "alone"]
    with pytest.raises(DPCNNError, match="trained on"):
        as_texts(tickets, ["title", "body"])


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
def test_scores_from_every_container(wrap):
    np.testing.assert_array_equal(encode_scores(wrap([1.5, np.nan, -2.0])).values, [1.5, np.nan, -2])


@pytest.mark.parametrize("bad", ["high", np.inf, [1, 2], 10**400, np.timedelta64(1, "ns")], ids=type)
def test_a_score_that_is_no_number_gives_its_row(bad):
    with pytest.raises(DPCNNError, match="Row 2 "):
        encode_scores([1, None, bad])
