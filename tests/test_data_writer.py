"""Predictions written beside the input's columns."""

import csv
import datetime
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook
from reading import announcements, read, source  # noqa: F401

from dpcnn.data.reader import Chunk, Source, pick, read_chunks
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


def copy(data, name):
    """Write a source's rows beside it, with a label added."""
    path = Path(data.path).with_name(name)
    write_rows(path, ((chunk, {"label": ["x"] * len(chunk.texts)}) for chunk in read_chunks(data, even_empty=True)))
    return path


def rows_in(path):
    if path.suffix == ".xlsx":
        names, *rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
        return [dict(zip(names, row, strict=True)) for row in rows]
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet", ".xlsx"])
@pytest.mark.parametrize(
    ("cells", "kept"),
    [
        (["1.10", "1.1"], ["1.10", "1.1"]),
        (["-0", "5"], ["-0", "5"]),
        (["1234567890123456789", "1"], ["1234567890123456789", "1"]),
        (["0.00001", "0.5"], ["0.00001", "0.5"]),
        (["-7", "12"], [-7, 12]),
        (["0.25", "-1.5"], [0.25, -1.5]),
    ],
)
def test_a_number_only_if_it_is_written_back_the_same(source, suffix, cells, kept):
    data = source("in.csv", "text,value\n" + "".join(f"hi,{cell}\n" for cell in cells))
    assert [row["value"] for row in rows_in(copy(data, "out" + suffix))] == kept


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.lists(st.text('a1. ,"é\n', max_size=6), min_size=2, max_size=2), min_size=1, max_size=5))
def test_csv_cells_pass_through(tmp_path_factory, rows):
    path, rows = tmp_path_factory.getbasetemp() / "cells.csv", [["two\r\nlines", "007"], *rows]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["text", "note"], *rows])
    assert [list(row.values())[:2] for row in rows_in(copy(Source(str(path)), "copied.csv"))] == rows


def test_a_header_passes_through_even_with_no_rows(source):
    data = source("in.csv", ",text,note ,note\n")
    assert copy(data, "out.csv").read_text("utf-8-sig") == ",text,note ,note,label\n"
    assert pq.read_table(copy(data, "out.parquet")).column_names == ["1", "text", "note", "note (4)", "label"]


JSON = '{"id": 123456789012345678901234, "f": 1.10, "meta": {"a": [1e2, {}]}, "text": "hi"}'


def test_json_passes_through(source):
    data = source("in.jsonl", JSON + '\n\n{"text": "ho", "own": 1}\n')
    expected = [JSON[:-1] + ',"label":"x"}', '{"label":"x"}', '{"text": "ho", "own": 1,"label":"x"}']
    assert copy(data, "out.jsonl").read_text().splitlines() == expected
    cells = ["123456789012345678901234", "1.10", '{"a":[1e2,{}]}', "hi", "", "x"]
    assert list(rows_in(copy(data, "out.csv"))[0].values()) == cells
    assert list(rows_in(copy(data, "out.parquet"))[0].values()) == [cells[0], 1.1, cells[2], "hi", None, "x"]
    document = source("in.json", f"[{JSON}]")
    assert copy(document, "out.jsonl").read_text() == expected[0].replace(" ", "") + "\n"


def test_a_sheets_times_stay_times_and_what_is_lost_is_named(source, caplog, tmp_path):
    times = [
        datetime.date(2024, 1, 2),
        datetime.datetime(2024, 1, 2, 9),
        datetime.time(9, 30),
        datetime.timedelta(1.25),
    ]
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        page = book.add_worksheet()
        page.write_row(0, 0, ["day", "moment", "time", "span", "error", "text"])
        for column, code in enumerate(["yyyy-mm-dd", "yyyy-mm-dd hh:mm", "hh:mm", "[h]:mm"]):
            page.write_datetime(1, column, times[column], book.add_format({"num_format": code}))
        page.write_formula(1, 4, "=NA()", None, "#N/A")
        page.write(1, 5, "hi")
    (row,) = rows_in(copy(Source(str(tmp_path / "in.xlsx")), "out.xlsx"))
    assert list(row.values()) == [*times, "#N/A", "hi", "x"] and "number formats" in caplog.text


def test_nanoseconds(tmp_path):
    moments = pa.array([1_700_000_000_123_456_789], pa.timestamp("ns"))
    table = pa.table({"at": moments, "inner": pa.StructArray.from_arrays([moments], ["at"]), "text": ["hi"]})
    pq.write_table(table, tmp_path / "in.parquet")
    (row,) = rows_in(copy(Source(str(tmp_path / "in.parquet")), "out.jsonl"))
    assert row["at"] == row["inner"]["at"] == "2023-11-14 22:13:20.123456789"
    assert pq.read_table(copy(Source(str(tmp_path / "in.parquet")), "out.parquet")).drop_columns("label") == table


def test_nested_json_numbers_stay_numbers_in_parquet(source):
    path = copy(source("in.jsonl", '{"text": "hi", "meta": {"vector": [1e-7, 0.50, 0.25]}}\n'), "out.parquet")
    assert pq.read_table(path)["meta"].to_pylist() == [{"vector": [1e-7, 0.5, 0.25]}]


@pytest.mark.parametrize("suffix", [".csv.gz", ".jsonl.zst", ".tsv.bz2", ".parquet.gz", ".xlsx.xz", ".xlsx.gz"])
def test_compressed_output(source, suffix):
    path = copy(source("in.csv", "text\nhello there\n"), "out" + suffix)
    assert (
        path.read_bytes()[:2] == {".gz": b"\x1f\x8b", ".zst": b"\x28\xb5", ".bz2": b"BZ", ".xz": b"\xfd7"}[path.suffix]
    )
    assert read(Source(str(path))) == (["hello there"], ["x"])


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_picked_rows_keep_their_columns(tmp_path, suffix):
    records = [{"id": row, "text": f"text {row}"} for row in range(6)]
    for part in range(2):
        columns = pa.Table.from_pylist(records[3 * part : 3 * part + 3]).to_pydict()
        write_rows(tmp_path / f"in{part}{suffix}", [(Chunk(columns["text"], columns), {})])
    picked = pick(read_chunks(Source(str(tmp_path))), [4, 0, 5])
    write_rows(tmp_path / "out.jsonl", [(picked, {"rank": [1, 2, 3]})])
    assert rows_in(tmp_path / "out.jsonl") == [records[row] | {"rank": rank} for rank, row in enumerate([4, 0, 5], 1)]
