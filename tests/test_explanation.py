import random

import numpy as np
import pytest
from conftest import make_examples
from scipy.special import logit

import dpcnn


def test_a_weight_is_the_fall_in_the_log_odds_when_an_unknown_word_takes_its_place(train, examples):
    predictor, words = train(*examples, early_exit=False).predictor_, ["please", "refund", "parcel", "today"]
    explanation = predictor.explain(" ".join(words))
    texts = [" ".join("§" if word == hidden else word for word in words) for hidden in [None, *words]]
    odds = logit(predictor.predict_proba(texts)[:, predictor.model.classes.index(explanation.label)])
    np.testing.assert_allclose([span.weight for span in explanation.spans], odds[0] - odds[1:], atol=1e-3)


@pytest.mark.parametrize("early_exit", [True, False])
def test_a_long_text_on_one_subject_is_explained_forwards(early_exit, train):
    generator = random.Random(0)
    alphabets = {"sport": [chr(0x4E00 + n) for n in range(300)], "money": [chr(0x6000 + n) for n in range(300)]}
    labels = list(alphabets) * 400
    texts = ["".join(generator.choices(alphabets[label], k=12)) for label in labels]
    predictor = dpcnn.load(train(texts, labels, epochs=1).predictor_.archive.content, early_exit=early_exit)
    explanation = predictor.explain("".join(texts[::2]))
    assert explanation.label == "sport" and len(explanation.spans) > 20
    assert np.mean([span.weight > 0 for span in explanation.spans]) > 0.9


def test_the_probability_is_that_of_predict_proba_under_a_fixed_length(train):
    predictor = train(*make_examples(2400), epochs=1, linear=False, fixed_length=8, batch_size=64).predictor_
    text = "refund invoice the my is a please and zq wv jq pz"
    assert predictor.model.calibration.unknown_penalty
    assert predictor.explain(text).probability == predictor.predict_proba([text]).max()
    assert len(predictor.explain(text).spans) == 8
