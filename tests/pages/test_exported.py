"""The exported file in onnxruntime-web, under Node and in Chromium, and the examples as a user would run them."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from awkward import SINGLE_TEXTS, awkward_batches
from conftest import TOPICS, make_examples
from playwright.sync_api import expect
from test_standalone import make_pyramid
from test_standalone_text import as_sparse
from test_teacher import save_bert

import dpcnn
from dpcnn.export.standalone.check import TOLERANCE, as_inputs
from dpcnn.export.standalone.model import spell_model
from dpcnn.inference.calibration import Calibration
from dpcnn.inference.model import Model
from dpcnn.inference.routing import Mix
from dpcnn.inference.tables import EmbeddingTable
from dpcnn.tasks import Regression, SingleLabel

HERE = Path(__file__).parent
EXAMPLES = HERE.parent.parent / "examples" / "export"
BATCHES = [make_examples(200, seed=7)[0], SINGLE_TEXTS, [""], [], ["x" * 3_000], *awkward_batches(15)]
TEXTS = ["my invoice was charged again, 退款 please", "the parcel is late"]

needs_web = pytest.mark.skipif(not (EXAMPLES / "node_modules").is_dir(), reason="`make test` installs onnxruntime-web")


@pytest.fixture(scope="module")
def models(model_path, multilabel_path, examples, tmp_path_factory):
    """Between them they use every operator that an exported file can have."""
    trained = dpcnn.load(model_path).model
    vectors = tmp_path_factory.mktemp("vectors")
    tokenizer, int8 = make_pyramid(examples[0], 3, True, pretrained=save_bert(vectors), hidden=256)
    table = trained.linear.table
    exact = EmbeddingTable(table.vocabulary, table.rows / np.float32(table.rows.std()), table.scales * table.rows.std())
    sparse = replace(trained.linear, table=as_sparse(exact))
    return {
        "model": trained,
        "multilabel": dpcnn.load(multilabel_path).model,
        "int8": Model(
            SingleLabel(list(TOPICS), 0.5), tokenizer, int8, sparse, Mix(1, 1, exit_margin=1), Calibration(1, 0.2, 1)
        ),
        "paper": Model(Regression(0, 1, -2, 2), *make_pyramid(examples[0], 1, False, preset="paper")),
        "tutorial": Model(SingleLabel(list(TOPICS)), *make_pyramid(examples[0], 3, False, preset="tutorial")),
    }


@pytest.fixture(scope="module")
def folder(models, tmp_path_factory):
    """A copy of the examples, with the exported models beside them."""
    folder = tmp_path_factory.mktemp("export")
    for path in [*EXAMPLES.glob("*.*"), HERE / "web_runner.mjs"]:
        shutil.copy(path, folder)
    (folder / "node_modules").symlink_to(EXAMPLES / "node_modules")
    for name, model in models.items():
        (folder / f"{name}.onnx").write_bytes(spell_model(model))
    batches = [{name: array.tolist() for name, array in as_inputs(texts).items()} for texts in BATCHES]
    (folder / "batches.json").write_text(json.dumps(batches))
    return folder


def assert_agree(models, results):
    for (name, model), answers in zip(models.items(), results, strict=True):
        for texts, found in zip(BATCHES, answers, strict=True):
            expected = model.predictions(model.tokenizer(texts or [""]))[: len(texts)]
            predicted = np.reshape(found["probabilities" if model.classes else "scores"], expected.shape)
            np.testing.assert_allclose(predicted, expected, atol=TOLERANCE, err_msg=name)
            if model.classes:
                assert found["classes"] == model.classes
                assert found["chosen"] == model.task.chosen(expected).ravel().tolist()


def expected_answers(model_path):
    predictor = dpcnn.load(model_path)
    pairs = zip(predictor.predict(TEXTS), predictor.predict_proba(TEXTS).max(1), strict=True)
    return [[{"label": label, "probability": pytest.approx(best, abs=TOLERANCE)}] for label, best in pairs]


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@needs_web
def test_every_kind_of_model_under_node(models, folder):
    script = """
        import { readFileSync } from "node:fs";
        import * as ort from "onnxruntime-web";
        import { runBatches } from "./web_runner.mjs";
        const batches = JSON.parse(readFileSync("batches.json"));
        for (const name of process.argv.slice(1)) {
          console.log(JSON.stringify(await runBatches(ort, readFileSync(`${name}.onnx`), batches)));
        }
    """
    lines = run(folder, "node", "--input-type=module", "--eval", script, *models).splitlines()
    assert_agree(models, map(json.loads, lines))


@needs_web
def test_the_node_example(folder, model_path):
    lines = run(folder, "node", "classify.mjs", "model.onnx", *TEXTS).splitlines()
    assert list(map(json.loads, lines)) == expected_answers(model_path)


def test_the_serverless_example_needs_nothing_of_dpcnn(folder, model_path):
    script = f"""if True:
        import json, sys
        sys.modules["dpcnn"] = sys.modules["onnx"] = None
        from handler import handler
        print(json.dumps(handler({{"texts": {TEXTS!a}}})))
    """
    assert json.loads(run(folder, sys.executable, "-c", script)) == expected_answers(model_path)


@pytest.fixture
def page(browser, folder):
    """The example page, which must end with no console message and no request to another host."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        page, problems, address = browser.new_page(), [], f"http://127.0.0.1:{server.server_port}/"
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda sent: sent.url.startswith(address) or problems.append(sent.url))
        page.goto(address)
        yield page
        page.close()
        server.shutdown()
    assert set(problems) <= {"No available adapters."}  # Chromium says so when the full runtime looks for a GPU


@needs_web
def test_every_kind_of_model_and_the_example_page_in_chromium(models, page, model_path):
    for text, (answer,) in zip(TEXTS, expected_answers(model_path), strict=True):
        page.get_by_label("Classify a text").fill(text)
        expect(page.locator("li.chosen")).to_contain_text(answer["label"])
        shown = page.locator("li").first.inner_text()
        assert float(shown.removeprefix(f"{answer['label']}: ").removesuffix("%")) / 100 == answer["probability"]

    script = """async (name) => {
        const ort = await import("./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs");
        const { runBatches } = await import("./web_runner.mjs");
        return runBatches(ort, `${name}.onnx`, await (await fetch("batches.json")).json());
    }"""
    assert_agree(models, [page.evaluate(script, name) for name in models])
