"""Predictions written beside the input's columns."""

import datetime
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from python_calamine import CalamineWorkbook

from dpcnn.data.reader import Chunk, Source, read_chunks
from dpcnn.data.writer import write_rows
from dpcnn.errors import DPCNNError

INPUT = "id,zip,text,label\n1,007,你好,a\n-2,010,=1+1,b\n"
NAMES = ["id", "zip", "text", "label", "predicted_label", "probability", "top"]
ROWS = [[1, "007", "你好", "a", -1, 0.75, [{"label": -1}]], [-2, "010", "=1+1", "b", None, 0.5, []]]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]


@pytest.fixture
def written(tmp_path):
    def write(name):
        (tmp_path / "in.csv").write_text(INPUT, encoding="utf-8")
        (chunk,) = read_chunks(Source(str(tmp_path / "in.csv")))
        added = {"label": [-1, None], "probability": [0.75, 0.5], "top": [[{"label": -1}], []]}
        write_rows(tmp_path / name, [(chunk, added)])
        return tmp_path / name

    return write


def test_csv_opens_safely_in_excel(written):
    assert written("out.csv").read_bytes().decode().split("\r\n") == [
        "\ufeff" + ",".join(NAMES),
        '1,007,你好,a,-1,0.75,"[{""label"":-1}]"',
        "-2,010,'=1+1,b,,0.5,[]",
        "",
    ]


def test_tsv(written):
    assert written("out.tsv").read_text("utf-8-sig").splitlines()[2] == "-2\t010\t'=1+1\tb\t\t0.5\t[]"


def test_json_lines(written):
    assert list(map(json.loads, written("out.jsonl").read_bytes().splitlines())) == RECORDS


def test_parquet(written):
    assert pq.read_table(written("out.parquet")).to_pylist() == RECORDS


def test_xlsx_holds_numbers_and_no_formula(written):
    rows = CalamineWorkbook.from_path(written("out.xlsx")).get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert rows == [NAMES, [1, "007", "你好", "a", -1, 0.75, '[{"label":-1}]'], [-2, "010", "=1+1", "b", "", 0.5, "[]"]]


def test_parquet_columns_keep_their_types(tmp_path):
    table = pa.table({"text": ["a"], "n": pa.array([1], pa.int8()), "day": [datetime.date(2024, 5, 1)]})
    pq.write_table(table, tmp_path / "in.parquet")
    chunks = read_chunks(Source(str(tmp_path / "in.parquet")))
    write_rows(tmp_path / "out.parquet", ((chunk, {"label": ["x"]}) for chunk in chunks))
    assert pq.read_table(tmp_path / "out.parquet") == table.append_column("label", [["x"]])


def test_columns_and_types_that_appear_late(tmp_path):
    batches = [
        (Chunk(["a"], {"text": ["a"], "id": [1]}), {"label": [None]}),
        (Chunk(["b"], {"text": ["b"], "id": ["x2"], "note": [1.5]}), {"label": ["spam"]}),
    ]
    write_rows(tmp_path / "out.parquet", batches)
    expected = {"text": ["a", "b"], "id": ["1", "x2"], "note": [None, 1.5], "label": [None, "spam"]}
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == expected


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet", ".xlsx"])
def test_no_rows(tmp_path, suffix):
    write_rows(tmp_path / f"out{suffix}", [])
    assert [path.name for path in tmp_path.iterdir()] == [f"out{suffix}"]


def test_a_refusal_leaves_the_old_file(tmp_path):
    (tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(DPCNNError, match="does not fit in xlsx"):
        write_rows(tmp_path / "out.xlsx", [(Chunk(["x" * 40_000]), {"label": ["a"]})])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_unknown_extension(tmp_path):
    with pytest.raises(DPCNNError, match=r"\.csv"):
        write_rows(tmp_path / "out.doc", [])
