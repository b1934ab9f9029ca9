import asyncio
import json
import socket
import threading

import httpx
import pytest

import dpcnn
from dpcnn.errors import DPCNNError
from dpcnn.inference.answers import answer_columns, answer_rows
from dpcnn.server.app import create_app
from dpcnn.server.limits import MOST_ANSWERS, PREDICT_BYTES
from dpcnn.server.listening import run

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def predictor(model_path):
    return dpcnn.load(model_path, threads=1)


@pytest.fixture
def client(predictor):
    return connect(predictor)


def connect(predictor):
    return httpx.AsyncClient(
        transport=httpx.ASGITransport(create_app(predictor, "topics.dpcnn")), base_url="http://app"
    )


def expected(predictor, texts, **options):
    return {"predictions": answer_rows(answer_columns(predictor, texts, **options))}


@pytest.mark.parametrize("fixture", ["model_path", "multilabel_path"])
async def test_concurrent_requests_each_get_the_librarys_answers(request, examples, fixture):
    predictor = dpcnn.load(request.getfixturevalue(fixture), threads=1)
    client, texts = connect(predictor), ["", *examples[0]]
    bodies = [
        {"texts": texts[start : start + size], **options}
        for start, size in enumerate([1, 0, 1, 3, 400, 1, 20])
        for options in [{}, {"top": 2}, {"top": 99, "min_probability": 0.99}, {"min_probability": 1}]
    ]
    responses = await asyncio.gather(*(client.post("/predict", json=body) for body in bodies))
    assert [response.json() for response in responses] == [expected(predictor, **body) for body in bodies]


async def test_explain(client, predictor):
    text = "😀 my 快递 is late"
    for label in (None, "bug"):
        answer = (await client.post("/explain", json={"text": text, "label": label})).json()
        assert "".join(piece for piece, _ in answer.pop("pieces")) == text
        assert answer == predictor.explain(text, label).to_dict()


async def test_half_a_surrogate_pair_is_survived(client, predictor):
    text = "refund \ud83d"
    assert (await client.post("/predict", content=json.dumps({"texts": [text]}))).json() == expected(predictor, [text])
    assert (await client.post("/explain", content=json.dumps({"text": text}))).json()["text"] == text


BAD_REQUESTS = [
    ("/predict", b'{"texts": ["cut', 400, "not valid JSON"),
    ("/predict", b"", 400, "not valid JSON"),
    ("/predict", b'{"texts": ["\xff"]}', 400, "UTF-8"),
    ("/predict", b"[" * 100_000, 400, "not valid JSON"),
    ("/predict", b'["a"]', 422, "JSON object"),
    ("/predict", b'{"text": "a"}', 422, "texts: Field required"),
    ("/predict", b'{"texts": "a"}', 422, "texts: Input should be a valid list"),
    ("/predict", b'{"texts": ["a", null]}', 422, "texts[1]: Input should be a valid string"),
    ("/predict", b'{"texts": [], "top": 0}', 422, "top"),
    ("/predict", b'{"texts": [], "top": true}', 422, "top"),
    ("/predict", b'{"texts": [], "tpo": 1}', 422, "tpo"),
    ("/predict", b'{"texts": [], "\\ud83d": 1}', 422, "The fields are"),
    ("/predict", b'{"texts": [], "min_probability": NaN}', 422, "min_probability"),
    ("/predict", b" " * (PREDICT_BYTES + 1), 413, "10,000,000 bytes"),
    ("/predict", json.dumps({"texts": [""] * (MOST_ANSWERS // 2 + 1), "top": 2}), 413, "100,000"),
    ("/explain", json.dumps({"text": "a" * 100_001}), 413, "100,000 characters"),
    ("/explain", b" " * 1_300_001, 413, "1,300,000 bytes"),
    ("/explain", b'{"text": ["a"]}', 422, "text: Input should be a valid string"),
    ("/explain", b'{"text": "a", "label": ["bug"]}', 422, "label"),
    ("/explain", b'{"text": "a", "label": NaN}', 422, "label"),
    ("/explain", b'{"text": "a", "label": "sport\\ud83d"}', 422, "sport"),
]


@pytest.mark.parametrize(("path", "body", "status", "cause"), BAD_REQUESTS, ids=[case[3] for case in BAD_REQUESTS])
async def test_a_bad_request_is_told_its_cause(client, path, body, status, cause):
    response = await client.post(path, content=body)
    assert response.status_code == status
    assert cause in response.json()["detail"]


async def test_small_requests_are_answered_during_a_large_one(client, predictor, monkeypatch):
    started, release, predictions = threading.Event(), threading.Event(), predictor.predictions

    def held(texts):
        if len(texts) > 1:
            started.set()
            assert release.wait(60)
        return predictions(texts)

    monkeypatch.setattr(predictor, "predictions", held)
    large = asyncio.create_task(client.post("/predict", json={"texts": ["refund"] * 1000}))
    await asyncio.to_thread(started.wait, 60)
    assert (await client.post("/predict", json={"texts": ["refund"]})).status_code == 200
    assert (await client.get("/health")).json() == {"status": "ok", "model": "topics.dpcnn"}
    assert not large.done()
    release.set()
    assert len((await large).json()["predictions"]) == 1000


async def test_openapi_describes_the_bodies_and_no_page_needs_the_internet(client):
    paths = (await client.get("/openapi.json")).json()["paths"]
    assert set(paths) == {"/predict", "/explain", "/health"}
    assert paths["/predict"]["post"]["requestBody"]["content"]["application/json"]["schema"]["required"] == ["texts"]
    assert [(await client.get(path)).status_code for path in ("/docs", "/redoc")] == [404, 404]


@pytest.mark.parametrize("fixture", ["model_path", "multilabel_path", "regression_path"])
async def test_openapi_gives_the_shapes_of_the_models_own_task(request, fixture):
    client = connect(dpcnn.load(request.getfixturevalue(fixture), threads=1))
    description = (await client.get("/openapi.json")).json()

    def resolved(reference):
        return description["components"]["schemas"][reference["$ref"].rpartition("/")[2]]

    def shape(path):
        return resolved(description["paths"][path]["post"]["responses"]["200"]["content"]["application/json"]["schema"])

    (prediction,) = (await client.post("/predict", json={"texts": ["refund"]})).json()["predictions"]
    assert list(prediction) == resolved(shape("/predict")["properties"]["predictions"]["items"])["required"]
    assert set((await client.post("/explain", json={"text": "refund"})).json()) == set(shape("/explain")["required"])


async def test_a_regression_model_answers_with_scores(regression_path, examples):
    predictor = dpcnn.load(regression_path, threads=1)
    client = connect(predictor)
    for texts in ([], ["crash"], examples[0]):
        answer = (await client.post("/predict", json={"texts": texts})).json()
        assert answer == {"predictions": [{"score": score} for score in predictor.predict(texts)]}
    for path, body in [("/predict", {"texts": ["crash"], "top": 2}), ("/explain", {"text": "crash", "label": 5})]:
        response = await client.post(path, json=body)
        assert response.status_code == 422
        assert "regression model" in response.json()["detail"]


def test_a_busy_port_is_one_message(predictor):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(DPCNNError, match=rf"port {port}: Address already in use\. Choose another --port"):
            run(predictor, "topics.dpcnn", "127.0.0.1", port)
