"""What is declared wins; a guess drops, joins and alters nothing; and every flag that a stop advises works."""

import csv
import gzip
import io
import json
import re
import shlex
from dataclasses import replace

import pandas as pd
import pytest
import xlsxwriter
from reading import announcements, read, source, texts_of, zipped  # noqa: F401

from dpcnn.data import streams
from dpcnn.data.reader import Examples
from dpcnn.errors import DPCNNError

TEXTS = ["my card was charged twice", "the app crashes on start", "the parcel is late again", "refund my fee please"]
LABELS = ["billing", "bug", "bug", "billing"]
ROWS = list(zip(TEXTS, LABELS, strict=True))
GREETINGS = ["Hello, my card was charged", "Hi, the app crashes on start", "Well, the parcel is late"]


def lines(*rows):
    return "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows)


def table(*rows):
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue()


def sheet(cells):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        page = book.add_worksheet()
        for address, value in cells.items():
            page.write(address, value)
    return buffer.getvalue()


def advice(reading, data):
    """Return the source as each run of flags in the stop's message would have it."""
    with pytest.raises(DPCNNError) as stop:
        reading(data)
    flag = (
        r"--(?:no-)?header|--(?:text|label|label-separator|delimiter) (?!if |to )"
        r"""(?:'[^']*'|"[^"]*"|[^\s;]+?(?=[.;,]?(?:\s|$)))"""
    )
    advised = []
    for run in re.findall(rf"(?:{flag})(?: (?:{flag}))*", str(stop.value)):
        words, flags = iter(shlex.split(run)), {}
        for word in words:
            name = word[2:].replace("-", "_")
            if name in ("header", "no_header"):
                flags["header"] = name == "header"
            elif name in ("text", "label"):
                flags[name] = (*flags.get(name, ()), next(words))
            else:
                flags[name] = next(words).replace(r"\t", "\t").replace(r"\n", "\n")
        advised.append(replace(data, **flags))
    return advised


# What is declared


@pytest.mark.parametrize(
    "first",
    ['{"error": 500} appears', '{"text": "x"}', "why does __label__bug show", "__label__bug x", "text,label", "a\tb"],
)
def test_a_txt_is_lines_whatever_one_of_them_looks_like(source, first):
    assert texts_of(source("a.txt", lines(first, *TEXTS))) == [first, *TEXTS]


@pytest.mark.parametrize("template", ["__label__{1} {0}", "{0}\t{1}"])
def test_a_txt_whose_lines_all_have_a_form(source, template):
    assert texts_of(source("a.txt", lines(*(template.format(*row) for row in ROWS)))) == TEXTS


@pytest.mark.parametrize("delimiter", ["@", " ||| ", "_!_", "→"])
def test_any_delimiter(source, delimiter):
    content = lines(*map(delimiter.join, ROWS), f'"a{delimiter}b"{delimiter}bug')
    assert read(source("a.txt", content, delimiter=delimiter)) == ([*TEXTS, f"a{delimiter}b"], [*LABELS, "bug"])


def test_flags_for_one_file_do_not_split_another(source):
    assert texts_of(source("b.txt", lines(*TEXTS), delimiter="@", header=True, secondary=True)) == TEXTS


def test_the_header_as_declared(source):
    assert texts_of(source("a.csv", table(["text", "label"], *ROWS), header=False)) == ["text", *TEXTS]
    assert texts_of(source("a.csv", table(*ROWS), header=True)) == TEXTS[1:]
    assert texts_of(source("a.txt", lines(*TEXTS), header=True)) == TEXTS[1:]


def test_a_sheets_columns_are_counted_from_a(source):
    content = sheet({"B1": "id", "C1": "first", "D1": "second", "B2": 1, "C2": "from C", "D2": "from D"})
    assert texts_of(source("a.xlsx", content, text=("3",))) == ["from C"]


# Guesses


def test_a_data_row_with_usual_names_is_no_header(source):
    content = table(*ROWS[:3], ["question", "category"], ROWS[3])
    assert texts_of(source("a.csv", content, text=("1",))) == [*TEXTS[:3], "question", TEXTS[3]]
    content = table(["no", "feedback", "dept", "kind"], [1, "a", "Bug", "Question"], [2, "b", "Topic", "Question"])
    assert texts_of(source("a.csv", content, text=("feedback",))) == ["a", "b"]


def test_titles_and_repeats_of_the_header_are_counted(source, caplog):
    part = table(["text", "label"], *ROWS).encode("utf-8-sig")
    assert texts_of(source("a.csv", b"Tickets of May\r\n" + part * 3)) == TEXTS * 3
    assert "1 title row" in caplog.text and "2 repeat(s)" in caplog.text


MANY_ROWS = [(f"{text} {number}", label) for number in range(10) for text, label in ROWS]


@pytest.mark.parametrize(
    "header", [("Card Holder Says", "Assigned Team"), ("refund", "team"), ("my card", "team"), ("v1", "v2")]
)
def test_a_first_row_like_no_other_is_the_header(source, header):
    rows = [*MANY_ROWS, ("ok", "bug"), ("hi", "")]
    assert texts_of(source("a.csv", table(header, *rows))) == [text for text, _ in rows]


@pytest.mark.parametrize(
    "content",
    [
        table(["text", "label"], ["-----", "-----"], *ROWS),
        table(["Said", "Team"], ["----", "--"], *ROWS),
        table(["===", "==="], ["text", "label"], *ROWS, ["===", "==="]),
        table(["label", "text"], *(row[::-1] for row in ROWS), ["─────", ""]),
        lines("|text|label|", "|---|:---:|", *(f"|{text}|{label}|" for text, label in ROWS)),
    ],
    ids=range(5),
)
def test_a_row_that_only_draws_a_line_is_no_class(source, caplog, content):
    assert read(source("a.csv", content)) == (TEXTS, LABELS)
    assert re.search("1 row.* only draw a line", caplog.text) and "with no label" not in caplog.text


def test_marks_may_be_labels_and_texts(source):
    rows = [("awful", "---"), ("-----", "spam"), (":-", "-"), ("+++", "+++"), ("-", "****")]
    assert list(zip(*read(source("a.csv", table(["text", "label"], *rows))), strict=True)) == rows


def test_a_ruler_is_skipped_above_a_column_for_each_label(source):
    data = source(
        "a.csv", table(["text", "a", "b"], ["----", "---", "---"], ["x", 1, 0], ["y", 1, 1]), label=("a", "b")
    )
    assert read(data) == (["x", "y"], [["a"], ["a", "b"]])


def test_a_ruler_leaves_numbers_as_numbers_and_is_still_answered(source):
    data = source("a.csv", table(["Said", "Stars"], ["----", "-----"], *zip(TEXTS, [1, 2, 2, 1], strict=True)))
    assert read(data)[1] == scores_of(data)[1] == [1, 2, 2, 1]
    assert texts_of(data) == ["----", *TEXTS]


def test_columns_with_no_name_are_not_offered(source, caplog):
    content = table(["v1", "v2", "", ""], *([label, text, "", ""] for text, label in ROWS), ["bug", "cut", " off", ""])
    assert read(source("a.csv", content)) == ([*TEXTS, "cut"], [*LABELS, "bug"])
    assert "1 row(s)" in caplog.text and "spill" in caplog.text


@pytest.mark.parametrize(
    "content", ["label\nbug\nbilling\n", "score\n1.5\n2\n", "id,day,label\n1,2024-01-02,bug\n2,2024-01-03,bug\n"]
)
def test_labels_and_dates_are_not_taken_for_texts(source, content):
    with pytest.raises(DPCNNError, match="holds the texts"):
        texts_of(source("a.csv", content))


@pytest.mark.parametrize(
    ("name", "content", "readings"),
    [
        ("a.tsv", 'text\n"never\nlate\na 5"\n', [["never\nlate\na 5"], ['"never', "late", 'a 5"']]),
        ("a.csv", "我被扣了两次钱\n包裹没到\n", [["包裹没到"], ["我被扣了两次钱", "包裹没到"]]),
        ("a.csv", lines("feedback", *GREETINGS), [GREETINGS, ["feedback", *GREETINGS]]),
        ("a.csv", lines(*GREETINGS), [GREETINGS, [text.partition(", ")[2] for text in GREETINGS]]),
        ("a.csv", table(*ROWS[:2], ["text", "label"], *ROWS[2:]), [[*TEXTS[:2], "text", *TEXTS[2:]]]),
        (
            "a.json",
            lines({"body": "hi", "files": [{"name": "a.pdf"}, {"name": "b.pdf"}]}),
            [["hi"], ["a.pdf", "b.pdf"]],
        ),
        ("a.jsonl", lines({"id": "a1", "data": {"text": "hi there"}}), [["hi there"]]),
        ("a.csv", table(["my card", "fee"], *ROWS), [TEXTS, ["my card", *TEXTS]]),
        ("a.txt", lines(*map("\t".join, [("thanks", "praise"), *ROWS])), [TEXTS, ["thanks", *TEXTS]]),
        ("a.csv", table(["Said", "Team", 2024], *([x, y, 1] for x, y in ROWS)), [TEXTS, ["Said", *TEXTS]]),
    ],
    ids=range(10),
)
def test_two_readings_stop_and_each_flag_gives_its_own(source, name, content, readings):
    assert list(map(texts_of, advice(texts_of, source(name, content)))) == readings


def task(text, *choices, cancelled=False):
    results = [[{"from_name": "topic", "value": {"choices": [choice]}}] for choice in choices]
    annotations = [{"id": 1, "result": result, "was_cancelled": cancelled} for result in results]
    return {"annotations": annotations, "file_upload": "a.csv", "data": {"text": text}}


INTENTS = [
    {"tag": "billing", "patterns": [TEXTS[0], TEXTS[3]], "responses": ["We will see."]},
    {"tag": "bug", "patterns": TEXTS[1:3], "responses": ["Sorry."]},
]
STOPS = {
    "label-studio.json": json.dumps([*(task(*row) for row in ROWS), task("no"), task("skipped", "x", cancelled=True)]),
    "intents.json": json.dumps({"intents": INTENTS}),
    "intents.parquet": pd.DataFrame(INTENTS).to_parquet(),
    "splits.json": json.dumps({"train": ROWS, "test": [["other", "bug"]] * 4}),
    "splits-of-objects.json": json.dumps(
        {"train": [{"text": x, "label": y} for x, y in ROWS], "test": [{"text": "x"}]}
    ),
    "splits-of-columns.json": json.dumps({"train": {"text": TEXTS, "label": LABELS}, "test": {"text": ["x"]}}),
    "wrapped-twice.json": json.dumps({"nlu": {"examples": [{"text": x, "intent": y} for x, y in ROWS]}}),
    "label-objects.jsonl": lines(*({"text": x, "label": {"name": y, "id": 7}} for x, y in ROWS)),
    "colons.txt": lines(*(f"{row}:::{y}:::{x}" for row, (x, y) in enumerate(ROWS))),
    "argilla.jsonl": lines(
        *(
            {"text": x, "prediction": [{"label": "ab"[len(x) % 2]}], "annotation": y, "_user": x[0] < "s"}
            for x, y in ROWS
        )
    ),
    "at.txt": lines(*map("@".join, ROWS)),
    "unknown-names.csv": table(["a", "b", "c"], *([x, y, "web"] for x, y in ROWS)),
    "predicted.csv": table(["text", "label", "probability"], *([x, y, 0.5] for x, y in ROWS)),
}


@pytest.mark.parametrize("name", STOPS)
def test_the_flags_that_a_stop_names_read_the_file(source, name):
    (advised,) = advice(read, source(name, STOPS[name]))
    assert sorted(zip(*read(advised), strict=True)) == sorted(ROWS)


def test_annotators_who_disagree_are_not_joined(source):
    content = json.dumps([task(text, label, "bug") for text, label in ROWS])
    data = source("a.json", content, text=("data.text",), label=("annotations.result.value.choices",))
    assert [read(advised) for advised in advice(read, data)] == [(TEXTS, LABELS)]


def test_commas_in_some_lines_cut_no_text(source):
    texts = ["I paid 1,200 euros for it", "it costs 3,50 from now on", "no fee at all"]
    whole, _ = advice(texts_of, source("a.csv", lines(*texts)))
    assert texts_of(whole) == texts


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", pd.Series(TEXTS).to_csv(index=False)),
        ("a.json", pd.Series(TEXTS).to_json()),
        ("a.json", pd.DataFrame({"review": TEXTS, "stars": 1}, index=list("abcd")).to_json()),
    ],
    ids=range(3),
)
def test_what_pandas_saves_without_the_name_text(source, name, content):
    assert texts_of(source(name, content)) == TEXTS


def test_a_list_of_tokens_is_not_a_list_of_texts(source):
    with pytest.raises(DPCNNError, match="tokens"):
        texts_of(source("a.jsonl", lines({"tokens": TEXTS[0].split()}), text=("tokens",)))


def test_yaml_is_named(source):
    with pytest.raises(DPCNNError, match="YAML, which is not read"):
        read(source("nlu.yml", "nlu:\n- intent: billing\n"))


# Remembered columns


def columns_of(data):
    examples = Examples(data)
    list(examples)
    return json.loads(json.dumps(examples.columns))


def test_remembered_columns_yield_to_flags_and_must_all_be_there(source):
    content = "text,tags,subject,label\nthere,a|b,Hi,x\n"
    known = columns_of(source("a.csv", content, text=("subject", "text"), label=("tags",), label_separator="|"))
    assert read(source("a.csv", content, remembered=known)) == (["Hi there"], [["a", "b"]])
    assert texts_of(source("a.csv", content, remembered=known, text=("subject",))) == ["Hi"]
    assert texts_of(source("a.csv", "body\nusual rules\n", remembered=known)) == ["usual rules"]
    assert texts_of(source("a.txt", "a line\n", remembered=known)) == ["a line"]
    assert list(map(texts_of, advice(texts_of, source("a.csv", "text\nthere\n", remembered=known)))) == [["there"]]


def test_remembered_numbers_hold_only_for_the_same_width(source):
    known = columns_of(source("a.csv", table(*([y, x, "Hi"] for x, y in ROWS)), text=("3", "2"), label=("1",)))
    assert texts_of(source("b.csv", table(*([y, x, "Oh"] for x, y in ROWS)), remembered=known))[0] == "Oh " + TEXTS[0]
    assert texts_of(source("c.csv", table(*ROWS), remembered=known)) == TEXTS


@pytest.mark.parametrize(
    "header", ["text,label,predicted_label,probability", "text,topic,label,probability", "text,team,label,probability"]
)
def test_a_prediction_is_not_the_truth(source, header):
    content = header + "\n" + table(*([text, label, "guess", 0.5] for text, label in ROWS))
    assert read(source("a.csv", content, remembered={"text": ["text"], "label": ["label"]}))[1] == LABELS


@pytest.mark.parametrize(
    ("header", "named"),
    [
        ("text,label,probability", "'label' .* dpcnn predict wrote"),
        ("text,probability,label", "'label' .* dpcnn predict wrote"),
        ("text,likely_label,likely_probability", "'likely_label' .* dpcnn audit or dpcnn suggest wrote"),
        ("text,conflict,likely_score", "'likely_score' .* dpcnn audit or dpcnn suggest wrote"),
    ],
)
def test_a_file_of_guesses_names_them_and_the_command_that_wrote_them(source, header, named):
    with pytest.raises(DPCNNError, match=named):
        read(source("a.csv", header + "\n" + table(*([text, 1, 1] for text in TEXTS))))


# Encodings


@pytest.mark.parametrize(
    "text", ["我被扣了两次钱，请退款", "my café order didn’t come with the crème brûlée", "не пришёл"]
)
def test_one_cut_character_stops(source, text):
    content = lines("text", *[text] * 20).encode()
    cut = max(place for place, byte in enumerate(content) if 0x80 <= byte < 0xC0)
    with pytest.raises(DPCNNError, match=r"Line 21 .* not utf-8"):
        texts_of(source("a.csv", content[:cut] + content[cut + 1 :]))


def test_a_character_across_the_end_of_the_sample(source):
    content = b"text\n" + b"the words of it\n" * 65_535 + b"some more " + "退款\n".encode()
    assert content[streams.PIECE_BYTES - 1] >= 0xC0
    assert texts_of(source("a.csv.gz", gzip.compress(content)))[-1] == "some more 退款"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("use ~{name~} here", "ascii"),
        ("I don’t see my refund", "cp1252"),
        ("Деньги списали дважды", "cp1251"),
        ("Proszę o zwrot pieniędzy, są ważne, mam dość", "iso8859-2"),
    ],
)
def test_short_files_in_usual_encodings(source, text, encoding):
    assert texts_of(source("a.csv", lines("text", text, "the app crashes").encode(encoding)))[0] == text


def test_reading_leaves_the_csv_module_alone(source):
    limit = csv.field_size_limit()
    assert len(texts_of(source("a.csv", "text,id\n" + "x" * (limit + 1) + ",1\n"))[0]) > limit == csv.field_size_limit()


# Labels


def labelled(source, *cells, **flags):
    return source("a.csv", table(["text", "label"], *(["hi", cell] for cell in cells)), **flags)


@pytest.mark.parametrize(
    "cells",
    [
        ['["a", "b"]', '["b"]'],
        ["('a', 'b')", "('b',)"],
        ["{'a', 'b'}", "{'b'}"],
        ["frozenset({'a', 'b'})", "frozenset({'b'})"],
        ["array(['a', 'b'], dtype='<U1')", "array(['b'], dtype='<U1')"],
        ['{"cats": {"a": 1, "b": 1}}', '{"cats": {"a": 0, "b": 1}}'],
        ['[{"label": "a", "value": 1}, {"label": "b", "value": 1}]', '[{"label": "b", "value": 1}]'],
        ['c("a", "b")', "b"],
        ["[np.str_('a'), np.str_('b')]", "[np.str_('b')]"],
        ['{"choices": ["a", "b"]}', "b"],
        ['{"a": 1.0, "b": 1.0}', "{'a': False, 'b': True}"],
    ],
    ids=lambda cells: cells[0],
)
def test_spellings_of_a_list(source, cells):
    assert read(labelled(source, *cells))[1] == [["a", "b"], ["b"]]


@pytest.mark.parametrize(
    "template", ["({}, {}, {})", "[{} {} {}]", "{} {} {}", "{},{},{}", "[{}. {}. {}.]", "[{}.0, {}.0, {}.0]"]
)
def test_spellings_of_a_vector(source, template):
    assert read(labelled(source, template.format(1, 0, 1), template.format(0, 1, 0)))[1] == [[0, 2], [1]]


@pytest.mark.parametrize("mark", ["#", ",", "; ", "|", "/", " ", "+", " & ", " and ", " und ", "\n", "、", "::"])
def test_joined_labels_stop(source, mark):
    several, one = advice(read, labelled(source, f"bug{mark}fee", "bug", "fee"))
    assert read(several)[1] == [["bug", "fee"], ["bug"], ["fee"]]
    assert read(one)[1] == [f"bug{mark}fee", "bug", "fee"]


@pytest.mark.parametrize(
    "cells",
    [
        ["Sci/Tech", "World"],
        ["very good", "good", "very bad", "bad"],
        ["C", "C#", "C++"],
        ["18-25", "25-35", "35-45", "45-55"],
        ["1.1", "1.10", "1"],
        ["(none)", "[Bug]", "(0, 5]"],
        ["1", "1.1.1"],
        ["Payday loan", "Payday loan, title loan, or personal loan"],
        ["card_lost", "card_fee", "fee"],
    ],
    ids=lambda cells: cells[0],
)
def test_names_of_one_class_stay_as_written(source, cells):
    assert read(labelled(source, *cells))[1] == cells


@pytest.mark.parametrize(
    "cells", [["bug,", "bug,fee,", "fee,"], ["bug fee", "fee late", "late bug"], ["a;b", "a;c", "b;c"]]
)
def test_joined_labels_that_never_stand_plainly_alone(source, cells):
    several, _ = advice(read, labelled(source, *cells))
    assert read(several)[1] == [sorted(re.findall("[a-z]+", cell)) for cell in cells]


@pytest.mark.parametrize("cell", ["[bug, fee]", "{bug,fee}", "[bug fee]", "<bug><fee>", "[bug][fee]", "'bug', 'fee'"])
def test_joined_labels_in_brackets_or_quotes(source, cell):
    several, _ = advice(read, labelled(source, cell, cell[0] + "bug" + cell[-1], cell[0] + "fee" + cell[-1]))
    assert read(several)[1] == [["bug", "fee"], ["bug"], ["fee"]]


def test_a_vector_with_nothing_between_its_digits_stops(source):
    (advised,) = advice(read, labelled(source, "011", "100"))
    assert read(advised)[1] == ["011", "100"]
    assert read(labelled(source, "0 1 1", "1 0 0"))[1] == [[1, 2], [0]]
    assert read(labelled(source, "001", "011", "012"))[1] == ["001", "011", "012"]


@pytest.mark.parametrize("cells", [["011", "11"], ["+1", "1"], ["1.1", "1.10"]])
def test_two_spellings_of_a_number_are_two_classes_with_a_notice(source, caplog, cells):
    assert read(labelled(source, *cells))[1] == cells
    assert "Taking {!r} and {!r} as two classes".format(*cells) in caplog.text


def test_labels_keep_their_own_brackets(source):
    assert read(labelled(source, "[Bug];[Fee]", "[Bug]", label_separator=";"))[1] == [["[Bug]", "[Fee]"], ["[Bug]"]]


def test_numpy_booleans_are_a_vector(source):
    assert read(labelled(source, "[ True False  True]", "[False  True False]"))[1] == [[0, 2], [1]]


def test_binary_labels_are_text(source):
    frame = pd.DataFrame({"text": TEXTS, "label": [label.encode() for label in LABELS]})
    assert read(source("a.parquet", frame.to_parquet())) == (TEXTS, LABELS)


def test_fasttext_lines_that_to_csv_has_quoted(source):
    texts = [*GREETINGS, 'a 5" screen', "plain"]
    assert read(source("a.txt", table(*([f"__label__bug {text}"] for text in texts))))[0] == texts


def test_a_status_of_ones_own_drops_no_row(source):
    content = table(["text", "label", "status"], [*ROWS[0], "pending"], [*ROWS[1], "discarded"])
    assert read(source("a.csv", content))[0] == TEXTS[:2]


def test_columns_of_marks_are_advised_together(source):
    content = table(["text", "billing", "bug"], *([x, int(y == "billing"), int(y == "bug")] for x, y in ROWS))
    assert [read(advised)[1] for advised in advice(read, source("a.csv", content))] == [[[y] for y in LABELS]]


def test_labels_that_differ_only_in_spelling_match_their_own_class(source):
    examples = Examples(labelled(source, "1.1", "1.2"))
    list(examples)
    assert examples.labels.matched(["1.1", "1.10", "1.2"]).codes.tolist() == [0, 2]


def test_an_accent_stored_apart_is_the_same_label(source):
    assert read(labelled(source, "caf\xe9", "cafe\u0301"))[1] == ["caf\xe9"] * 2


def test_fasttext_labels_between_commas(source):
    assert read(source("a.txt", "__label__a, __label__b x\n__label__b,__label__a y\n"))[1] == [["a", "b"]] * 2


def test_one_class_marked_in_every_object_is_one_label(source):
    rows = ({"text": x, "cats": {name: float(name == y) for name in ("bug", "billing")}} for x, y in ROWS)
    assert read(source("a.jsonl", lines(*rows))) == (TEXTS, LABELS)


def test_empty_lists_are_counted(source, caplog):
    assert read(labelled(source, "['a']", "[]", "()"))[1] == [["a"], [], []]
    assert re.search("2 row.* empty list", caplog.text)


def test_rejected_rows_are_not_learnt(source, caplog):
    rows = [{"text": x, "label": y, "answer": "accept"} for x, y in ROWS]
    rows += [{"text": "no", "label": "bug", "answer": answer} for answer in ("reject", "ignore")]
    assert read(source("a.jsonl", lines(*rows))) == (TEXTS, LABELS)
    assert re.search("2 row.* rejected", caplog.text)
    (advised,) = advice(read, source("b.jsonl", lines(*(row | {"label": "BUG"} for row in rows))))
    assert read(advised) == ([*TEXTS, "no"], ["accept"] * 4 + ["reject"])


# Scores


def scores_of(data):
    examples = Examples(data, scores=True)
    return [text for chunk in examples for text in chunk], examples.labels.values.tolist()


def test_scores_with_decimal_commas_and_gaps(source, caplog):
    assert scores_of(source("a.csv", "Said;Given\ntext;rating\na;3,5\nb;\nc;-1,250\nd;4\n")) == (
        ["a", "c", "d"],
        [3.5, -1.25, 4],
    )
    assert re.search("1 row.* no score", caplog.text)


@pytest.mark.parametrize("cell", ["high", "inf", "NaN", "1,250"])
def test_a_score_that_is_no_plain_number_gives_its_row(source, cell):
    with pytest.raises(DPCNNError, match=r"Row 3 .*row 2 below the header"):
        scores_of(labelled(source, "1.5", cell))


def test_a_total_is_no_score(source):
    with pytest.raises(DPCNNError, match=r"Row 14 .* total"):
        scores_of(labelled(source, *[1.5, 2.5] * 6, 24))


@pytest.mark.parametrize("rows", [16, 10_001])
def test_many_fractions_are_scores(source, rows):
    with pytest.raises(DPCNNError, match="--task regression"):
        read(labelled(source, *(f"{row}.5" for row in range(rows))))


def test_fractions_may_be_declared_classes(source):
    examples = Examples(labelled(source, *(f"{row}.5" for row in range(16))), fractional_classes=True)
    list(examples)
    assert examples.labels.classes == [row + 0.5 for row in range(16)]


# Limits

ODS = """<table:table table:name="a"><table:table-row table:number-rows-repeated="99999"><table:table-cell/>
</table:table-row><table:table-row><table:table-cell table:number-columns-repeated="701"/>
<table:table-cell office:value-type="string"><text:p>x</text:p></table:table-cell></table:table-row></table:table>"""
TOO_MUCH = {
    "wide.csv": ("text" + ",c" * 25_000 + "\n", "25,000"),
    "commas.csv": ("text,label\n" + "," * 5_000_001, "25,000"),
    "list.json.gz": (gzip.compress(b"[" + b'{"text":"x"},' * 200_000), "read whole"),
    "a.parquet.gz": (gzip.compress(b"PAR1\x15" + bytes(3_000_000)), "read whole"),
    "stray.xlsx": (sheet({"A1": "text", "A2": "hi", "ZZ100000": "x"}), "row 100,000 and column 702"),
    "stray.ods": (zipped("content.xml", ODS), "row 100,000 and column 702"),
    "deflate64.zip": (re.sub(rb"(?s)(PK\x01\x02.{6})\x00", b"\\1\x09", zipped("a.csv", "text\n")), "Deflate64"),
    "deep.jsonl": ('{"text":"a","m":' + "[" * 100_000 + "]" * 100_000 + "}\n", "too deeply"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_limits(source, monkeypatch, name):
    monkeypatch.setattr(streams, "MAX_WHOLE_BYTES", 2_000_000)
    content, message = TOO_MUCH[name]
    with pytest.raises(DPCNNError, match=message):
        texts_of(source(name, content))


def test_damage_far_into_a_compressed_file_is_named(source):
    content = gzip.compress(lines("text", *TEXTS * 30_000).encode())
    with pytest.raises(DPCNNError, match="Cannot read"):
        texts_of(source("a.csv.gz", content[:-12]))
