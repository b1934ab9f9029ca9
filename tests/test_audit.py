"""Finding wrong labels, disagreeing copies and overlapping classes."""

import csv
import json
import random

import numpy as np
import pytest
from conftest import TOPICS, make_examples, make_multilabel_examples, make_text
from sklearn.feature_extraction.text import TfidfVectorizer

import dpcnn
from dpcnn.config import Config
from dpcnn.review.similarity import nearest_neighbours
from dpcnn.text.encoder import make_tokenizer
from dpcnn.text.store import TokenStore

WRONG = [7, 50, 111, 200, 289]


def with_wrong_labels():
    texts, true = make_examples(300)
    return texts, true, [true[row - 1] if row in WRONG else label for row, label in enumerate(true)]


def test_wrong_labels_come_first_with_the_right_ones_beside_them():
    texts, true, given = with_wrong_labels()
    found = dpcnn.audit(texts, given)
    assert sorted(found.rows[:5]) == WRONG and sorted(found.rows) == list(range(300))
    assert found.columns["likely_label"] == [true[row] for row in found.rows]
    assert found.columns["given_probability"] == sorted(found.columns["given_probability"])
    assert (found.disputed, found.conflicts, found.overlaps) == (5, [], [])
    assert dpcnn.audit(texts, given, threads=3).columns == found.columns


def test_a_missing_and_a_spare_label_among_several_are_named():
    texts, labels = make_multilabel_examples(400)
    lacking, spare = labels.index(["billing", "bug"]), labels.index(["bug"])
    labels[lacking], labels[spare] = ["billing"], ["bug", "delivery"]
    found = dpcnn.audit(texts, labels)
    names = "doubtful_label", "doubt", "likely_labels"
    assert {row: [found.columns[name][place] for name in names] for place, row in enumerate(found.rows[:2])} == {
        lacking: ["bug", "missing", ["billing", "bug"]],
        spare: ["delivery", "wrongly given", ["bug"]],
    }


def test_a_rare_label_is_not_doubted_for_being_rare():
    texts, labels = make_multilabel_examples(600)
    for row in range(0, 600, 100):  # nothing in the text shows it
        labels[row] = [*labels[row], "urgent"]
    labels[wrong := labels.index(["bug"])] = []
    assert dpcnn.audit(texts, labels).rows[0] == wrong


def test_scores_that_are_far_off_come_first():
    texts, labels = make_examples(300)
    scores = [{"billing": 10.0, "delivery": 20.0, "bug": 30.0}[label] for label in labels]
    scores[0], scores[2] = 30.0, 15.0
    found = dpcnn.audit(texts, scores, task="regression")
    assert found.rows[:2].tolist() == [0, 2] and found.disputed >= 2
    assert found.columns["likely_score"][:2] == pytest.approx([10, 30], abs=4)
    assert found.columns["difference"][:2] == pytest.approx([20, -15], abs=4)


def test_copies_with_different_labels_are_grouped():
    texts, labels = make_examples(90)
    texts += ["Where is  it", "where is it", "refund me", "refund me", "", "", "1 star", "5 star"]
    labels += ["delivery", "bug", "billing", "billing", "bug", "billing", "bug", "billing"]
    found = dpcnn.audit(texts, labels)
    assert found.conflicts == [[90, 91]]
    assert {row for row, number in zip(found.rows, found.columns["conflict"], strict=True) if number == 1} == {90, 91}


def test_two_names_for_one_class_overlap():
    texts, labels = make_examples(300)
    generator = random.Random(0)
    labels = [generator.choice(["bug", "defect"]) if label == "bug" else label for label in labels]
    (overlap,) = dpcnn.audit(texts, labels).overlaps
    assert overlap[:2] == ("bug", "defect") and overlap.share == overlap.rows / 100 > 0.3


def test_many_classes_are_audited_too():
    generator = random.Random(0)
    labels = list(range(120)) * 6
    texts = [f"{make_text(generator)} {chr(0x5000 + label)}" for label in labels]
    labels[3] = 99
    found = dpcnn.audit(texts, labels)
    assert (found.rows[0], found.columns["likely_label"][0]) == (3, 3)


def test_the_command_keeps_the_users_columns_and_reads_a_pipe(command, tmp_path):
    texts, true, given = with_wrong_labels()
    rows = [f'00{row},"{text}",{label}\n' for row, (text, label) in enumerate(zip(texts, given, strict=True))]
    content = "".join(["id,text,label\n", "x,no label yet,\n", *rows, f'y,"{texts[0]}",bug\n']).encode()
    result = command("audit", "-", "-o", output := tmp_path / "audit.csv", stdin=content)
    written = list(csv.DictReader(output.read_text("utf-8-sig").splitlines()))
    assert ",".join(written[0]) == "id,text,label,likely_label,likely_probability,given_probability,conflict"
    expected = {(f"00{row}", texts[row], given[row], true[row]) for row in WRONG} | {("y", texts[0], "bug", "billing")}
    assert {tuple(row.values())[:4] for row in written[:6]} == expected and len(written) == 301
    assert "Copies that disagree" in result.out and "6 (2.0%)" in result.out
    assert "is also an input" in command("audit", output, "-o", output).err


@pytest.mark.parametrize(
    ("texts", "labels", "options", "message"),
    [
        (["a", "b"], ["x"], {}, "2 texts and 1 labels"),
        (["same"] * 30, list(TOPICS) * 10, {}, "at least 10 texts"),
        (make_examples(30)[0], ["x"] * 30, {}, "at least two classes"),
        (["a", "b"], [1.0, None], {"task": "regression"}, "are missing"),
        (["a", "b"], [1, 2], {"task": "ranking"}, "task must be"),
    ],
)
def test_unfit_data_is_refused(texts, labels, options, message):
    with pytest.raises(dpcnn.DPCNNError, match=message):
        dpcnn.audit(texts, labels, **options)


def test_neighbours_are_those_of_a_plain_search():
    generator = random.Random(0)
    texts = [" ".join(generator.choices("abcdefghijklmnopqrst", k=generator.randint(0, 6))) for _ in range(80)]
    store = TokenStore(make_tokenizer(Config()))
    store.add([texts])
    neighbours, cosines = nearest_neighbours(store.tokens(), 5)
    vectors = TfidfVectorizer(analyzer=str.split, binary=True).fit_transform(texts).toarray()
    plain = vectors @ vectors.T * (1 - np.eye(80))
    np.testing.assert_allclose(cosines, -np.sort(-plain)[:, :5], atol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(plain, neighbours, 1) * (cosines > 0), cosines, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "labels", "written"),
    [
        (["audit"], ["a", "b"], ["a", "b"]),
        (["audit"], ["a", "a __label__b"], [["a"], ["a", "b"]]),
        (["audit", "--task=regression"], ["1.5", "4"], [1.5, 4]),
        (["suggest", "-n40"], ["a", "b"], ["a", "b"]),
    ],
)
def test_a_fasttext_file_s_labels_are_written_as_lists_only_if_a_row_has_several(
    arguments, labels, written, command, model_path, tmp_path
):
    data, output = tmp_path / "rows.txt", tmp_path / "ranked.jsonl"
    texts = make_examples(40)[0]
    data.write_text("".join(f"__label__{labels[row % 2]} {text}\n" for row, text in enumerate(texts)), "utf-8")
    command(*arguments, *([model_path] if "suggest" in arguments else []), data, "-o", output)
    rows = [json.loads(line) for line in output.read_text("utf-8").splitlines()]
    assert rows and [row["label"] for row in rows] == [written[texts.index(row["text"]) % 2] for row in rows]
