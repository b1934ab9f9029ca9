"""Files that a release wrote, and the ways to open a model."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY

import dpcnn
from dpcnn.inference.archive import Archive
from dpcnn.inference.model_file import write_model
from dpcnn.network import DPCNN

FORMATS = Path(__file__).parent / "formats"
ANSWERS = json.loads((FORMATS / "1.json").read_text("utf-8"))  # as release 0.1.0 gave them
TEXTS = ["My REFUND, please", "快递的包裹", "the screen freezed and crashes", "", "Ｃafé 🙂 payments"]
TEXTS += ["İade refund " * 3, "late parcel crash " * 4000]


@pytest.mark.parametrize("name", ANSWERS)
def test_format_1_models_give_their_answers(name, command):
    path, expected = FORMATS / f"{name}.dpcnn", ANSWERS[name]
    texts = TEXTS[: len(expected["exit"])]
    for route, early_exit in [("exit", True), ("pyramid", False)]:
        predictor = dpcnn.load(path, early_exit=early_exit)
        np.testing.assert_allclose(predictor.predict_proba(texts), expected[route], atol=2e-5)
    rewritten = dpcnn.load(write_model(dpcnn.load(path).model).content)
    np.testing.assert_allclose(rewritten.predict_proba(texts), expected["exit"], atol=2e-5)
    if "labels" in expected:
        assert list(dpcnn.load(path).predict(texts)) == expected["labels"]
    assert len(predictor.explain(texts[0]).spans) >= 4
    assert "format 1" in command("info", path).out
    assert 0 <= json.loads(command("info", path, "--json").out)["record"]["validation"]["model"] <= 1


def test_format_1_views_still_train_a_model(examples):
    settings = TINY | {"preset": "paper", "region_input": "none", "depth": 3, "epochs": 1}
    fitted = dpcnn.DPCNNClassifier(views=FORMATS / "1.views", threads=1, settings=settings).fit(*examples)
    stored = Archive.open(FORMATS / "1.views", "views").arrays
    for name, table in fitted.predictor_.model.pyramid.tables.items():
        assert np.array_equal(table.rows, stored[f"{name.removeprefix('view1_')}.rows"])


def test_what_format_1_cannot_do_says_so():
    with pytest.raises(dpcnn.DPCNNError, match="train it again"):
        dpcnn.load(FORMATS / "1.dpcnn").embed(["text"])
    with pytest.raises(dpcnn.DPCNNError, match="train it again"):
        DPCNN.load(FORMATS / "1.dpcnn")


def test_weights_have_the_networks_names(model_path):
    stored = {name.removeprefix("network.") for name in dpcnn.load(model_path).archive.arrays}
    assert {name for name, _ in DPCNN.load(model_path).named_parameters() if "tables" not in name} < stored


def test_a_changed_recipe_cannot_break_a_file(model_path):
    stored = dpcnn.load(model_path)
    recipe = {"optimizer": "renamed", "beta": 0.9, "dropout": 0.25}
    content = Archive.build("model", stored.archive.description | {"recipe": recipe}, stored.archive.arrays).content
    assert np.array_equal(dpcnn.load(content).predict_proba(TEXTS), stored.predict_proba(TEXTS))
    assert DPCNN.load(content).head.dropout.p == 0.25


def test_a_model_opens_from_bytes_and_from_a_binary_file(model_path):
    expected, content = dpcnn.load(model_path).predict_proba(TEXTS), model_path.read_bytes()
    with model_path.open("rb") as buffered, model_path.open("rb", buffering=0) as raw:
        for source in (content, memoryview(content), io.BytesIO(content), buffered, raw):
            assert np.array_equal(dpcnn.load(source).predict_proba(TEXTS), expected)
    for source, message in [(b"", "not a dpcnn"), (content[:-1], "damaged"), (io.StringIO("a"), "'rb'"), (3, "a path")]:
        with pytest.raises(dpcnn.DPCNNError, match=message):
            dpcnn.load(source)


def test_a_loaded_model_does_not_change_with_its_file(model_path, multilabel_path, tmp_path):
    path = Path(shutil.copy(model_path, tmp_path))
    expected, predictor = dpcnn.load(path, early_exit=False).predict_proba(TEXTS), dpcnn.load(path, early_exit=False)
    for content in (multilabel_path.read_bytes(), b""):
        path.write_bytes(content)
        assert np.array_equal(predictor.predict_proba(TEXTS), expected)
