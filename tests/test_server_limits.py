"""The bounds on memory, work and waits, over real connections. The limits are lowered to keep the tests quick."""

import json
import re
import socket
import subprocess
import sys
import threading
import urllib.request
from contextlib import ExitStack
from http.client import HTTPResponse
from types import SimpleNamespace

import httpx
import pytest
from servers import serving, wait_until

import dpcnn
from dpcnn.server import limits, service

BATCH = {"texts": ["refund"] * 1000}
EXPLAIN = {"text": "refund"}


@pytest.fixture
def predictor(model_path):
    return dpcnn.load(model_path, threads=1)


@pytest.fixture
def server(predictor, capfd):
    with serving(predictor) as server:
        yield server
    assert capfd.readouterr().err == ""


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda server: stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))


@pytest.fixture
def send(server, connect):
    def send(path, value, missing=0):
        """Open a connection and post `value`, but for its last `missing` bytes."""
        body, client = json.dumps(value).encode(), connect(server)
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        client.sendall(head.encode() + body[: len(body) - missing])
        return client

    return send


@pytest.fixture
def hold(server, predictor, monkeypatch):
    """Make one of the predictor's methods wait until it is released, and count its calls."""
    held = SimpleNamespace(calls=0, release=threading.Event())

    def hold(name):
        method = getattr(predictor, name)

        def waiting(*arguments):
            held.calls += 1
            held.release.wait(60)
            return method(*arguments)

        monkeypatch.setattr(predictor, name, waiting)
        return held

    yield hold
    held.release.set()


def answer(client):
    with HTTPResponse(client) as response:
        response.begin()
        return SimpleNamespace(status=response.status, headers=response.headers, body=json.loads(response.read()))


def wait_for_requests(server, count):
    wait_until(lambda: len(server.state.tasks) == count)


def test_a_body_that_is_too_long_is_refused_before_it_arrives(send):
    assert answer(send("/explain", {"text": "a" * 10_000_000}, missing=10_000_000)).status == 413


def test_a_client_that_closes_its_connection_sees_the_refusal(server):
    body, opener = b" " * 12_000_000, urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="413") as refusal:
        opener.open(f"{server.address}/predict", body)
    refusal.value.close()


def test_a_body_of_unstated_length_is_bounded_too(server):
    pieces = (b" " * 100_000 for _ in range(14))
    assert httpx.post(f"{server.address}/explain", content=pieces, trust_env=False).status_code == 413


def test_a_stalled_upload_gets_408_and_is_closed(send, monkeypatch):
    monkeypatch.setattr(limits, "UPLOAD_SECONDS", 0.3)
    client = send("/predict", BATCH, missing=1)
    assert answer(client).status == 408
    assert client.recv(1) == b""


@pytest.mark.parametrize("sent", [b"", b"POST /predict HTTP/1.1\r\nHost: loc"])
def test_a_connection_that_stalls_before_its_body_is_closed(server, connect, monkeypatch, sent):
    monkeypatch.setattr(limits, "UPLOAD_SECONDS", 0.2)
    client = connect(server)
    client.sendall(sent)
    assert client.recv(1) == b""


def test_sigterm_stops_the_command_despite_a_stalled_upload(model_path, connect):
    script = (
        "from dpcnn.server import limits; limits.STOP_SECONDS, limits.UPLOAD_SECONDS = 0.1, 1000;"
        "from dpcnn.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, "serve", model_path, "--port=0", "--allow-host=tickets.example"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)", process.stdout.readline())[1])
            client = connect(SimpleNamespace(port=port))
            headers = "Host: tickets.example\r\nContent-Length: 9\r\nExpect: 100-continue"
            client.sendall(f"POST /predict HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            assert client.recv(100).startswith(b"HTTP/1.1 100")  # so the server is waiting for the body
            process.terminate()
            process.wait(60)
        finally:
            process.kill()
        assert process.stdout.read() == ""  # nothing is logged, so no text is


def test_large_bodies_leave_room_for_others_and_give_theirs_back(server, send, hold, monkeypatch):
    monkeypatch.setattr(limits, "LARGE_BYTES", 20_000)
    monkeypatch.setattr(limits, "HELD_LARGE_BYTES", 50_000)
    large, held = {"text": "a" * 30_000}, hold("explain")
    first = send("/explain", large)
    wait_until(lambda: held.calls == 1)
    assert answer(send("/explain", large)).status == 503
    assert answer(send("/predict", BATCH)).status == 200
    held.release.set()
    assert answer(first).status == 200
    assert answer(send("/explain", large)).status == 200


def test_a_full_queue_of_explanations_gets_503_and_does_not_delay_predictions(server, send, hold, monkeypatch):
    monkeypatch.setattr(limits, "MOST_QUEUED", 8)
    held = hold("explain")
    clients = [send("/explain", EXPLAIN) for _ in range(8)]
    wait_for_requests(server, 8)
    refused = answer(send("/explain", EXPLAIN))
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    assert len(answer(send("/predict", BATCH)).body["predictions"]) == 1000
    held.release.set()
    assert [answer(client).status for client in clients] == [200] * 8


def test_a_request_waits_only_so_long_for_its_turn(send, hold, monkeypatch):
    monkeypatch.setattr(limits, "QUEUE_SECONDS", 0.5)
    held = hold("explain")
    begun = send("/explain", EXPLAIN)
    wait_until(lambda: held.calls == 1)
    assert answer(send("/explain", EXPLAIN)).status == 503
    held.release.set()
    assert (answer(begun).status, held.calls) == (200, 1)


def test_queued_work_is_dropped_when_its_clients_leave(server, send, hold):
    held = hold("explain")
    clients = [send("/explain", EXPLAIN) for _ in range(8)]
    wait_for_requests(server, 8)
    wait_until(lambda: held.calls == 1)
    for client in clients:
        client.close()
    wait_for_requests(server, 0)
    held.release.set()
    assert (answer(send("/explain", EXPLAIN)).status, held.calls) == (200, 2)


def test_a_batch_stops_part_way_when_its_client_leaves(server, send, hold, monkeypatch):
    monkeypatch.setattr(service, "LARGE_BYTES", 0)  # so that the two batches take turns in one thread
    monkeypatch.setattr(service, "_STEP", 600)  # ten steps a batch
    held = hold("predictions")
    client = send("/predict", BATCH)
    wait_until(lambda: held.calls == 1)
    client.close()
    wait_for_requests(server, 0)
    held.release.set()
    assert len(answer(send("/predict", BATCH)).body["predictions"]) == 1000
    assert held.calls == 1 + 10
