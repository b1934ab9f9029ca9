"""Every format, and every way of saving it, gives the rows of the clean file."""

import bz2
import csv
import gzip
import io
import json
import lzma
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import announcements, read, source, texts_of, zipped  # noqa: F401

from dpcnn.data import decoding
from dpcnn.data.reader import Source, read_chunks, read_lines
from dpcnn.errors import DPCNNError

TEXTS = ["Le café était très bon, merci", 'He said "no" and left', "NA", "null", "Größe passt nicht; zurück", "It’s ok"]
LABELS = ["good", "bad"] * 3
FRAME = pd.DataFrame({"text": TEXTS, "label": LABELS})
CSV = FRAME.to_csv(index=False, lineterminator="\n")
CHINESE = ["这家餐厅的菜非常好吃，服务也很周到", "今天股市大幅下跌，投资者十分担心", "国家队在昨晚的比赛中获得了冠军"]


def lines(template):
    return "".join(template.format(text=text, label=label) + "\n" for text, label in zip(TEXTS, LABELS, strict=True))


def workbook(**options):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine="xlsxwriter") as book:
        pd.DataFrame({"Notes": ["Exported in May"] * 9}).to_excel(book, sheet_name="About", index=False)
        FRAME.to_excel(book, sheet_name="Data", **options)
    return buffer.getvalue()


FORMS = {
    "clean.csv": CSV,
    "clean.tsv": FRAME.to_csv(index=False, sep="\t"),
    "clean.jsonl": FRAME.to_json(orient="records", lines=True),
    "clean.parquet": FRAME.to_parquet(),
    "clean.xlsx": workbook(index=False),
    "indexed-and-offset.xlsx": workbook(startrow=2, startcol=1),
    "lines-in.json": FRAME.to_json(orient="records", lines=True),
    "indented.json": FRAME.to_json(orient="records", indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": FRAME.to_dict("records")}),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    **{f"{way}.json": FRAME.to_json(orient=way) for way in ("records", "columns", "index", "split", "table", "values")},
    "fasttext.train": lines("__label__{label} {text}"),
    "fasttext-label-last.txt": lines("{text} __label__{label}"),
    "tutorial.txt": lines("{text}\t{label}"),
    "label-first.tsv": lines("{label}\t{text}"),
    "headerless.csv": FRAME.to_csv(index=False, header=False),
    "data.csv.gz": gzip.compress(CSV.encode()),
    "data.csv.bz2": bz2.compress(CSV.encode()),
    "data.csv.xz": lzma.compress(CSV.encode()),
    "data.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "data.zip": zipped("export/data.csv", CSV),
    "dotted.zip": zipped("./data.csv", CSV),
    "jq.json": "".join(json.dumps(row, indent=2) + "\n" for row in FRAME.to_dict("records")),
    "list-in.jsonl": FRAME.to_json(orient="records"),
    "rows-under-names.json": json.dumps([["text", "label"], *FRAME.to_numpy().tolist()]),
    "full-title.csv": "Export, May 2024\n" + CSV.replace("text,label", "Review,Sentiment"),
    "sep-line-headerless.csv": "sep=;\n" + FRAME.to_csv(index=False, header=False, sep=";"),
    "bars.txt": FRAME.to_csv(index=False, sep="|"),
    "data.parquet.gz": gzip.compress(FRAME.to_parquet()),
    "no-extension": CSV,
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.encode("utf-16"),
    "windows.csv": CSV.replace("\n", "\r\n").encode("cp1252"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "no-final-newline.csv": CSV.rstrip(),
    "semicolons.csv": FRAME.to_csv(index=False, sep=";"),
    "sep-line.csv": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "tabs.csv": FRAME.to_csv(index=False, sep="\t"),
    "index.csv": FRAME.to_csv(),
    "loud-header.csv": CSV.replace("text,label", "Text, LABEL "),
    "other-names.csv": CSV.replace("text,label", "Review,Sentiment"),
    "unknown-names.csv": CSV.replace("text,label", "Nachricht,Urteil"),
    "title.csv": "Export of May\n\n" + CSV,
    "padded-title.csv": "Export of May,\nDate:,2024-05-31\n,\n" + CSV,
    "empty-rows.csv": CSV.replace("bad\n", "bad\n\n,\n"),
    "spaced-labels.csv": CSV.replace(",bad", ", bad "),
    "trailing-commas.csv": CSV.replace("bad\n", "bad,,\n"),
    "repeated-header.csv": CSV.replace("NA,", "text,label\nNA,"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_rows(source, name):
    assert read(source(name, FORMS[name])) == (TEXTS, LABELS)


@pytest.mark.parametrize("name", ["clean.csv", "clean.jsonl", "clean.parquet", "fasttext.train", "data.csv.gz"])
def test_standard_input(monkeypatch, name):
    content = FORMS[name].encode() if isinstance(FORMS[name], str) else FORMS[name]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
    assert read(Source("-")) == (TEXTS, LABELS)


def test_folder_per_class(tmp_path, caplog):
    for name, text in {
        "ham/1.txt": "See you\nsoon\n",
        "spam/1.txt": "Win!",
        "spam/.DS_Store": "",
        "README": "x",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read(Source(str(tmp_path))) == (["See you\nsoon", "Win!"], ["ham", "spam"])
    assert "Skipped 1 row" in caplog.text
    (tmp_path / "ham" / "deeper").mkdir()
    (tmp_path / "ham" / "deeper" / "2.txt").write_text("x")
    with pytest.raises(DPCNNError, match="one folder per class"):
        read(Source(str(tmp_path)))


def test_tutorial_file_in_gb18030_takes_its_class_names(source, caplog):
    data = source("train.txt", "".join(f"{text}\t{code}\n" for code, text in enumerate(CHINESE)).encode("gb18030"))
    assert read(data) == (CHINESE, [0, 1, 2])
    assert "as gb18030" in caplog.text
    source("class.txt", "food\nstocks\nsports")
    assert read(data) == (CHINESE, ["food", "stocks", "sports"])
    source("class.txt", "food\nstocks\n")
    with pytest.raises(DPCNNError, match="label 2"):
        read(data)


def test_papers_data_sets(source):
    data = '"3","Oil up","Prices ""soar""\\nagain"\n"1","Talks end",""\n'
    assert read(source("train.csv", data)) == (['Oil up Prices "soar"\nagain', "Talks end"], [3, 1])
    assert texts_of(source("train.csv", data, text=("2",))) == ["Oil up", "Talks end"]


def test_an_odd_first_label_does_not_make_a_header(source):
    content = f"{CHINESE[0]}\tn/a\n{CHINESE[1]}\t1\n{CHINESE[2]}\t0\n"
    assert read(source("train.txt", content)) == (CHINESE, ["n/a", "1", "0"])


def test_papers_data_saved_again_by_a_spreadsheet(source):
    content = "".join(f"{row % 2 + 1}.0;Title {row};Body {row}\n" for row in range(4)) + " \n"
    assert read(source("train.csv", content)) == ([f"Title {row} Body {row}" for row in range(4)], [1, 2, 1, 2])


def test_encoding_flag_overrides_and_faults_name_the_line(source):
    content = "text,label\nfine,a\nпривет,b\n".encode("koi8-r")
    assert read(source("a.csv", content, encoding="koi8-r"))[0] == ["fine", "привет"]
    with pytest.raises(DPCNNError, match=r"Line 3 .* --encoding"):
        read(source("a.csv", content, encoding="utf-8"))
    with pytest.raises(DPCNNError, match="Unknown encoding"):
        read(source("a.csv", content, encoding="klingon"))


def test_utf8_after_a_long_ascii_start(source, caplog):
    assert texts_of(source("a.txt", "plain words\n" * 100_000 + "café\n"))[-1] == "café"
    assert not caplog.text


def test_columns_are_announced_joined_or_asked_for(source, caplog):
    content = "id,title,body,team,mood\n1,Hi,there,a,x\n2,,alone,b,y\n"
    with pytest.raises(DPCNNError, match=r"'id', 'title', 'body', 'team', 'mood'.*--text"):
        read(source("a.csv", content))
    with pytest.raises(DPCNNError, match="--label"):
        read(source("a.csv", content, text=("body",)))
    with pytest.raises(DPCNNError, match="no column 'tem'"):
        read(source("a.csv", content, text=("body",), label=("tem",)))
    assert read(source("a.csv", content, text=("Title", "body"), label=("team",))) == (
        ["Hi there", "alone"],
        ["a", "b"],
    )
    assert "'title' + 'body' and labels from 'team'" in caplog.text


def test_a_label_that_could_be_a_column_name_is_not_a_header(source):
    content = "How do I pay\tquestion\nIt broke\tbug\nWhere is it\tquestion\n"
    assert read(source("a.tsv", content))[1] == ["question", "bug", "question"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["-1", "1"], [-1, 1]),
        (["1.0", " 2 ", "1"], [1, 2, 1]),
        (["0.5", "1"], [0.5, 1.0]),
        (["007", "8"], ["007", "8"]),
        (["1", "NA"], ["1", "NA"]),
        (["[Bug]", "x"], ["[Bug]", "x"]),
    ],
)
def test_types_of_labels_in_csv_and_fasttext(source, cells, expected):
    labels = read(source("a.csv", "text,label\n" + "".join(f"hi,{cell}\n" for cell in cells)))[1]
    tagged = read(source("a.txt", "".join(f"__label__{cell.strip()} hi\n" for cell in cells)))[1]
    assert repr(labels) == repr(tagged) == repr(expected)


@pytest.mark.parametrize("labels", [["1", "2"], [True, False], [-1, 1]])
def test_typed_formats_keep_their_labels(source, labels):
    content = "".join(json.dumps({"text": "hi", "label": label}) + "\n" for label in labels)
    assert repr(read(source("a.jsonl", content))[1]) == repr(labels)


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("a.jsonl", '{"text": "x", "labels": ["b", "a"]}\n{"text": "y", "labels": ["b"]}\n', {}),
        ("a.txt", "__label__a __label__b x\n__label__b y\n", {}),
        ("a.csv", "text,label\nx,a | b\ny,b\n", {"label_separator": "|"}),
        ("a.csv", "text,label\nx,\"['a', 'b']\"\ny,['b']\n", {}),
        ("a.csv", "text,label\nx,['a' 'b']\ny,['b']\n", {}),
        ("a.csv", "text,a,b\nx,1,1\ny,0,1.0\nz,,\n", {"label": ("b", "a")}),
    ],
)
def test_several_labels_per_text(source, name, content, flags):
    assert read(source(name, content, **flags)) == (["x", "y"], [["a", "b"], ["b"]])


@pytest.mark.parametrize(
    ("labels", "hint"),
    [(["a|b", "c"], "--label-separator '|'"), (["Spam", "spam."], "two classes"), (["1", "#N/A"], "'#N/A' is not")],
)
def test_likely_slips_are_kept_and_named(source, caplog, labels, hint):
    assert read(source("a.csv", "text,label\nx,{}\ny,{}\n".format(*labels)))[1] == labels
    assert hint in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text,label\none,a\n\ntwo,\n"),
        ("a.jsonl", '{"text": "one", "label": "a"}\n\n{"text": "two", "label": NaN}\n'),
    ],
)
def test_unlabelled_rows_are_counted_in_training_and_answered_in_prediction(source, caplog, name, content):
    assert read(source(name, content)) == (["one"], ["a"])
    assert "Skipped 2 row" in caplog.text
    assert texts_of(source(name, content)) == ["one", "", "two"]


@pytest.mark.parametrize(
    "texts",
    [
        ["Hello, world", "Yes, please", "No, thanks"],
        ["text", "", '"quoted"', "a\tb", "form\x0cfeed\u2028too", "stray\rreturn"],
        ["[urgent] call me", "{braces}"],
        ["Comment, please", "Fine, thanks"],
        ["", ""],
    ],
)
def test_plain_lines_stay_whole(source, texts):
    assert texts_of(source("a.txt", "\n".join(texts) + "\n")) == texts


def test_csv_of_one_column(source):
    assert texts_of(source("a.csv", 'text\nHello, world\n"Yes, ""sir"""\n\nNo, thanks\n')) == [
        "Hello, world",
        'Yes, "sir"',
        "",
        "No, thanks",
    ]


def test_lone_quotes_in_tsv(source):
    texts = ['"Unclosed start', "plain", 'a screen of 5"', '"Quoted" then more', '"']
    content = "text\tlabel\n" + "".join(f"{text}\ta\n" for text in texts)
    assert read(source("a.tsv", content))[0] == texts


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.text('ab ,;"\n|é', max_size=12), min_size=1, max_size=8), st.sampled_from(",;\t"), st.booleans())
def test_whatever_csv_writes_is_read_back(tmp_path_factory, texts, delimiter, label_first):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    texts = [*texts, "not every text is empty"]
    rows = [("text", "label"), *((text, "x") for text in texts)]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(row[::-1] if label_first else row for row in rows)
    assert read(Source(str(path), encoding="utf-8"))[0] == texts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'text,label\n"two\nlines",a\none, too many,b\nok,a\n', "Line 4 .* 3 cell"),
        ("a.csv", "label,text\na,broken\nline\nb,ok\n", "Line 3 .* 1 cell"),
        ("a.csv", 'text,label\nok,a\n"never closed,b\nok,a\n', "line 3"),
        ("a.tsv", "text\tlabel\nok\ta\nx\ty\tz\n", "Line 3"),
        ("a.jsonl", '{"text": "x", "label": 1}\n\n{"text": oops}\n', "Line 3"),
        ("a.jsonl", '{"text": "x", "label": 1\n{"text": "y", "label": 1}\n', "Line 1"),
        ("a.json", '[\n{"text": "x"},\n{"text" "y"}]', "Line 3"),
        ("a.csv", "", "no labelled rows"),
        ("a.csv", "text,label\n,a\n,b\n", "Every text"),
        ("a.csv", "text,label\n", "no labelled rows"),
        ("a.txt", "just words\nand more\n", "no labels"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-12], "Cannot read"),
        ("a.parquet", FRAME.to_parquet()[:-20], "not a whole Parquet"),
        ("a.xlsx", b"PK\x03\x04 cut", "not a readable spreadsheet"),
        ("a.csv", "text,label\n" + "".join(f"hi,u{row}\n" for row in range(10_001)), "an id"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults_are_named(source, name, content, message):
    with pytest.raises(DPCNNError, match=message):
        read(source(name, content))


def test_missing_file(tmp_path):
    with pytest.raises(DPCNNError, match="no such file"):
        read(Source(str(tmp_path / "absent.csv")))


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("a.csv", 'text,label\n"{0}",a\nshort,b\n'),
        ("a.csv", 'text,label\n"{0}\n{0}",a\nshort,b\n'),
        ("a.jsonl", '{{"text": "{0}", "label": "a"}}\n{{"text": "short", "label": "b"}}\n'),
    ],
)
def test_very_long_text(source, name, template):
    texts, labels = read(source(name, template.format("word " * 2_000_000)))
    assert (len(texts[0]) >= 10_000_000, texts[1], labels) == (True, "short", ["a", "b"])


def test_row_limit(source, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_ROW_CHARACTERS", 2_000_000)
    with pytest.raises(DPCNNError, match=r"Line 2 .* limit"):
        texts_of(source("a.txt", "short\n" + "x" * 3_000_000))


def test_chunks_are_bounded_and_in_order(source):
    texts = [f"row {row}" for row in range(70_000)]
    for data in source("a.txt", "\n".join(texts)), source("a.csv", "\n".join(["text", *texts])):
        assert max(len(chunk.texts) for chunk in read_chunks(data)) == 32_768
        assert texts_of(data) == texts


def test_lines_are_yielded_as_they_arrive():
    class Feeder:
        def __init__(self):
            self.pieces = [b"\xef\xbb\xbfone\r\n\ncaf\xc3", b"\xa9\r", b"\nlast", b""]

        def read1(self, size):
            return self.pieces.pop(0)

    feeder = Feeder()
    seen = [(chunk.texts, len(feeder.pieces)) for chunk in read_lines(feeder)]
    assert seen == [(["one", ""], 3), (["café"], 1), (["last"], 0)]


def test_importing_loads_no_heavy_library():
    heavy = {"torch", "pandas", "pyarrow", "chardet", "xlsxwriter", "python_calamine"}
    code = f"import sys, dpcnn.data.reader, dpcnn.data.writer; print(sys.modules.keys() & {heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
