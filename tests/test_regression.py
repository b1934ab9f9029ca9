import json
import logging
import random

import numpy as np
import pytest
from conftest import FILLER, TINY, flags, write_jsonl
from sklearn.model_selection import cross_val_score

import dpcnn

EFFECTS = {"awful": -200, "poor": -100, "fine": 50, "superb": 200}


def make_ratings(rows, seed=0):
    generator, texts, scores = random.Random(seed), [], []
    for _ in range(rows):
        telling = generator.sample(list(EFFECTS), 2)
        words = telling + generator.choices(FILLER.split(), k=6)
        texts.append(" ".join(generator.sample(words, len(words))))
        scores.append(1000 + sum(map(EFFECTS.get, telling)) + generator.gauss(0, 10))
    return texts, scores


def regressor(**settings):
    return dpcnn.DPCNNRegressor(threads=1, settings=TINY | settings)


@pytest.fixture(scope="module")
def fitted():
    return regressor().fit(*make_ratings(500))


def test_scores_are_learnt_in_their_own_units_and_stay_in_their_range(fitted):
    texts, scores = make_ratings(200, seed=1)
    rmse = np.sqrt(np.mean((fitted.predict(texts) - scores) ** 2))
    low, high = fitted.predictor_.model.record["validation"]["interval"]
    assert rmse < 35 and 0.8 * low < rmse < 1.2 * high
    assert fitted.predict(["superb fine " * 50])[0] <= max(make_ratings(500)[1])
    with pytest.raises(dpcnn.DPCNNError, match="no probabilities"):
        fitted.predictor_.predict_proba(texts)


def test_the_pyramid_learns_scores_alone():
    assert regressor(linear=False, epochs=8).fit(*make_ratings(500)).score(*make_ratings(200, seed=1)) > 0.8


def test_it_works_in_scikit_learn():
    assert cross_val_score(regressor(epochs=1), *make_ratings(300), cv=2).min() > 0.9


def test_an_explanation_is_in_the_scores_units(fitted):
    explanation = fitted.explain("the superb is a poor and it today")
    weights = {span.text: span.weight for span in explanation.spans}
    assert explanation.score == fitted.predict([explanation.text])[0] and "label" not in explanation.to_dict()
    assert weights["superb"] - weights["poor"] == pytest.approx(300, abs=60) and abs(weights["today"]) < 30


def test_rows_with_no_score_are_skipped_and_counted(caplog):
    texts, scores = make_ratings(60)
    with caplog.at_level(logging.INFO, "dpcnn"):
        found = regressor(epochs=1).fit([*texts, "a", "b"], [*scores, None, np.nan], sample_weight=[1] * 62)
    assert "Skipped 2 row(s) with no score" in caplog.text
    assert np.array_equal(found.predict(texts), regressor(epochs=1).fit(texts, scores).predict(texts))
    with pytest.raises(dpcnn.DPCNNError, match="nothing to learn"):
        regressor().fit(texts, [3] * 60)


def test_the_command(fitted, command, tmp_path):
    data, model = write_jsonl(tmp_path / "ratings.jsonl", *make_ratings(500)), tmp_path / "ratings.dpcnn"
    assert "--task regression" in command("train", data, "-o", model).err
    assert "Validation RMSE" in command("train", data, "-o", model, "--task=regression", *flags()).err
    assert json.loads(command("predict", model, stdin=b"superb").out) == {"score": fitted.predict(["superb"])[0]}
    assert "regression" in command("info", model).out
