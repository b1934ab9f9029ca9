"""Choosing the rows to label next."""

import json
import random
import subprocess
import sys

import pytest
from conftest import TINY, make_examples, make_multilabel_examples, make_text

import dpcnn
from dpcnn.data.chunks import Chunk
from dpcnn.data.reader import Examples
from dpcnn.data.source import Source
from dpcnn.review.suggest import suggest_rows

STRANGE = ["volcano glacier", "erupting volcano near", "glacier melts quickly", "orchestra tuning violins"]


def make_pool(clear=600, torn=300):
    """Texts of one topic, then texts of two, then texts of none."""
    generator = random.Random(1)
    mixed = [make_text(generator, "billing", "bug") for _ in range(torn)]
    return make_examples(clear, seed=1)[0] + mixed + STRANGE


def test_it_takes_unsure_rows_and_some_unfamiliar_ones(model_path):
    pool = make_pool()
    found = dpcnn.suggest(model_path, pool, 10)
    assert found.columns["reason"] == ["unsure"] * 9 + ["unfamiliar"]
    assert all(row >= 600 for row in found.rows) and pool[found.rows[-1]] in STRANGE
    assert found.columns["likely_label"] == dpcnn.load(model_path).predict([pool[row] for row in found.rows]).tolist()


def test_a_flood_of_near_copies_gives_one_row_and_crowds_out_nothing(model_path):
    pool = [f"please help with ticket {number} today" for number in range(3000)] + [""] * 50 + make_pool()
    rows = dpcnn.suggest(model_path, pool, 20).rows
    assert len(set(rows)) == 20 and sum(rows < 3000) <= 1 and not any(3000 <= row < 3050 for row in rows)


def test_each_cluster_gets_a_row_before_any_gets_a_second(model_path):
    generator, clusters = random.Random(0), ["qa qb qc qd qe qf qg", "wa wb wc wd we wf wg", "za zb zc zd ze zf zg"]
    pool = [" ".join(generator.sample(words.split(), 6)) for words in clusters for _ in range(10)]
    assert sorted(dpcnn.suggest(model_path, pool, 3).rows // 10) == [0, 1, 2]


def test_the_choice_does_not_depend_on_how_the_pool_arrives(model_path):
    pool, predictor = make_pool(), dpcnn.load(model_path)
    pieces = [Chunk(pool[start : start + 7]) for start in range(0, len(pool), 7)]
    found, rows = suggest_rows(predictor, pieces, 10)
    assert found.rows.tolist() == dpcnn.suggest(predictor, pool, 10).rows.tolist()
    assert rows.texts == [pool[row] for row in found.rows]


def test_a_small_pool_gives_what_it_has_with_a_notice(model_path, caplog):
    assert sorted(dpcnn.suggest(model_path, ["refund", "crash", "Refund", " "], 5).rows) in ([0, 1], [1, 2])
    assert "only 2 text(s)" in caplog.text
    for pool, n, message in [(["", " "], 1, "no text"), ([], 1, "no text"), (["a"], 0, "at least 1")]:
        with pytest.raises(dpcnn.DPCNNError, match=message):
            dpcnn.suggest(model_path, pool, n)


def test_every_kind_of_model_can_suggest(multilabel_path, train, examples):
    pool, scores = make_multilabel_examples(200, seed=3)[0], [float(len(label)) for label in examples[1]]
    regressor = dpcnn.DPCNNRegressor(threads=1, settings=TINY | {"epochs": 1}).fit(examples[0], scores)
    tutorial = train(*examples, preset="tutorial", epochs=1)
    for model, column in [(multilabel_path, "likely_labels"), (regressor, "likely_score"), (tutorial, "likely_label")]:
        found = dpcnn.suggest(model, pool, 12)
        assert len(set(found.rows)) == len(found.columns[column]) == 12


def test_the_command_keeps_the_users_columns(command, model_path, tmp_path):
    pool, (data, output) = make_pool(), (tmp_path / name for name in ("pool.jsonl", "next.jsonl"))
    data.write_text("".join(json.dumps({"id": row, "text": text}) + "\n" for row, text in enumerate(pool)))
    assert not command("suggest", model_path, data, "-n", 10, "-o", output).failed
    written = list(map(json.loads, output.read_text("utf-8").splitlines()))
    assert list(written[0]) == ["id", "text", "reason", "likely_label", "likely_probability"]
    expected = dpcnn.suggest(model_path, pool, 10).rows
    assert [(row["id"], row["text"]) for row in written] == [(row, pool[row]) for row in expected]


def test_suggest_and_calibrate_need_no_extra(model_path):
    script = (
        "import sys; sys.modules.update(torch=None, sklearn=None, scipy=None, onnx=None); import dpcnn;"
        "print(dpcnn.suggest(sys.argv[1], ['refund'], 1).rows,"
        "dpcnn.calibrate(sys.argv[1], ['refund'], ['billing'], min_probability=0.1).precision)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, model_path], text=True) == "[0] 1.0\n"


def test_a_pool_smaller_than_the_number_wanted_keeps_the_share_of_unfamiliar_rows(model_path):
    reasons = dpcnn.suggest(model_path, make_pool(20, 20), 1_000).columns["reason"]
    assert reasons.count("unfamiliar") == 4


def test_the_model_s_guesses_are_not_taken_for_labels(tmp_path):
    rows = [f"a text of some words {row},{'ab'[row % 2]},{'xyz'[row % 3]},0.5" for row in range(60)]
    path = tmp_path / "labelled.csv"
    path.write_text("\n".join(["text,team,likely_label,likely_probability", *rows]))
    examples = Examples(Source((str(path),)))
    assert sum(map(len, examples)) == 60 and examples.labels.classes == ["a", "b"]
